//! Why a command could not be started.

use std::error::Error;
use std::{fmt, io};

use nix::errno::Errno;
use tollrun_completion::Reason;

/// Why a spawner could not do its work. If another error caused it, that is its `source`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SpawnError {
    /// The policy asks for something that this spawner cannot enforce. The run is `denied`.
    Refused(Reason),
    /// The system would not start it. The run is an `error`.
    Failed(Reason),
}

impl SpawnError {
    /// A [`Refused`](Self::Refused) with this reason.
    pub fn refused(reason: impl Into<Reason>) -> Self {
        Self::Refused(reason.into())
    }

    /// A [`Failed`](Self::Failed) with this reason.
    pub fn failed(reason: impl Into<Reason>) -> Self {
        Self::Failed(reason.into())
    }

    /// A [`Failed`](Self::Failed) for a system call that failed before the command ran. It adds the
    /// remedy, if the error is a known shortage.
    pub fn cannot_start(error: io::Error) -> Self {
        let remedy = match error.raw_os_error().map(Errno::from_raw) {
            Some(Errno::E2BIG) => "pass long text in a file or on stdin",
            Some(Errno::EMFILE | Errno::ENFILE) => {
                "run fewer commands at once, or raise `ulimit -n`"
            }
            Some(Errno::EAGAIN) => "run fewer commands at once, or raise `ulimit -u`",
            _ => "nothing ran, so it is safe to try again",
        };
        let reason = Reason::from(format!("the command could not be started: {error}; {remedy}"));
        Self::Failed(reason.with_source(error))
    }

    fn reason(&self) -> &Reason {
        let (Self::Refused(reason) | Self::Failed(reason)) = self;
        reason
    }
}

impl fmt::Display for SpawnError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.reason())
    }
}

impl Error for SpawnError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.reason().source()
    }
}
