//! The process that enforces the timeout of a command that has no sandbox.
//!
//! It is a process and not a thread, so that stopping the host does not stop it.

use alloc::sync::Arc;
use core::time::Duration;

use syscalls::Errno;

use super::kernel::sys;
use crate::deadline::{Deadline, GRACE};

#[derive(Debug)]
pub(crate) struct Timer {
    pub(crate) deadline: Arc<Deadline>,
    pub(crate) wait_before_sigterm: Duration,
    /// The command's first process, whose id also names its group.
    pub(crate) leader: i32,
    pub(crate) host: i32,
}

/// The two processes whose end the timer watches for. One that has ended has a descriptor of -1.
type Watched = [libc::pollfd; 2];

impl Timer {
    /// After an error, only the host's own timer is left.
    pub(crate) fn run(&self) -> sys::Result<()> {
        // Ctrl-Z stops the host's whole process group, so the timer leaves that.
        sys::setsid()?;
        sys::unshare_and_close_all()?;
        sys::set_name(c"tollrun-timer")?;
        let watch = |pid| match sys::pidfd_open(pid) {
            // The host may have been killed before this process had its first turn.
            Err(Errno::ESRCH) => Ok(sys::readable(-1)),
            opened => opened.map(|pidfd| sys::readable(sys::to_int(pidfd))),
        };
        let mut watched = [watch(self.leader)?, watch(self.host)?];

        let Some(leader_runs) = wait(&mut watched, self.wait_before_sigterm)? else {
            return Ok(());
        };
        if self.deadline.claim_for_timer(leader_runs) {
            self.signal_group(libc::SIGTERM);
            self.signal_group(libc::SIGCONT);
        }
        let Some(leader_runs) = wait(&mut watched, GRACE)? else { return Ok(()) };
        self.deadline.note_kill(leader_runs);
        self.signal_group(libc::SIGKILL);
        Ok(())
    }

    fn signal_group(&self, signal: i32) {
        // This fails only if the group is empty, or belongs to another user.
        let _ = sys::kill(self.leader.wrapping_neg(), signal);
    }
}

/// Waits for `duration`, and says whether the leader still runs. It gives `None` as soon as the
/// leader and the host have both ended, because nothing then keeps the group's id from being reused.
fn wait(watched: &mut Watched, duration: Duration) -> sys::Result<Option<bool>> {
    let mut left = sys::timespec(duration);
    while watched.iter().any(|process| process.fd >= 0) {
        if sys::poll_for(watched, &mut left)? == 0 {
            let [leader, _host] = watched;
            return Ok(Some(leader.fd >= 0));
        }
        for process in watched.iter_mut().filter(|process| process.revents != 0) {
            process.fd = -1;
        }
    }
    Ok(None)
}
