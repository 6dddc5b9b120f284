//! What one spawner knows about this machine. All of its environments share that.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::{env, io};

use nix::errno::Errno;
use rustix::fs::Access;
use tollrun_completion::Reason;
use tollrun_egress::{Authority, Egress};
use tollrun_init::Isolation;
use tollrun_spawn::{Launch, SpawnError};

use super::locking::lock;
use super::no_broker::NoBroker;
use super::state::directories::make_directories;

#[derive(Debug)]
pub(crate) struct Host {
    /// The state directory, as an absolute path.
    pub(super) state: PathBuf,
    pub(super) home: Option<PathBuf>,
    pub(super) landlock: LandlockVersion,
    pub(super) egress: Egress,
    /// It is made for the first run that has credentials.
    pub(super) authority: Mutex<Option<Arc<Authority>>>,
    /// The best way to give package caches that has not failed here.
    pub(super) cache_method: Mutex<CacheMethod>,
    /// Why the landlock tier has no broker here, once that has been found.
    pub(super) no_broker: OnceLock<NoBroker>,
    /// Why a sandbox could not mount a FUSE file system, once one has failed to.
    pub(super) no_fuse: OnceLock<Errno>,
}

/// The version of Landlock's interface. Each constant is the first version that has that feature.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct LandlockVersion(pub(super) usize);

impl LandlockVersion {
    pub(super) const NONE: Self = Self(0);
    pub(super) const REFER: Self = Self(2);
    pub(super) const TRUNCATE: Self = Self(3);
    pub(super) const TCP: Self = Self(4);
    pub(super) const IOCTL_DEV: Self = Self(5);
    pub(super) const SCOPES: Self = Self(6);
    pub(super) const UNIX_SOCKETS: Self = Self(9);

    /// This is the first on which it has been tried.
    pub(super) const UDP: Self = Self(11);

    pub(super) fn of_this_kernel() -> Self {
        Self(tollrun_init::landlock_version())
    }
}

/// The ways to let a command write to package caches, from the best to the one that always works.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum CacheMethod {
    /// One overlay covers the home directory. That fails if anything is mounted in there.
    #[default]
    HomeOverlay,
    /// Each cache gets an overlay of its own.
    OverlayEach,
    /// Variables send the tools to empty directories.
    Variables,
}

impl CacheMethod {
    pub(super) fn next_best(self) -> Self {
        if self == Self::HomeOverlay { Self::OverlayEach } else { Self::Variables }
    }
}

impl Host {
    pub(crate) fn new(state_dir: &Path, egress: Egress) -> Self {
        Self {
            egress,
            state: std::path::absolute(state_dir).unwrap_or_else(|_| state_dir.to_owned()),
            home: env::home_dir().filter(|home| home.is_absolute()),
            landlock: LandlockVersion::of_this_kernel(),
            authority: Mutex::default(),
            cache_method: Mutex::default(),
            no_broker: OnceLock::new(),
            no_fuse: OnceLock::new(),
        }
    }

    pub(super) fn cache_method(&self) -> MutexGuard<'_, CacheMethod> {
        lock(&self.cache_method)
    }

    /// The version of Landlock whose gaps a broker is to close, or why there can be none.
    pub(super) fn broker(&self) -> Result<LandlockVersion, NoBroker> {
        self.no_broker
            .get()
            .copied()
            .or_else(NoBroker::by_the_hosts_settings)
            .map_or(Ok(self.landlock), Err)
    }

    /// Whether sandboxes can use FUSE, as far as is known. Most containers have no `/dev/fuse`.
    pub(super) fn fuse(&self) -> Result<(), Errno> {
        self.no_fuse.get().copied().map_or(Ok(()), Err)?;
        rustix::fs::access("/dev/fuse", Access::READ_OK | Access::WRITE_OK)
            .map_err(|errno| Errno::from_raw(errno.raw_os_error()))
    }

    /// Whether masks that the host serves could take the place of watching this launch's reads. In a checkout they
    /// cannot, since a read of the work tree is noted too.
    pub(super) fn may_serve_masks(&self, launch: &Launch, isolation: Isolation) -> bool {
        isolation == Isolation::Namespaces
            && launch.policy().report_denials()
            && launch.checkout().is_none()
            && self.fuse().is_ok()
    }

    /// Makes the state directory, since only what exists can be hidden, and gives its real path.
    pub(super) fn make_state(&self) -> Result<PathBuf, SpawnError> {
        let made = make_directories(&self.state).and_then(|()| self.state.canonicalize());
        made.map_err(|error| self.bad_state(error))
    }

    pub(super) fn bad_state(&self, error: io::Error) -> SpawnError {
        let reason =
            format!("state directory {:?}: {error}; mend that, or use another", self.state);
        SpawnError::Failed(Reason::from(reason).with_source(error))
    }
}
