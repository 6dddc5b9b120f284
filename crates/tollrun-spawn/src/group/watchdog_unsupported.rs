//! Only Linux can start a process in the host's memory. Elsewhere, the host's timer is all there is.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use rustix::process::Pid;

use crate::kit::Deadline;

pub(super) struct Watchdog;

impl Watchdog {
    #[expect(clippy::unnecessary_wraps, reason = "it mirrors the Linux module")]
    pub(super) fn start(_: Pid, _: Duration, _: Arc<Deadline>) -> io::Result<Self> {
        Ok(Self)
    }

    #[expect(clippy::unused_self, reason = "it mirrors the Linux module")]
    pub(super) fn pid(&self) -> Option<Pid> {
        None
    }
}
