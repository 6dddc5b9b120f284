//! The error for a policy or a grant that cannot be read or kept.

use std::io;

use tollrun_policy::PolicyError;

/// Why a policy or a grant could not be read or kept. The message says what to do.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    /// The policy file, or a host in a grant, is not valid.
    #[error(transparent)]
    Policy(#[from] PolicyError),
    /// A grant, or the file of grants, is not valid.
    #[error("{0}")]
    Invalid(String),
    /// A file could not be read or written.
    #[error("{what}")]
    #[non_exhaustive]
    Io {
        /// What was tried.
        what: String,
        /// What the system said.
        source: io::Error,
    },
}

impl ConfigError {
    pub(crate) fn io(what: String) -> impl FnOnce(io::Error) -> Self {
        |source| Self::Io { what, source }
    }
}

/// Whether the file certainly does not exist. Any other failure to see it must not count, or a policy that
/// cannot be read would silently be replaced by the default.
pub(crate) fn says_absent(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}
