//! A timeout that a process beside the command enforces, in case the host cannot.
//!
//! The host's own timer normally acts first. The two agree through atomics on who sends SIGTERM.
//! Only one of them may, since many programs take a second SIGTERM to mean "stop cleaning up".

use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicBool, AtomicU8};
use core::time::Duration;

/// How long a command has from SIGTERM until SIGKILL.
pub const GRACE: Duration = Duration::from_secs(2);

/// The host goes first by this much, because it can reach more of the command's processes.
const HEAD_START: Duration = Duration::from_millis(20);

/// Who has taken on sending SIGTERM.
const NOBODY: u8 = 0;
const HOST: u8 = 1;
const TIMER: u8 = 2;

/// What the host and the process that enforces a timeout tell each other.
#[derive(Debug, Default)]
pub struct Deadline {
    terminator: AtomicU8,
    timed_out: AtomicBool,
    killed: AtomicBool,
}

impl Deadline {
    /// How long the enforcing process waits before it sends SIGTERM.
    pub fn wait_before_sigterm(timeout: Duration) -> Duration {
        timeout.saturating_add(HEAD_START)
    }

    /// Takes on sending SIGTERM for the host. It returns false if the timer has already sent it.
    pub fn claim_for_host(&self) -> bool {
        self.terminator.compare_exchange(NOBODY, HOST, SeqCst, SeqCst) != Err(TIMER)
    }

    /// Whether either has taken on sending SIGTERM.
    pub(crate) fn is_claimed(&self) -> bool {
        self.terminator.load(SeqCst) != NOBODY
    }

    /// Takes on sending SIGTERM for the timer. It returns false if the host has already sent it.
    pub(crate) fn claim_for_timer(&self, first_process_runs: bool) -> bool {
        let claimed = self.terminator.compare_exchange(NOBODY, TIMER, SeqCst, SeqCst).is_ok();
        self.timed_out.store(claimed && first_process_runs, SeqCst);
        claimed
    }

    /// The timer calls this when the grace is over, just before it sends SIGKILL.
    pub(crate) fn note_kill(&self, first_process_runs: bool) {
        self.killed.store(first_process_runs, SeqCst);
    }

    /// Whether the timer sent SIGTERM while the command's first process still ran.
    pub fn timed_out(&self) -> bool {
        self.timed_out.load(SeqCst)
    }

    /// Whether the timer sent SIGKILL while the command's first process still ran.
    pub fn killed(&self) -> bool {
        self.killed.load(SeqCst)
    }
}
