//! Why one try at starting a command failed, which decides what is tried next.

use std::io;

use nix::errno::Errno;
use tollrun_spawn::SpawnError;

use super::missing_tier::MissingTier;

/// Why nothing ran.
pub(super) enum StartFailure {
    /// This host does not have the tier, so a weaker one may be tried.
    MissingTier(MissingTier),
    /// An overlay could not be mounted, so the package caches need another method.
    Overlay(Errno),
    /// The overlays could not be kept or taken over, so this run has to do without that.
    KeptOverlay,
    /// The masks could not be mounted, so reads have to be watched.
    Masks(Errno),
    /// The command's calls could not be sent to a broker, so it has to do without.
    Broker(Errno),
    /// Nothing else is to be tried.
    Final(SpawnError),
}

impl StartFailure {
    /// For an error in something that the system must allow. `what` is meant to follow "cannot".
    pub(super) fn of_the_system(what: &str, error: io::Error) -> Self {
        match MissingTier::of(what, error) {
            Ok(missing) => Self::MissingTier(missing),
            Err(error) if error.raw_os_error() == Some(Errno::ENOSPC as i32) => {
                let remedy =
                    "run fewer commands at once, or raise the user.max_*_namespaces sysctls";
                SpawnError::failed(format!("the sandbox cannot {what}: too many exist; {remedy}"))
                    .into()
            }
            Err(error) => SpawnError::cannot_start(error).into(),
        }
    }
}

impl From<SpawnError> for StartFailure {
    fn from(error: SpawnError) -> Self {
        Self::Final(error)
    }
}

/// Converts an error of `tollrun-init`, which cannot use std's.
pub(super) fn io_error(errno: tollrun_init::Errno) -> io::Error {
    io::Error::from_raw_os_error(errno.into_raw())
}
