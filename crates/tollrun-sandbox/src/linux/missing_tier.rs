//! Why a host lacks a tier, and what its owner can do about that.

use std::path::Path;
use std::{fmt, fs, io};

use nix::errno::Errno;
use rustix::process::{DumpableBehavior, dumpable_behavior};

const NAMESPACE_LIMITS: [&str; 5] = ["user", "pid", "mnt", "net", "ipc"];
/// These errors say how the host is set up, so trying again would give the same one.
pub(super) const LASTING: [Errno; 6] =
    [Errno::EPERM, Errno::EACCES, Errno::ENOSYS, Errno::EINVAL, Errno::ENODEV, Errno::ENOENT];

#[derive(Debug)]
pub(super) struct MissingTier {
    /// What the host cannot do, in words that follow "cannot".
    what: String,
    errno: Errno,
}

impl MissingTier {
    pub(super) fn no_landlock() -> Self {
        Self { what: "use Landlock".to_owned(), errno: Errno::ENOSYS }
    }

    /// It gives the error back if that is a shortage that may pass, because load must not push a run
    /// into a weaker tier.
    pub(super) fn of(what: &str, error: io::Error) -> io::Result<Self> {
        let errno = Errno::from_raw(error.raw_os_error().unwrap_or(0));
        if !LASTING.contains(&errno) && (errno != Errno::ENOSPC || switched_off().is_none()) {
            return Err(error);
        }
        Ok(Self { what: what.to_owned(), errno })
    }

    pub(super) fn remedy(&self) -> String {
        if self.what.contains("Landlock") {
            return "use Linux 5.13 or later with `landlock` in the boot parameter `lsm=`; a \
                    container needs Docker 23 or later"
                .to_owned();
        }
        if let Some(limit) = switched_off() {
            return format!("run `sysctl -w user.max_{limit}_namespaces=15000` as root");
        }
        if dumpable_behavior().is_ok_and(|it| it != DumpableBehavior::Dumpable) {
            "this program changed its user or is not dumpable; start it as the user that it runs as"
        } else if sysctl("kernel/apparmor_restrict_unprivileged_userns", "1") && !in_a_container() {
            "AppArmor restricts user namespaces, as on Ubuntu 24.04; give this program a profile \
             with `userns,` (see docs/sandbox.md), or run `sysctl -w \
             kernel.apparmor_restrict_unprivileged_userns=0` as root"
        } else if sysctl("kernel/unprivileged_userns_clone", "0") {
            "run `sysctl -w kernel.unprivileged_userns_clone=1` as root"
        } else if in_a_container() {
            "start the container with `--security-opt seccomp=unconfined --security-opt \
             apparmor=unconfined --security-opt systempaths=unconfined`"
        } else if matches!(self.errno, Errno::ENOSYS | Errno::EINVAL) {
            "use Linux 5.13 or later, with user namespaces and seccomp"
        } else {
            "run tollrun outside of any other sandbox or chroot"
        }
        .to_owned()
    }
}

impl fmt::Display for MissingTier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let why = if self.errno == Errno::ENOSPC { "their limit is 0" } else { self.errno.desc() };
        write!(f, "cannot {}: {why}", self.what)
    }
}

/// The kind of namespace whose limit is 0, if there is one.
fn switched_off() -> Option<&'static str> {
    NAMESPACE_LIMITS.into_iter().find(|kind| sysctl(&format!("user/max_{kind}_namespaces"), "0"))
}

fn sysctl(name: &str, value: &str) -> bool {
    fs::read_to_string(format!("/proc/sys/{name}")).is_ok_and(|text| text.trim() == value)
}

fn in_a_container() -> bool {
    ["/.dockerenv", "/run/.containerenv"].iter().any(|mark| Path::new(mark).exists())
}
