//! Why a spawned command stopped, and the outcome that follows.

use tollrun_completion::{Exit, Outcome, Progress, Reason, Stopped};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    Timeout,
    Cancelled,
    OverLimit(Reason),
    Failed(Reason),
}

impl Cause {
    fn into_reason(self) -> Option<Reason> {
        match self {
            Self::Timeout | Self::Cancelled => None,
            Self::OverLimit(reason) | Self::Failed(reason) => Some(reason),
        }
    }
}

/// Gives the outcome, and notes. The first cause decides, and later failures become the notes.
///
/// If the command ended before it was signalled, a timeout or a cancellation is ignored. A limit or a
/// failure still overrules an exit code, which alone would hide that output was cut or lost.
pub(super) fn decide(causes: Vec<Cause>, stopped: Stopped) -> (Outcome, Vec<String>) {
    let mut causes = causes.into_iter();
    let first = match (&stopped.signal_sent, &stopped.exit) {
        (None, Some(Exit::Signal(_))) => None,
        (None, Some(Exit::Code(_))) => {
            causes.find(|cause| !matches!(cause, Cause::Timeout | Cause::Cancelled))
        }
        _ => causes.next(),
    };
    let mut notes: Vec<String> =
        causes.filter_map(Cause::into_reason).map(|it| it.to_string()).collect();

    let outcome = match (first, stopped.exit.clone()) {
        (None, Some(Exit::Code(code))) => Outcome::Exited { code },
        (None, Some(Exit::Signal(signal))) => Outcome::Killed { signal },
        (None, None) => Outcome::Unknown { reason: "the spawner gave no wait status".into() },
        (Some(Cause::Timeout), _) => Outcome::Timeout { stopped },
        (Some(Cause::Cancelled), _) => Outcome::Cancelled { stopped: Some(stopped) },
        (Some(Cause::OverLimit(reason)), _) => Outcome::OverLimit { reason, stopped },
        (Some(Cause::Failed(reason)), Some(Exit::Code(code))) => {
            Outcome::Error { reason, progress: Progress::Exited(code) }
        }
        (Some(Cause::Failed(reason)), exit) => {
            if let Some(Exit::Signal(signal)) = exit {
                notes.push(format!("the command was ended by {signal}"));
            }
            Outcome::Error { reason, progress: Progress::Spawned }
        }
    };
    (outcome, notes)
}
