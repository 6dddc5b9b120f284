//! Values as people write them.

use std::ffi::OsString;
use std::fmt::{self, Display};
use std::marker::PhantomData;
use std::num::NonZeroU32;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use bytesize::ByteSize;
use serde::{Deserialize, Deserializer, de};
use tollrun_request::{InvalidTimeout, Timeout};

use crate::policy::MAX_PROTECT_DEPTH;

/// People type `0` to mean "no limit", so that is refused, and a limit of zero is spelled out.
pub(super) const ZERO: &str = "zero";

fn is_zero(text: &str) -> bool {
    text.trim().eq_ignore_ascii_case(ZERO)
}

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

pub(super) struct TimeLimit(pub(super) Timeout);

impl FromStr for TimeLimit {
    type Err = InvalidTimeout;

    fn from_str(text: &str) -> Result<Self, InvalidTimeout> {
        if is_zero(text) {
            return Ok(Self(Duration::ZERO.into()));
        }
        // Seconds with nine decimals are read exactly, where a float would round a large number.
        let exact = text.split_once('.').and_then(|(seconds, decimals)| {
            let is_nanos = decimals.len() == 9 && decimals.bytes().all(|it| it.is_ascii_digit());
            let nanos = decimals.parse().ok().filter(|_| is_nanos)?;
            Some(Duration::new(seconds.parse().ok()?, nanos)).filter(|it| !it.is_zero())
        });
        exact.map_or_else(|| text.parse(), |duration| Ok(duration.into())).map(Self)
    }
}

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

/// A value that is written as text or, where text cannot say it, as `{ bytes = [47, 255] }`.
pub(super) struct Spelled<T>(pub(super) T);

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

impl<'de, T: FromBytes> Deserialize<'de> for Spelled<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(SpelledVisitor(PhantomData))
    }
}

struct SpelledVisitor<T>(PhantomData<T>);

impl<'de, T: FromBytes> de::Visitor<'de> for SpelledVisitor<T> {
    type Value = Spelled<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text in quotes")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Spelled<T>, E> {
        text.parse().map(Spelled).map_err(E::custom)
    }

    fn visit_map<Map: de::MapAccess<'de>>(self, map: Map) -> Result<Spelled<T>, Map::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Table {
            bytes: Vec<u8>,
        }
        let Table { bytes } = Table::deserialize(de::value::MapAccessDeserializer::new(map))?;
        T::from_bytes(bytes).map(Spelled).ok_or_else(|| de::Error::custom("a name must be UTF-8"))
    }
}
