//! A timeout that a process beside the command enforces, in case the host cannot.
//!
//! The host's own timer normally acts first. The other process shares the host's memory, and the
//! two agree through atomics on who sends SIGTERM. Only one may, since many programs take a second
//! SIGTERM to mean "stop cleaning up".

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU8};
use std::time::Duration;

use tollrun_completion::Signal;

use crate::child::GRACE;

/// The host's head start. It goes first because it can reach more of the command's processes.
const HEAD_START: Duration = Duration::from_millis(20);

/// Who has taken on sending SIGTERM.
const NOBODY: u8 = 0;
const HOST: u8 = 1;
const TIMER: u8 = 2;

/// What the host and the enforcing process share. No method that the latter calls allocates.
#[derive(Default)]
pub struct Deadline {
    terminator: AtomicU8,
    timed_out: AtomicBool,
    killed: AtomicBool,
}

impl Deadline {
    /// The wait before SIGTERM, and the one from then until SIGKILL.
    pub fn waits(timeout: Duration) -> [Duration; 2] {
        [timeout.saturating_add(HEAD_START), GRACE]
    }

    /// Whether the host is to send SIGTERM. It is not if the timer has.
    pub fn claim_for_host(&self) -> bool {
        self.terminator.compare_exchange(NOBODY, HOST, SeqCst, SeqCst) != Err(TIMER)
    }

    /// For the end of the first wait: whether the timer is to send SIGTERM.
    pub fn claim_for_timer(&self, first_process_runs: bool) -> bool {
        let claimed = self.terminator.compare_exchange(NOBODY, TIMER, SeqCst, SeqCst).is_ok();
        self.timed_out.store(claimed && first_process_runs, SeqCst);
        claimed
    }

    /// For the end of the second wait, just before SIGKILL.
    pub fn note_kill(&self, first_process_runs: bool) {
        self.killed.store(first_process_runs, SeqCst);
    }

    pub fn timed_out(&self) -> bool {
        self.timed_out.load(SeqCst)
    }

    pub fn signal_sent(&self) -> Option<Signal> {
        if self.killed.load(SeqCst) {
            return Some(Signal::KILL);
        }
        self.timed_out().then_some(Signal::TERM)
    }
}
