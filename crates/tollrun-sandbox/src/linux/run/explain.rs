//! Says what a failure of init means: a missing tier, an overlay that this host refuses, or an error.

use nix::errno::Errno;
use tollrun_completion::Reason;
use tollrun_init::{Action, FailedAt, Failure};
use tollrun_spawn::{Launch, SpawnError};

use crate::linux::failure::StartFailure;
use crate::linux::missing_tier::LASTING;

pub(super) fn failure(failure: Failure, actions: &[Action], launch: &Launch) -> StartFailure {
    let errno = Errno::from_raw(failure.errno.into_raw());
    let (action, is_first) = match failure.at {
        FailedAt::System(what) => return StartFailure::of_the_system(what, errno.into()),
        FailedAt::Broker if errno == Errno::EBUSY || LASTING.contains(&errno) => {
            return StartFailure::Broker(errno);
        }
        FailedAt::Action(index) if errno != Errno::EMFILE => (&actions[index], index == 0),
        FailedAt::Directory if errno != Errno::EMFILE => {
            let (directory, why) = (launch.directory(), errno.desc());
            return error(format!("{directory:?} cannot be entered: {why}; choose another"), errno);
        }
        FailedAt::HostsProgram => {
            let reason = "the program or its interpreter leads through /proc/self/exe to a file outside the \
                sandbox; name the program by its own path";
            return error(reason.to_owned(), errno);
        }
        _ => return SpawnError::cannot_start(errno.into()).into(),
    };
    // Whether mounts can be made at all shows at the first one.
    let is_first_mount = is_first && !matches!(action, Action::Grant { .. });
    let path = match action {
        Action::Overlay { .. } => return StartFailure::Overlay(errno),
        Action::CopyNamespace | Action::ReuseOverlay { .. } => return StartFailure::KeptOverlay,
        Action::MountMasks { .. } => return StartFailure::Masks(errno),
        Action::DetachFrom { source, .. } => {
            let what = format!("share a {}", source.to_string_lossy());
            return StartFailure::of_the_system(&what, errno.into());
        }
        Action::Mount { kind, target, .. } if is_in_every_sandbox(target.to_bytes()) => {
            let what = format!("mount {}", kind.to_string_lossy());
            return StartFailure::of_the_system(&what, errno.into());
        }
        // A security module can allow one kind of mount, and refuse another.
        Action::Attach { target, .. }
            if target.as_c_str() == c"/dev/null" && LASTING.contains(&errno) =>
        {
            return StartFailure::of_the_system("make mounts", errno.into());
        }
        _ if errno == Errno::ENOSYS || errno == Errno::EPERM && is_first_mount => {
            return StartFailure::of_the_system("make mounts", errno.into());
        }
        Action::Detach { source: path, .. }
        | Action::Mount { target: path, .. }
        | Action::Attach { target: path, .. }
        | Action::Cover { target: path, .. }
        | Action::Mask { target: path, .. }
        | Action::Restrict { target: path, .. }
        | Action::MakeDirectory { path, .. }
        | Action::MakeFile(path)
        | Action::WriteCopy { path, .. }
        | Action::MakeLink { path, .. }
        | Action::Grant { path, .. } => path,
    };
    let (why, remedy) = (errno.desc(), "nothing ran, so it is safe to try again");
    error(format!("the sandbox cannot set up {path:?}: {why}; {remedy}"), errno)
}

fn error(reason: String, errno: Errno) -> StartFailure {
    SpawnError::Failed(Reason::from(reason).with_source(std::io::Error::from(errno))).into()
}

/// If one of these cannot be mounted, the fault is the host's and not the policy's.
fn is_in_every_sandbox(target: &[u8]) -> bool {
    matches!(target, b"/proc" | b"/tmp" | b"/dev" | b"/dev/pts")
}
