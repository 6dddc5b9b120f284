//! Recognises the kind of host, so that advice can fit it.

use std::path::{Path, PathBuf};
use std::{env, fmt, fs};

use rustix::process::{DumpableBehavior, dumpable_behavior};

const NAMESPACE_LIMITS: [&str; 5] = ["user", "pid", "mnt", "net", "ipc"];

#[derive(Clone, Debug, Default)]
#[expect(clippy::struct_excessive_bools, reason = "each is one fact that stands alone")]
pub(super) struct Surroundings {
    /// As `uname -r` gives it.
    pub(super) kernel: String,
    pub(super) container: Option<Container>,
    /// The kind of namespace whose limit is 0, if there is one.
    pub(super) switched_off: Option<&'static str>,
    pub(super) apparmor_restricts_namespaces: bool,
    /// This is the switch that Debian's kernels have.
    pub(super) only_root_has_namespaces: bool,
    pub(super) has_changed_its_user: bool,
    pub(super) is_under_seccomp: bool,
    pub(super) program: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Container {
    Docker,
    Podman,
}

impl Surroundings {
    pub(super) fn find() -> Self {
        let is = |name: &str, value: &str| sysctl(name).is_some_and(|it| it == value);
        let marks = [("/run/.containerenv", Container::Podman), ("/.dockerenv", Container::Docker)];
        let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
        Self {
            kernel: sysctl("kernel/osrelease").unwrap_or_default(),
            container: marks
                .into_iter()
                .find(|(mark, _)| Path::new(mark).exists())
                .map(|(_, it)| it),
            switched_off: switched_off(),
            apparmor_restricts_namespaces: is("kernel/apparmor_restrict_unprivileged_userns", "1"),
            only_root_has_namespaces: is("kernel/unprivileged_userns_clone", "0"),
            has_changed_its_user: dumpable_behavior()
                .is_ok_and(|it| it != DumpableBehavior::Dumpable),
            is_under_seccomp: status.lines().any(|line| line == "Seccomp:\t2"),
            program: env::current_exe().unwrap_or_default(),
        }
    }

    pub(super) fn is_wsl2(&self) -> bool {
        self.kernel.contains("microsoft")
    }

    /// Whether the kernel is older than both tiers. A release that cannot be read is taken to be new.
    pub(super) fn is_too_old(&self) -> bool {
        let mut numbers = self.kernel.split(['.', '-']).map(str::parse::<u32>);
        matches!((numbers.next(), numbers.next()), (Some(Ok(major)), Some(Ok(minor))) if (major, minor) < (5, 13))
    }
}

impl fmt::Display for Surroundings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Linux {} on {}", self.kernel, env::consts::ARCH)?;
        let facts = [
            (self.is_wsl2(), "under WSL2"),
            (self.container == Some(Container::Docker), "in a Docker container"),
            (self.container == Some(Container::Podman), "in a podman container"),
            (self.apparmor_restricts_namespaces, "where AppArmor restricts user namespaces"),
        ];
        facts.iter().filter(|(holds, _)| *holds).try_for_each(|(_, fact)| write!(f, ", {fact}"))
    }
}

pub(super) fn switched_off() -> Option<&'static str> {
    let is_off =
        |kind: &&str| sysctl(&format!("user/max_{kind}_namespaces")).is_some_and(|it| it == "0");
    NAMESPACE_LIMITS.into_iter().find(is_off)
}

pub(super) fn sysctl(name: &str) -> Option<String> {
    Some(fs::read_to_string(format!("/proc/sys/{name}")).ok()?.trim().to_owned())
}
