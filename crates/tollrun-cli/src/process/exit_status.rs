//! tollrun's own exit status.

use nix::sys::signal::Signal;
use tollrun::Outcome;
use tollrun::spawn::signal_number;

pub(crate) const TIMEOUT: u8 = 124;
pub(crate) const FAILED: u8 = 125;
pub(crate) const DENIED: u8 = 126;

/// `received` is the signal that made tollrun cancel the run, if one did.
pub(crate) fn of(outcome: &Outcome, received: Option<Signal>) -> u8 {
    match outcome {
        Outcome::Exited { code } => *code,
        Outcome::Killed { .. } | Outcome::OverLimit { .. } => {
            let signal = outcome.killed_by().or(outcome.signal_sent());
            signalled(signal.and_then(signal_number).unwrap_or(Signal::SIGKILL as i32))
        }
        Outcome::Timeout { .. } => TIMEOUT,
        Outcome::Cancelled { .. } => signalled(received.unwrap_or(Signal::SIGINT) as i32),
        Outcome::Denied { .. } => DENIED,
        _ => FAILED,
    }
}

pub(crate) fn signalled(number: i32) -> u8 {
    u8::try_from(128 + number).unwrap_or(u8::MAX)
}
