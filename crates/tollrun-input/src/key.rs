//! The keys that have a name, and the bytes that a terminal sends for them.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// These are xterm's. In application mode, the first six have `O` in place of `[`.
const NAMED: [(&str, &str); 28] = [
    ("up", "\x1b[A"),
    ("down", "\x1b[B"),
    ("right", "\x1b[C"),
    ("left", "\x1b[D"),
    ("home", "\x1b[H"),
    ("end", "\x1b[F"),
    ("enter", "\r"),
    ("tab", "\t"),
    ("space", " "),
    ("escape", "\x1b"),
    ("backspace", "\x7f"),
    ("shift-tab", "\x1b[Z"),
    ("insert", "\x1b[2~"),
    ("delete", "\x1b[3~"),
    ("pageup", "\x1b[5~"),
    ("pagedown", "\x1b[6~"),
    ("f1", "\x1bOP"),
    ("f2", "\x1bOQ"),
    ("f3", "\x1bOR"),
    ("f4", "\x1bOS"),
    ("f5", "\x1b[15~"),
    ("f6", "\x1b[17~"),
    ("f7", "\x1b[18~"),
    ("f8", "\x1b[19~"),
    ("f9", "\x1b[20~"),
    ("f10", "\x1b[21~"),
    ("f11", "\x1b[23~"),
    ("f12", "\x1b[24~"),
];
const CURSOR_KEYS: usize = 6;

/// A key, by a name such as `enter`, `up` or `ctrl-c`, in any letter case.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Key(String);

/// Text that names no [`Key`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "there is no key {0:?}; there are enter, tab, shift-tab, space, escape, backspace, delete, insert, \
     up, down, left, right, home, end, pageup, pagedown, f1 to f12, and ctrl-a to ctrl-z"
)]
pub struct UnknownKey(String);

impl Key {
    /// A program chooses whether its terminal is in application mode.
    pub(crate) fn on_a_terminal(&self, is_application_mode: bool) -> Vec<u8> {
        let Some((place, (_, bytes))) = NAMED.iter().enumerate().find(|(_, it)| it.0 == self.0)
        else {
            return control_character(&self.0).into_iter().collect();
        };
        if is_application_mode && place < CURSOR_KEYS {
            return bytes.replace('[', "O").into();
        }
        bytes.as_bytes().into()
    }

    /// Most keys mean nothing without a terminal.
    pub(crate) fn in_a_pipe(&self) -> Option<u8> {
        match self.0.as_str() {
            "enter" => Some(b'\n'),
            "tab" => Some(b'\t'),
            "space" => Some(b' '),
            _ => None,
        }
    }
}

/// The control key clears the upper bits of a character.
fn control_character(name: &str) -> Option<u8> {
    match name.strip_prefix("ctrl-")?.as_bytes() {
        [character @ (b'a'..=b'z' | b'@' | b'['..=b'_')] => Some(character & 0x1f),
        _ => None,
    }
}

impl FromStr for Key {
    type Err = UnknownKey;

    fn from_str(text: &str) -> Result<Self, UnknownKey> {
        let name = match text.trim().to_ascii_lowercase().replace('+', "-").as_str() {
            "return" => "enter".to_owned(),
            "esc" => "escape".to_owned(),
            name => name.replace("page-", "page"),
        };
        let is_known = NAMED.iter().any(|it| it.0 == name) || control_character(&name).is_some();
        is_known.then_some(Self(name)).ok_or_else(|| UnknownKey(text.chars().take(40).collect()))
    }
}

impl TryFrom<String> for Key {
    type Error = UnknownKey;

    fn try_from(text: String) -> Result<Self, UnknownKey> {
        text.parse()
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_gives_the_bytes_that_xterm_sends() {
        let bytes = |name: &str, mode| name.parse::<Key>().map(|key| key.on_a_terminal(mode));
        for (name, normal, application) in [
            ("Ctrl+C", "\x03", "\x03"),
            ("ctrl-\\", "\x1c", "\x1c"),
            ("RETURN", "\r", "\r"),
            ("up", "\x1b[A", "\x1bOA"),
            ("end", "\x1b[F", "\x1bOF"),
            ("page-down", "\x1b[6~", "\x1b[6~"),
        ] {
            assert_eq!(bytes(name, false).unwrap(), normal.as_bytes());
            assert_eq!(bytes(name, true).unwrap(), application.as_bytes());
        }
        for name in ["", "ctrl-", "ctrl-1", "ctrl-ab", "ctrl-é", "f13", "a"] {
            assert!(bytes(name, false).is_err(), "{name}");
        }
    }
}
