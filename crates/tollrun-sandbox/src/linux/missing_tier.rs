//! Why a host lacks a tier, and what its owner can do about that.

use std::path::Path;
use std::{fmt, io};

use nix::errno::Errno;

use super::surroundings::{Container, Surroundings, switched_off};

const OUTSIDE: &str = "run tollrun outside of any other sandbox or chroot";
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

    pub(super) fn remedy(&self, host: &Surroundings) -> String {
        let lacks_landlock = self.what.contains("Landlock");
        match host.container {
            _ if host.is_wsl2() && (host.is_too_old() || lacks_landlock && host.container.is_none()) => {
                "run `wsl --update` on Windows, for a kernel of 5.15 or later"
            }
            _ if host.is_too_old() => "upgrade to Linux 5.13 or later; no setting helps on this kernel",
            Some(Container::Docker) if lacks_landlock => {
                "upgrade to Docker 23 or later, whose seccomp profile allows Landlock; its host needs \
                 `landlock` in the boot parameter `lsm=`"
            }
            None if lacks_landlock && host.is_under_seccomp => OUTSIDE,
            _ if lacks_landlock => "boot the machine with `landlock` added to the parameter `lsm=`",
            _ if let Some(limit) = host.switched_off => {
                return format!("run `sysctl -w user.max_{limit}_namespaces=15000` as root");
            }
            _ if host.has_changed_its_user => {
                "this program changed its user or is not dumpable; start it as the user that it runs as"
            }
            Some(container) => return flags_for(container, host),
            None if host.apparmor_restricts_namespaces => return install_a_profile(&host.program),
            None if host.only_root_has_namespaces => "run `sysctl -w kernel.unprivileged_userns_clone=1` as root",
            None if matches!(self.errno, Errno::ENOSYS | Errno::EINVAL) && !host.is_under_seccomp => {
                "use a kernel that is built with user namespaces and seccomp"
            }
            None => OUTSIDE,
        }
        .to_owned()
    }
}

fn flags_for(container: Container, host: &Surroundings) -> String {
    let flags = match container {
        Container::Docker => {
            "--security-opt apparmor=unconfined --security-opt systempaths=unconfined`"
        }
        Container::Podman => {
            "--security-opt unmask=ALL`, with `--security-opt apparmor=unconfined` if its host has AppArmor, \
             and with `--security-opt label=disable` if that has SELinux"
        }
    };
    // Ubuntu's restriction holds for all that has no profile, and so for a container that is unconfined.
    let on_ubuntu =
        ", and on its host run `sysctl -w kernel.apparmor_restrict_unprivileged_userns=0` as root";
    let on_the_host = if host.apparmor_restricts_namespaces { on_ubuntu } else { "" };
    format!("start the container with `--security-opt seccomp=unconfined {flags}{on_the_host}")
}

/// The path is quoted twice: for the profile, in which it is a pattern, and for the shell.
fn install_a_profile(program: &Path) -> String {
    let escape = |it: char| ["\"*?[]{}^\\".contains(it).then_some('\\'), Some(it)];
    let path: String = program.to_string_lossy().chars().flat_map(escape).flatten().collect();
    let profile =
        format!("abi <abi/4.0>, profile tollrun \"{path}\" flags=(unconfined) {{ userns, }}");
    format!(
        "give this program an AppArmor profile: `printf '%s\\n' '{}' | sudo tee /etc/apparmor.d/tollrun && \
         sudo apparmor_parser -r /etc/apparmor.d/tollrun`",
        profile.replace('\'', "'\\''")
    )
}

impl fmt::Display for MissingTier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let why = if self.errno == Errno::ENOSPC { "their limit is 0" } else { self.errno.desc() };
        write!(f, "cannot {}: {why}", self.what)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_host_gets_its_own_remedy() {
        let on = |kernel: &str| Surroundings { kernel: kernel.into(), ..Surroundings::default() };
        let inside = |container| Surroundings {
            container: Some(container),
            apparmor_restricts_namespaces: true,
            ..on("6.8.0")
        };
        let ubuntu = Surroundings {
            container: None,
            program: "/it's/*".into(),
            ..inside(Container::Docker)
        };
        for (host, for_namespaces, for_landlock) in [
            (on("5.10.0-30-amd64"), "upgrade to Linux 5.13", "upgrade to Linux 5.13"),
            (on("5.10.16.3-microsoft-standard-WSL2"), "wsl --update", "wsl --update"),
            (inside(Container::Docker), "systempaths=unconfined`, and on its host", "Docker 23"),
            (inside(Container::Podman), "unmask=ALL", "lsm="),
            (ubuntu, r#"profile tollrun "/it'\''s/\*" flags=(unconfined) { userns, }"#, "lsm="),
            (Surroundings { is_under_seccomp: true, ..on("6.12.1") }, OUTSIDE, OUTSIDE),
        ] {
            let refused =
                MissingTier { what: "create user namespaces".into(), errno: Errno::EPERM };
            assert!(
                refused.remedy(&host).contains(for_namespaces),
                "{host}: {}",
                refused.remedy(&host)
            );
            assert!(MissingTier::no_landlock().remedy(&host).contains(for_landlock), "{host}");
        }
    }
}
