//! Why an agent's settings were not changed.

use std::io;
use std::path::{Path, PathBuf};

/// Why an agent's settings could not be read or changed. The message says what to do.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SetupError {
    /// A file's content cannot be edited.
    #[error("{file:?} is left alone, since {why}; mend it, and try again")]
    #[non_exhaustive]
    Invalid {
        /// The file.
        file: PathBuf,
        /// What is wrong with it.
        why: String,
    },
    /// A file cannot be read or written.
    #[error("{file:?} cannot be read or written")]
    #[non_exhaustive]
    Io {
        /// The file.
        file: PathBuf,
        /// What the system said.
        source: io::Error,
    },
    /// What was asked for cannot be done.
    #[error("{0}")]
    Refused(String),
}

impl SetupError {
    pub(crate) fn invalid(file: &Path) -> impl Fn(String) -> Self {
        |why| Self::Invalid { file: file.to_owned(), why }
    }

    pub(crate) fn io(file: &Path) -> impl Fn(io::Error) -> Self {
        |source| Self::Io { file: file.to_owned(), source }
    }
}
