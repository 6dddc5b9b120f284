//! The first process of a session's PID namespace. It reaps orphans, and reports their deaths.
//!
//! When it ends, the kernel kills every process in the namespace. It ends when the host does.

use alloc::sync::Arc;

use super::kernel::inherited::leave_the_host;
use super::kernel::sys::{self, Fd, RawFd, children};
use super::shared::pid_namespace::ReaperLog;

#[derive(Debug)]
pub(crate) struct Reaper {
    /// A pidfd of the host.
    pub(crate) host: RawFd,
    pub(crate) log: Arc<ReaperLog>,
}

impl Reaper {
    pub(crate) fn run(&self) {
        let deaths = self.start();
        self.log.started.set(deaths.as_ref().map(drop).map_err(|errno| *errno));
        self.log.announce();
        let Ok(deaths) = deaths else { return };

        let mut sources = [self.host, deaths.raw()].map(sys::readable);
        while sys::poll(&mut sources).is_ok() && matches!(sources, [host, _] if host.revents == 0) {
            sys::drain_signals(&deaths);
            // A death is recorded first, so that an init which misses the process finds its status.
            while let Some((pid, status)) = children::ended_child() {
                self.log.record(pid, status);
                if children::reap(pid).is_err() {
                    return;
                }
            }
            self.log.announce();
        }
    }

    fn start(&self) -> sys::Result<Fd> {
        leave_the_host(c"tollrun-reaper", &[self.host, self.log.event])?;
        sys::close_range(0, 2)?;
        sys::chdir(c"/")?;
        // Only a process in the namespace can mount its `/proc`. Each run gets a copy of this mount.
        sys::mount_proc(c"")?;
        children::child_signals()
    }
}
