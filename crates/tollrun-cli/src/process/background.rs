//! tollrun starts itself again for work that is to outlast its caller: as the *supervisor* of a detached
//! run, or as the *holder* of a session.

use std::os::fd::RawFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::{env, fs, io};

/// The `argv[0]` by which such a process knows that it is one. A variable could be inherited by a
/// command, and a flag could be typed by a user.
pub(crate) const SUPERVISOR: &str = "tollrun-supervisor";
pub(crate) const HOLDER: &str = "tollrun-holder";

/// This process, if it is one of the two.
pub(crate) struct Background {
    /// The caller's other descriptors. It may be waiting for one of them to close.
    inherited: Vec<RawFd>,
}

/// `role` is one of the two names, and `program` is tollrun's own.
pub(crate) fn command(program: &Path, role: &str) -> Command {
    let mut command = Command::new(program);
    command.arg0(role);
    command
}

impl Background {
    /// If this process is one, leaves the caller's terminal and notes the inherited descriptors. It must
    /// be called before this process opens anything.
    pub(crate) fn detect() -> io::Result<Option<Self>> {
        if env::args_os().next().is_none_or(|name| name != SUPERVISOR && name != HOLDER) {
            return Ok(None);
        }
        nix::unistd::setsid()?;
        let listed = fs::read_dir("/dev/fd").into_iter().flatten().flatten();
        let mut inherited: Vec<RawFd> =
            listed.filter_map(|it| it.file_name().to_str()?.parse().ok()).collect();
        // One of the entries was the descriptor of the listing itself, which is closed by now.
        inherited.retain(|fd| *fd > 2 && fs::symlink_metadata(format!("/dev/fd/{fd}")).is_ok());
        Ok(Some(Self { inherited }))
    }

    /// Call this once all is read that may have come through one of them, such as the policy.
    pub(crate) fn close_inherited(self) {
        for fd in self.inherited {
            let _ = nix::unistd::close(fd);
        }
    }
}
