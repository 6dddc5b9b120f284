//! A signal's name, as a completion records it.

use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Serialize};

/// A signal, by name, because numbers differ between systems and records travel.
///
/// A signal without a name of its own, such as a real-time one, is `SIG` and its number.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(try_from = "String")]
pub struct Signal(Cow<'static, str>);

/// Text that is not a signal's name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a signal's name; write it like SIGTERM")]
pub struct InvalidSignal(String);

impl Signal {
    /// Asks a process to stop.
    pub const TERM: Self = Self(Cow::Borrowed("SIGTERM"));
    /// Ends a process at once.
    pub const KILL: Self = Self(Cow::Borrowed("SIGKILL"));

    /// Takes a name such as `SIGSEGV`.
    ///
    /// # Errors
    /// The name is not `SIG` followed by capitals and digits.
    pub fn new(name: impl Into<String>) -> Result<Self, InvalidSignal> {
        let name = name.into();
        let allowed = |byte: u8| byte.is_ascii_uppercase() || byte.is_ascii_digit();
        match name.strip_prefix("SIG") {
            Some(rest) if !rest.is_empty() && rest.bytes().all(allowed) => Ok(Self(name.into())),
            _ => Err(InvalidSignal(name)),
        }
    }

    /// A signal that has only a number.
    pub fn unnamed(number: u32) -> Self {
        Self(format!("SIG{number}").into())
    }

    /// The name, such as `SIGSEGV`.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Signal {
    type Error = InvalidSignal;

    fn try_from(name: String) -> Result<Self, InvalidSignal> {
        Self::new(name)
    }
}

impl fmt::Display for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
