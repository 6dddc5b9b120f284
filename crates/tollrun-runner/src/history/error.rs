//! Why a run could not be looked up.

use std::error::Error;
use std::fmt;

use tollrun_artifact::ArtifactError;
use tollrun_completion::{Reason, RunId};

/// Why a run could not be looked up.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LookupError {
    /// The ledger does not know the id.
    NotFound(RunId),
    /// The run is known, and its output has been collected.
    OutputRemoved(RunId),
    /// The ledger or the store failed. If it gave an error, that is the `source`.
    Failed(Reason),
}

impl fmt::Display for LookupError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotFound(id) => {
                let id = id.as_str();
                write!(f, "no run has the id {id:?}; it never ran here, or has been forgotten")
            }
            Self::OutputRemoved(id) => {
                let id = id.as_str();
                write!(
                    f,
                    "the output of {id:?} has been removed; its completion still has the tail"
                )
            }
            Self::Failed(reason) => write!(f, "{reason}"),
        }
    }
}

impl Error for LookupError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        match self {
            Self::Failed(reason) => reason.source(),
            Self::NotFound(_) | Self::OutputRemoved(_) => None,
        }
    }
}

impl From<Reason> for LookupError {
    fn from(reason: Reason) -> Self {
        Self::Failed(reason)
    }
}

impl From<ArtifactError> for LookupError {
    fn from(error: ArtifactError) -> Self {
        Self::Failed(Reason::from(error.to_string()).with_source(error))
    }
}
