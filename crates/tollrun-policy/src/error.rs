//! The error for a policy, or a part of one, that cannot be read.

use std::error::Error;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::{fmt, io};

/// A policy, or a part of one, that could not be read. The message says what would be right.
///
/// If a policy file could not be opened or read, the [`source`](Error::source) is the
/// [`io::Error`]. Two errors are equal if their messages are.
#[derive(Clone, Debug)]
pub struct PolicyError {
    message: String,
    /// The wrappers keep this type `Clone` and unwind safe. The error is never changed.
    source: Option<Arc<AssertUnwindSafe<io::Error>>>,
}

impl PolicyError {
    pub(crate) fn new(message: String) -> Self {
        Self { message, source: None }
    }

    pub(crate) fn with_source(self, source: io::Error) -> Self {
        Self { source: Some(Arc::new(AssertUnwindSafe(source))), ..self }
    }
}

impl fmt::Display for PolicyError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl Error for PolicyError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        let AssertUnwindSafe(source) = self.source.as_deref()?;
        Some(source)
    }
}

impl PartialEq for PolicyError {
    fn eq(&self, other: &Self) -> bool {
        self.message == other.message
    }
}

impl Eq for PolicyError {}
