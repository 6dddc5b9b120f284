//! Parsers for the file's values, which accept them as people write them.

use std::ffi::OsString;
use std::fmt::{self, Display};
use std::marker::PhantomData;
use std::num::NonZeroU32;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::str::FromStr;

use bytesize::ByteSize;
use serde::{Deserialize, Deserializer, de};

use crate::policy::MAX_PROTECT_DEPTH;

/// How a limit of zero is written. A plain `0` is refused, since people use it to mean "no limit".
pub(super) const ZERO: &str = "zero";

fn is_zero(text: &str) -> bool {
    text.trim().eq_ignore_ascii_case(ZERO)
}

/// A number above zero, or [`ZERO`].
pub(super) struct Count(pub(super) u32);

impl FromStr for Count {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if is_zero(text) {
            return Ok(Self(0));
        }
        text.parse().map(|Positive::<NonZeroU32>(count)| Self(count.get()))
    }
}

/// A number of directory levels.
pub(super) struct Depth(pub(super) u32);

impl FromStr for Depth {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let levels = text.trim().parse().ok().filter(|levels| *levels <= MAX_PROTECT_DEPTH);
        levels.map(Self).ok_or_else(|| {
            format!("{text:?} is not a depth; write a whole number from 0 to {MAX_PROTECT_DEPTH}")
        })
    }
}

/// A number of bytes, such as `500MB`, or [`ZERO`].
pub(super) struct Size(pub(super) u64);

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().parse() {
            _ if is_zero(text) => Ok(Self(0)),
            Ok(ByteSize(bytes)) if bytes > 0 => Ok(Self(bytes)),
            _ => {
                Err(format!("{text:?} is not a size; write one above zero, such as 500MB or 2GiB"))
            }
        }
    }
}

/// A number of bytes, or `none` for 0.
pub(super) struct SizeOrNone(pub(super) u64);

impl FromStr for SizeOrNone {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim().eq_ignore_ascii_case("none") {
            return Ok(Self(0));
        }
        text.parse().map(|Size(bytes)| Self(bytes)).map_err(|error| format!("{error}, or none"))
    }
}

/// An entry of `changes.skip`.
pub(super) struct SkippedTree(pub(super) String);

impl FromStr for SkippedTree {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let plain = text.strip_prefix("*/").unwrap_or(text);
        if plain.is_empty()
            || plain.contains('*')
            || plain.starts_with('~')
            || plain.split('/').any(|it| it == "..")
        {
            return Err(format!(
                "{text:?} names no tree; write a directory's name, its path in the workspace, or */NAME"
            ));
        }
        Ok(Self(text.to_owned()))
    }
}

/// A variable's name, or a prefix followed by `*`.
pub(super) struct VariablePattern(pub(super) String);

impl FromStr for VariablePattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = text.trim();
        if name.is_empty() || name.strip_suffix('*').unwrap_or(name).contains(['=', '*', '$', ' '])
        {
            return Err(format!("{text:?} is not a variable's name; write NAME, or PREFIX_*"));
        }
        Ok(Self(name.to_owned()))
    }
}

/// A value that is written as text, or as a bare number: people write both `90` and `"90"`.
pub(super) struct Parsed<T>(pub(super) T);

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for Parsed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ParsedVisitor(PhantomData))
    }
}

struct ParsedVisitor<T>(PhantomData<T>);

impl<T: FromStr<Err: Display>> de::Visitor<'_> for ParsedVisitor<T> {
    type Value = Parsed<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text in quotes")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Parsed<T>, E> {
        text.parse().map(Parsed).map_err(E::custom)
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Parsed<T>, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Parsed<T>, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Parsed<T>, E> {
        self.visit_str(&number.to_string())
    }
}

/// A count or a port.
pub(super) struct Positive<T>(pub(super) T);

impl<T: FromStr> FromStr for Positive<T> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let remedy = "write a whole number above zero, and for a port, below 65536";
        text.trim().parse().map(Self).map_err(|_| format!("{text:?} does not fit; {remedy}"))
    }
}

/// A value that is written as text, or as `{ bytes = [47, 255] }` if text cannot express it.
pub(super) struct TextOrBytes<T>(pub(super) T);

pub(super) trait FromBytes: FromStr<Err: Display> {
    fn from_bytes(bytes: Vec<u8>) -> Option<Self>;
}

impl FromBytes for PathBuf {
    fn from_bytes(bytes: Vec<u8>) -> Option<Self> {
        Some(OsString::from_vec(bytes).into())
    }
}

impl FromBytes for VariablePattern {
    fn from_bytes(bytes: Vec<u8>) -> Option<Self> {
        String::from_utf8(bytes).ok().map(Self)
    }
}

impl<'de, T: FromBytes> Deserialize<'de> for TextOrBytes<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TextOrBytesVisitor(PhantomData))
    }
}

struct TextOrBytesVisitor<T>(PhantomData<T>);

impl<'de, T: FromBytes> de::Visitor<'de> for TextOrBytesVisitor<T> {
    type Value = TextOrBytes<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text in quotes")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<TextOrBytes<T>, E> {
        text.parse().map(TextOrBytes).map_err(E::custom)
    }

    fn visit_map<Map: de::MapAccess<'de>>(self, map: Map) -> Result<TextOrBytes<T>, Map::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Table {
            bytes: Vec<u8>,
        }
        let Table { bytes } = Table::deserialize(de::value::MapAccessDeserializer::new(map))?;
        T::from_bytes(bytes)
            .map(TextOrBytes)
            .ok_or_else(|| de::Error::custom("a name must be UTF-8"))
    }
}
