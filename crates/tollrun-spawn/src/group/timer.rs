//! The process that enforces a command's timeout even if the host is stopped or starved.
//!
//! Only Linux on x86-64 and arm64 has one. Elsewhere, the host's own timer is all there is.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use rustix::process::Pid;
use tollrun_init::Deadline;

/// Dropping it ends the process. That must happen before the command's first process is reaped,
/// since that one's id could then pass to a stranger.
pub(super) struct Timer {
    pub(super) pid: Option<i32>,
    _process: Option<Box<dyn Send + Sync>>,
}

impl Timer {
    #[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
    pub(super) fn start(
        leader: Pid,
        timeout: Duration,
        deadline: Arc<Deadline>,
    ) -> io::Result<Self> {
        let process = tollrun_init::Process::start_timer(leader.as_raw_pid(), timeout, deadline)
            .map_err(|errno| io::Error::from_raw_os_error(errno.into_raw()))?;
        Ok(Self { pid: Some(process.pid()), _process: Some(Box::new(process)) })
    }

    #[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
    #[expect(clippy::unnecessary_wraps, reason = "it mirrors the function above")]
    pub(super) fn start(_: Pid, _: Duration, _: Arc<Deadline>) -> io::Result<Self> {
        Ok(Self { pid: None, _process: None })
    }
}
