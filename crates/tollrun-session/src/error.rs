//! Why a session could not be reached, started or ended.

use std::error::Error;
use std::path::Path;
use std::{fmt, io};

use tollrun_completion::{Reason, SessionName};

use crate::info::MAX_SESSIONS;

/// Why a session could not be reached, started or ended. The message has the remedy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SessionError(pub(crate) Reason);

impl SessionError {
    pub(crate) fn new(message: impl Into<Reason>) -> Self {
        Self(message.into())
    }

    /// `what` is meant to follow "cannot".
    pub(crate) fn cannot(what: impl fmt::Display) -> impl FnOnce(io::Error) -> Self {
        move |error| Self(Reason::from(format!("cannot {what}: {error}")).with_source(error))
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
