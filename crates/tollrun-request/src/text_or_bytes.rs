//! The serialized form of bytes that are usually, but not always, UTF-8.

use std::ffi::{OsStr, OsString};
use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// Serializes as a string if it is UTF-8, and otherwise as `{"bytes": [255, 0]}`. The policy file
/// writes paths in the same way.
pub(crate) struct TextOrBytes(pub(crate) Vec<u8>);

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct ByteList<List> {
    bytes: List,
}

impl TextOrBytes {
    pub(crate) fn from_os_str(text: &OsStr) -> Self {
        Self(text.as_encoded_bytes().to_vec())
    }

    #[cfg(unix)]
    pub(crate) fn into_os_string(self) -> OsString {
        std::os::unix::ffi::OsStringExt::from_vec(self.0)
    }

    /// Outside Unix, an argument or a variable cannot hold arbitrary bytes.
    #[cfg(not(unix))]
    pub(crate) fn into_os_string(self) -> OsString {
        String::from_utf8_lossy(&self.0).into_owned().into()
    }
}

impl Serialize for TextOrBytes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(bytes) = self;
        match str::from_utf8(bytes) {
            Ok(text) => serializer.serialize_str(text),
            Err(_) => ByteList { bytes }.serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for TextOrBytes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TextOrBytesVisitor)
    }
}

struct TextOrBytesVisitor;

impl<'de> de::Visitor<'de> for TextOrBytesVisitor {
    type Value = TextOrBytes;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(r#"a string, or {"bytes": [...]}"#)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<TextOrBytes, E> {
        Ok(TextOrBytes(text.into()))
    }

    fn visit_map<Map: de::MapAccess<'de>>(self, map: Map) -> Result<TextOrBytes, Map::Error> {
        let ByteList { bytes } = ByteList::deserialize(de::value::MapAccessDeserializer::new(map))?;
        Ok(TextOrBytes(bytes))
    }
}
