//! The id that names a run.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

const MAX_CHARACTERS: usize = 200;

/// Names a run: any text of 1 to 200 characters without control characters.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(try_from = "String")]
pub struct RunId(String);

/// Text that cannot be a [`RunId`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the run id {0}; use 1 to {MAX_CHARACTERS} characters without control characters")]
pub struct InvalidRunId(&'static str);

impl RunId {
    /// Takes the caller's own id.
    ///
    /// # Errors
    /// The text is empty, too long, or holds a control character.
    pub fn new(text: impl Into<String>) -> Result<Self, InvalidRunId> {
        let text = text.into();
        if text.is_empty() {
            Err(InvalidRunId("is empty"))
        } else if text.chars().nth(MAX_CHARACTERS).is_some() {
            Err(InvalidRunId("is too long"))
        } else if text.contains(char::is_control) {
            Err(InvalidRunId("holds a control character"))
        } else {
            Ok(Self(text))
        }
    }

    /// Makes an id that no other run has.
    pub fn generate() -> Self {
        Self(uuid::Uuid::now_v7().to_string())
    }

    /// The id as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for RunId {
    type Error = InvalidRunId;

    fn try_from(text: String) -> Result<Self, InvalidRunId> {
        Self::new(text)
    }
}

impl FromStr for RunId {
    type Err = InvalidRunId;

    fn from_str(text: &str) -> Result<Self, InvalidRunId> {
        Self::new(text)
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn length_is_counted_in_characters() {
        assert!(RunId::new("é".repeat(200)).is_ok());
        assert_eq!(RunId::new("e".repeat(201)), Err(InvalidRunId("is too long")));
        assert_eq!(RunId::new(""), Err(InvalidRunId("is empty")));
    }

    #[test]
    fn only_control_characters_are_refused() {
        assert!(RunId::new("../a b/'; DROP TABLE runs").is_ok());
        for id in ["a\nb", "a\0", "\u{1b}[2J", "\u{9b}"] {
            assert_eq!(RunId::new(id), Err(InvalidRunId("holds a control character")));
        }
    }
}
