//! What one send holds.

use std::fmt;

use crate::Key;

/// What to send to a running command: text as it is, then keys, and then perhaps the end of its input.
#[derive(Clone, Default, PartialEq, Eq)]
#[must_use]
pub struct Input {
    pub(crate) text: Vec<u8>,
    pub(crate) keys: Vec<Key>,
    pub(crate) eof: bool,
}

impl Input {
    /// The most bytes of text in one send.
    pub const MAX_BYTES: usize = 1 << 20;

    /// These bytes. No line end is added.
    pub fn text(text: impl Into<Vec<u8>>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// Adds a key, after the text and any earlier keys.
    pub fn with_key(mut self, key: Key) -> Self {
        self.keys.push(key);
        self
    }

    /// Ends the input afterwards. A pipe is closed for good, and a terminal gets Ctrl-D.
    pub fn with_eof(self, eof: bool) -> Self {
        Self { eof, ..self }
    }
}

/// The text is left out, because it may be a password.
impl fmt::Debug for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Input")
            .field("keys", &self.keys)
            .field("eof", &self.eof)
            .finish_non_exhaustive()
    }
}
