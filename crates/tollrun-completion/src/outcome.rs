//! How a run ended, and the facts that follow from that.

use std::fmt;

use crate::{Reason, Signal};

/// How a run ended. The first cause of stopping decides it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// The command ended by itself.
    Exited {
        /// As in a shell, 127 stands for a missing program and 126 for one that cannot run.
        code: u8,
    },
    /// A signal that tollrun did not send ended the command.
    Killed {
        /// From the real wait status.
        signal: Signal,
    },
    /// The command went past a limit of its policy. The JSON record calls this `killed`.
    OverLimit {
        /// Names the limit.
        reason: Reason,
        /// How the command then ended.
        stopped: Stopped,
    },
    /// The deadline passed while the command ran.
    Timeout {
        /// How the command then ended.
        stopped: Stopped,
    },
    /// The caller cancelled or dropped the run.
    Cancelled {
        /// How the command then ended, or `None` if it was never spawned.
        stopped: Option<Stopped>,
    },
    /// The run was refused before any process existed.
    Denied {
        /// What refused it, and what to do next.
        reason: Reason,
    },
    /// tollrun or a plug-in failed.
    Error {
        /// What failed.
        reason: Reason,
        /// How far the command got.
        progress: Progress,
    },
    /// The run's host went away, so nobody can tell what the command did.
    Unknown {
        /// How the run was lost.
        reason: Reason,
    },
}

/// A process's real wait status.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Exit {
    /// It exited with this code.
    Code(u8),
    /// This signal ended it.
    Signal(Signal),
}

/// How a command ended once tollrun had decided to stop it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stopped {
    /// The last signal sent while the first process lived; `None` if it had already ended.
    pub signal_sent: Option<Signal>,
    /// The first process's wait status; `None` if it could not be had.
    pub exit: Option<Exit>,
}

/// How far a command got in a run that ended as [`Outcome::Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Progress {
    /// No process was started, so trying again repeats nothing.
    NotSpawned,
    /// A process was started, or may have been, and gave no exit code.
    Spawned,
    /// The command exited with this code.
    Exited(u8),
}

impl Stopped {
    /// Pairs what was sent with what happened.
    pub fn new(signal_sent: Option<Signal>, exit: Option<Exit>) -> Self {
        Self { signal_sent, exit }
    }
}

impl Outcome {
    /// Gives mutable access to the [`reason`](Self::reason), so that its text can be rewritten
    /// without matching on every variant. The runner uses this to remove secrets from it.
    pub fn reason_mut(&mut self) -> Option<&mut Reason> {
        match self {
            Self::OverLimit { reason, .. }
            | Self::Denied { reason }
            | Self::Error { reason, .. }
            | Self::Unknown { reason } => Some(reason),
            Self::Exited { .. }
            | Self::Killed { .. }
            | Self::Timeout { .. }
            | Self::Cancelled { .. } => None,
        }
    }

    /// The value of the record's `outcome` key.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Exited { .. } => "exited",
            Self::Killed { .. } | Self::OverLimit { .. } => "killed",
            Self::Timeout { .. } => "timeout",
            Self::Cancelled { .. } => "cancelled",
            Self::Denied { .. } => "denied",
            Self::Error { .. } => "error",
            Self::Unknown { .. } => "unknown",
        }
    }

    /// The real exit code, if the command exited. A zero is not success: see [`Self::failed`].
    pub fn exit_code(&self) -> Option<u8> {
        match self {
            Self::Exited { code } | Self::Error { progress: Progress::Exited(code), .. } => {
                Some(*code)
            }
            _ => match self.stopped()?.exit {
                Some(Exit::Code(code)) => Some(code),
                _ => None,
            },
        }
    }

    /// The signal that really ended the command.
    pub fn killed_by(&self) -> Option<&Signal> {
        match self {
            Self::Killed { signal } => Some(signal),
            _ => match &self.stopped()?.exit {
                Some(Exit::Signal(signal)) => Some(signal),
                _ => None,
            },
        }
    }

    /// The last signal that tollrun sent to stop the command.
    pub fn signal_sent(&self) -> Option<&Signal> {
        self.stopped()?.signal_sent.as_ref()
    }

    /// True for everything but a command that exited with 0 by itself.
    pub fn failed(&self) -> bool {
        *self != Self::Exited { code: 0 }
    }

    /// False when it is certain that no process was started.
    pub fn spawned(&self) -> bool {
        !matches!(
            self,
            Self::Denied { .. }
                | Self::Cancelled { stopped: None }
                | Self::Error { progress: Progress::NotSpawned, .. }
        )
    }

    /// Why the run was refused, failed, was lost or hit a limit.
    pub fn reason(&self) -> Option<&Reason> {
        match self {
            Self::OverLimit { reason, .. }
            | Self::Denied { reason }
            | Self::Error { reason, .. }
            | Self::Unknown { reason } => Some(reason),
            _ => None,
        }
    }

    fn stopped(&self) -> Option<&Stopped> {
        match self {
            Self::OverLimit { stopped, .. } | Self::Timeout { stopped } => Some(stopped),
            Self::Cancelled { stopped } => stopped.as_ref(),
            _ => None,
        }
    }
}

/// One line for a person, such as `timed out (ended by SIGKILL)`.
impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited { code } => write!(f, "exited with code {code}"),
            Self::Killed { signal } => write!(f, "killed by {signal}"),
            Self::OverLimit { reason, .. } => write!(f, "killed: {reason}"),
            Self::Timeout { .. } => write!(f, "timed out"),
            Self::Cancelled { stopped: None } => write!(f, "cancelled before it started"),
            Self::Cancelled { .. } => write!(f, "cancelled"),
            Self::Denied { reason } | Self::Error { reason, .. } | Self::Unknown { reason } => {
                write!(f, "{}: {reason}", self.name())
            }
        }?;
        match self.stopped().and_then(|stopped| stopped.exit.as_ref()) {
            Some(Exit::Code(code)) => write!(f, " (exited with code {code})"),
            Some(Exit::Signal(signal)) => write!(f, " (ended by {signal})"),
            None => Ok(()),
        }
    }
}
