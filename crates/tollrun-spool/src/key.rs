//! The names of artifacts.

use std::fmt;
use std::str::FromStr;

const MAX_LENGTH: usize = 128;

/// Names an artifact in a store.
///
/// A key is 1 to 128 characters of `a-z`, `0-9`, `.`, `_` and `-`, and starts with a letter or a
/// digit. So a store can use it unchanged as a file name or an object name, on any file system.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SpoolKey(String);

/// Text that cannot be a [`SpoolKey`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "{0:?} is not a spool key, which is up to {MAX_LENGTH} of a-z, 0-9, '.', '_' and '-', and \
     starts with a letter or a digit"
)]
pub struct InvalidKey(String);

impl SpoolKey {
    /// Makes a key that no other artifact has, in any store.
    pub fn generate() -> Self {
        Self(uuid::Uuid::now_v7().simple().to_string())
    }

    /// The key as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for SpoolKey {
    type Err = InvalidKey;

    fn from_str(text: &str) -> Result<Self, InvalidKey> {
        let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
        let valid = text.len() <= MAX_LENGTH
            && text.starts_with(plain)
            && text.chars().all(|c| plain(c) || matches!(c, '.' | '_' | '-'));
        if valid { Ok(Self(text.to_owned())) } else { Err(InvalidKey(text.to_owned())) }
    }
}

impl fmt::Display for SpoolKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_can_never_leave_its_directory() {
        for text in ["", ".", "..", ".format", "a/b", "/a", "-a", "A", "a\0", &"a".repeat(129)] {
            assert!(text.parse::<SpoolKey>().is_err(), "{text}");
        }
        let generated = SpoolKey::generate();
        assert_eq!(generated.as_str().parse(), Ok(generated));
    }
}
