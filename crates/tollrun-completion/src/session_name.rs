//! The name of a session.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::RunId;

const MAX_CHARACTERS: usize = 64;
const GENERATED: &str = "own-";

/// Names a session within its workspace: 1 to 64 ASCII letters, digits, `-`, `_` and `.`, which start
/// with a letter, a digit or `_`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(try_from = "String")]
pub struct SessionName(String);

/// Text that cannot be a [`SessionName`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "the session name {0}; use 1 to {MAX_CHARACTERS} ASCII letters, digits, `-`, `_` and `.`, as in \
     `dev`"
)]
pub struct InvalidSessionName(String);

impl SessionName {
    /// Takes a name.
    ///
    /// # Errors
    /// The text is empty or too long, or has a character that a name cannot have there.
    pub fn new(text: impl Into<String>) -> Result<Self, InvalidSessionName> {
        let text = text.into();
        let is_allowed = |it: &char| it.is_ascii_alphanumeric() || "-_.".contains(*it);
        let fault = match (text.chars().next(), text.chars().find(|it| !is_allowed(it))) {
            (None, _) => "is empty".to_owned(),
            (_, Some(character)) => format!("holds {character:?}"),
            (Some(first @ ('-' | '.')), _) => format!("starts with {first:?}"),
            _ if text.len() > MAX_CHARACTERS => "is too long".to_owned(),
            _ => return Ok(Self(text)),
        };
        Err(InvalidSessionName(fault))
    }

    /// A new name, for a session that only its starter is to use.
    pub fn generate() -> Self {
        let id = RunId::generate();
        Self(format!("{GENERATED}{}", id.as_str().rsplit('-').next().unwrap_or_default()))
    }

    /// Whether it has the form of a [generated](Self::generate) one. A request in such a session is the
    /// same request as outside any, so that its id still holds after its starter has restarted.
    #[doc(hidden)]
    pub fn is_generated(&self) -> bool {
        let digits = self.0.strip_prefix(GENERATED).unwrap_or_default();
        digits.len() == 12 && digits.bytes().all(|digit| digit.is_ascii_hexdigit())
    }

    /// The name as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for SessionName {
    type Error = InvalidSessionName;

    fn try_from(text: String) -> Result<Self, InvalidSessionName> {
        Self::new(text)
    }
}

impl FromStr for SessionName {
    type Err = InvalidSessionName;

    fn from_str(text: &str) -> Result<Self, InvalidSessionName> {
        Self::new(text)
    }
}

impl fmt::Display for SessionName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_refusal_names_its_cause() {
        for name in ["dev", "_a.b-C9", &"n".repeat(64)] {
            assert_eq!(SessionName::new(name).unwrap().as_str(), name);
        }
        for (name, cause) in [
            ("", "is empty"),
            (&"n".repeat(65), "is too long"),
            ("a/b", "holds '/'"),
            ("a b", "holds ' '"),
            ("\u{1b}[2J", r"holds '\u{1b}'"),
            ("..", "starts with '.'"),
            ("-x", "starts with '-'"),
        ] {
            assert_eq!(SessionName::new(name), Err(InvalidSessionName(cause.to_owned())));
        }
    }
}
