//! A secret: its name, its value, and how the command receives it.

use std::ffi::OsString;
use std::{env, fmt};

use serde::{Deserialize, Deserializer, Serialize, Serializer, ser};

/// A value that the command gets, and that is removed from all that is kept or shown of its run.
///
/// A run is denied if the name is not a valid variable name, or if the value is missing or shorter
/// than 8 characters. `Debug` shows only the name.
///
/// # Serialized form
///
/// Only the name and the kind are written, as in `{"name": "TOKEN", "kind": "variable"}`. The other
/// kinds are `file` and `withheld`.
///
/// A deserialized secret has no value, so its run is denied until the caller supplies one, with
/// [`with_value`](Self::with_value) or a new secret of that name. The host's variable of that name
/// is never read for it: otherwise whoever wrote the text could take any of the host's variables.
#[derive(Clone, PartialEq, Eq)]
#[must_use]
pub struct Secret {
    name: String,
    value: Option<Vec<u8>>,
    kind: Kind,
}

/// How the command receives the value.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Kind {
    Variable,
    File,
    Withheld,
}

impl Secret {
    /// The command gets `value` as the variable `name`.
    pub fn new(name: impl Into<String>, value: impl Into<Vec<u8>>) -> Self {
        Self { name: name.into(), value: Some(value.into()), kind: Kind::Variable }
    }

    /// Takes the value that this process has for the variable now.
    pub fn from_env(name: impl Into<String>) -> Self {
        let name = name.into();
        Self {
            value: env::var_os(&name).map(OsString::into_encoded_bytes),
            name,
            kind: Kind::Variable,
        }
    }

    /// Sets the value, and keeps the name and the way in which the command receives it.
    pub fn with_value(self, value: impl Into<Vec<u8>>) -> Self {
        Self { value: Some(value.into()), ..self }
    }

    /// Hands the value over in a private file, which lasts as long as the run. The variable then
    /// holds the file's path.
    pub fn in_a_file(self) -> Self {
        Self { kind: Kind::File, ..self }
    }

    /// Keeps the value from the command, but still removes it from the output, in case the command
    /// finds it some other way. A withheld secret is ignored when a repeated id's request is
    /// compared with the first one.
    pub fn withheld(self) -> Self {
        Self { kind: Kind::Withheld, ..self }
    }

    /// The variable's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The value. There is none if its variable was not set, or if the secret was deserialized.
    pub fn expose(&self) -> Option<&[u8]> {
        self.value.as_deref()
    }

    /// Whether it is handed over in a file.
    pub fn is_file(&self) -> bool {
        self.kind == Kind::File
    }

    /// Whether the value is kept from the command.
    pub fn is_withheld(&self) -> bool {
        self.kind == Kind::Withheld
    }

    /// Whether `bytes` contain the value literally. White space around the value does not count.
    pub(crate) fn appears_in(&self, bytes: &[u8]) -> bool {
        let value = self.expose().map(<[u8]>::trim_ascii).filter(|value| !value.is_empty());
        value.is_some_and(|value| bytes.windows(value.len()).any(|window| window == value))
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Secret").field("name", &self.name).finish_non_exhaustive()
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a secret, with its `name` and `kind`")]
struct SerializedSecret {
    name: String,
    kind: Kind,
}

impl Serialize for Secret {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // Passing `NAME=value` as the name is an easy mistake, and must not write the value.
        let is_name = self.name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        // So is passing a token to `from_env`. That leaves a secret with no value and a random name.
        let is_random =
            |word: &str| word.len() >= 16 && word.contains(|it: char| it.is_ascii_digit());
        let is_a_token = self.value.is_none() && self.name.split('_').any(is_random);
        if !is_name || is_a_token || self.appears_in(self.name.as_bytes()) {
            return Err(ser::Error::custom(
                "a secret's name may contain its value, so it is not written; name it with only \
                 letters, digits and _, and keep the value out of the name",
            ));
        }
        SerializedSecret { name: self.name.clone(), kind: self.kind }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let SerializedSecret { name, kind } = SerializedSecret::deserialize(deserializer)?;
        Ok(Self { name, value: None, kind })
    }
}
