//! Why changes could not be read or undone.

use std::io;
use std::path::{Path, PathBuf};

/// Why changes could not be read or undone.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ChangesError {
    /// The store has nothing under this key.
    #[error("no changes are kept under this key")]
    NotFound,
    /// An undo would lose something, or cannot be complete. Nothing was changed.
    #[error("{0}")]
    Refused(String),
    /// A file of the store or of the user's could not be used.
    #[error("{path:?} cannot be used: {source}")]
    #[non_exhaustive]
    Io {
        /// Which.
        path: PathBuf,
        /// Why.
        source: io::Error,
    },
}

impl ChangesError {
    /// For `map_err`.
    pub(crate) fn at(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Io { path: path.to_owned(), source }
    }
}
