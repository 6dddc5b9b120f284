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

/// The two processes whose end the timer watches for. One that had ended at the start has a descriptor of -1.
struct Watched {
    leader: libc::pollfd,
    host: libc::pollfd,
}

impl Timer {
    /// After an error, only the host's own timer is left.
    pub(crate) fn run(&self) -> sys::Result<()> {
        // Ctrl-Z stops the host's whole process group, so the timer leaves that.
        sys::setsid()?;
        sys::unshare_and_close_from(0)?;
        sys::set_name(c"tollrun-timer")?;
        let watch = |pid| match sys::pidfd_open(pid) {
            // The host may have been killed before this process had its first turn.
            Err(Errno::ESRCH) => Ok(sys::readable(-1)),
            opened => opened.map(|pidfd| sys::readable(sys::to_int(pidfd))),
        };
        let watched = Watched { leader: watch(self.leader)?, host: watch(self.host)? };

        let Some(leader_runs) = watched.wait(self.wait_before_sigterm)? else {
            return Ok(());
        };
        if self.deadline.claim_for_timer(leader_runs) {
            self.signal_group(libc::SIGTERM);
            self.signal_group(libc::SIGCONT);
        }
        let Some(leader_runs) = watched.wait(GRACE)? else { return Ok(()) };
        self.deadline.note_kill(leader_runs);
        self.signal_group(libc::SIGKILL);
        Ok(())
    }

    fn signal_group(&self, signal: i32) {
        // This fails only if the group is empty, or belongs to another user.
        let _ = sys::kill(self.leader.wrapping_neg(), signal);
    }
}

impl Watched {
    /// Waits for `duration`, and says whether the leader still runs. It gives `None` as soon as the
    /// leader and the host have both ended, because nothing then keeps the group's id from being reused.
    fn wait(&self, duration: Duration) -> sys::Result<Option<bool>> {
        // The host comes first, so that the end of an ordinary run does not wake the timer.
        let mut left = sys::timespec(duration);
        if ends_within(self.host, &mut left)? {
            return Ok((!ends_within(self.leader, &mut left)?).then_some(true));
        }
        Ok(Some(!ends_within(self.leader, &mut sys::timespec(Duration::ZERO))?))
    }
}

/// The time that it has waited is taken off `left`.
fn ends_within(process: libc::pollfd, left: &mut [i64; 2]) -> sys::Result<bool> {
    Ok(process.fd < 0 || sys::poll_for(&mut [process], left)? != 0)
}
