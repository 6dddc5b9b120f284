//! Why a session could not be reached, started or ended.

use std::error::Error;
use std::path::Path;
use std::{fmt, io};

use rustix::io::Errno;
use tollrun_completion::{Reason, SessionName};

/// The most sessions in one process, and the most holders in one directory.
pub(crate) const MAX_SESSIONS: usize = 64;

pub(crate) const MORE_PROCESSES: &str = "; end some processes, or raise `ulimit -u`";

/// Why a session could not be reached, started or ended. The message has the remedy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SessionError(pub(crate) Reason);

impl SessionError {
    pub(crate) fn new(message: impl Into<Reason>) -> Self {
        Self(message.into())
    }

    /// `what` is meant to follow "cannot".
    pub(crate) fn cannot(what: impl fmt::Display) -> impl FnOnce(io::Error) -> Self {
        move |error| {
            let remedy = match Errno::from_io_error(&error) {
                Some(Errno::MFILE) => "; raise `ulimit -n`",
                Some(Errno::AGAIN) => MORE_PROCESSES,
                _ => "",
            };
            Self(Reason::from(format!("cannot {what}: {error}{remedy}")).with_source(error))
        }
    }

    pub(crate) fn too_many() -> Self {
        Self::new(format!(
            "there are {MAX_SESSIONS} sessions, which is too many to start another; end one"
        ))
    }

    pub(crate) fn not_found(name: &SessionName, workspace: &Path) -> Self {
        Self::new(format!("the workspace {workspace:?} has no session `{name}`; it may have ended"))
    }
}

impl fmt::Display for SessionError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.0)
    }
}

impl Error for SessionError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.0.source()
    }
}
