//! Reads a call's arguments one by one, so that an error can name the one that is wrong.

use std::fmt::Display;
use std::str::FromStr;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::error::{Error, Result};

/// The arguments that have not been read. A null counts as absent.
#[derive(Default, Deserialize)]
pub(crate) struct Params(Map<String, Value>);

impl Params {
    pub(crate) fn optional<T: DeserializeOwned>(&mut self, name: &str) -> Result<Option<T>> {
        let value = self.0.remove(name).unwrap_or_default();
        serde_json::from_value(value).map_err(|error| Error::argument(name, error))
    }

    pub(crate) fn required<T: DeserializeOwned>(&mut self, name: &str) -> Result<T> {
        self.optional(name)?.ok_or_else(|| Error::argument(name, "it is missing"))
    }

    pub(crate) fn or_default<T: DeserializeOwned + Default>(&mut self, name: &str) -> Result<T> {
        self.optional(name).map(Option::unwrap_or_default)
    }

    /// Reads text that stands for a value, such as a key's name.
    pub(crate) fn parsed<T: FromStr<Err: Display>>(&mut self, name: &str) -> Result<Option<T>> {
        self.optional::<String>(name)?.map(|text| parse(name, &text)).transpose()
    }

    /// Call this before acting on the arguments. One that is misspelled may be a restriction, so none is ignored.
    pub(crate) fn finish(self) -> Result<()> {
        match self.0.iter().find(|(_, value)| !value.is_null()) {
            Some((name, _)) => Err(Error::argument(name, "this call takes no such argument")),
            None => Ok(()),
        }
    }
}

pub(crate) fn parse<T: FromStr<Err: Display>>(name: &str, text: &str) -> Result<T> {
    text.parse().map_err(|error| Error::argument(name, error))
}

/// Gives the one argument of these that is present, if any is.
pub(crate) fn at_most_one<T, const COUNT: usize>(
    choices: [(&str, Option<T>); COUNT],
) -> Result<Option<T>> {
    let mut present = choices.into_iter().filter_map(|(name, value)| Some((name, value?)));
    match (present.next(), present.next()) {
        (Some((first, _)), Some((second, _))) => {
            Err(Error::argument(second, format!("it cannot be combined with `{first}`")))
        }
        (only, _) => Ok(only.map(|(_, value)| value)),
    }
}
