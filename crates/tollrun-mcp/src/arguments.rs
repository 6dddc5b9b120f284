//! Reads a call's arguments leniently, as models write them: a number may be in quotes, and null or
//! an empty string means that the argument is absent.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::Value;
use tollrun::RunId;

use crate::catalog::{Kind, Parameter, Tool};
use crate::reply::{CallError, clip};

const SHOWN_CHARACTERS: usize = 60;

/// The arguments of one call, checked against its tool's parameters.
pub(crate) struct Arguments {
    by_name: BTreeMap<&'static str, Argument>,
}

enum Argument {
    Text(String),
    Flag(bool),
    Count(u64),
    Seconds(Duration),
    Words(Vec<String>),
}

impl Arguments {
    pub(crate) fn read(tool: &Tool, given: &Value) -> Result<Self, CallError> {
        if !given.is_object() && !given.is_null() {
            return Err("the arguments must be a JSON object".into());
        }
        let mut arguments = BTreeMap::new();
        for (name, value) in given.as_object().into_iter().flatten() {
            if value.is_null() || value == "" {
                continue;
            }
            let Some(&Parameter { name, kind, .. }) =
                tool.parameters.iter().find(|it| it.name == name)
            else {
                let known: Vec<&str> = tool.parameters.iter().map(|it| it.name).collect();
                let name = clip(name, SHOWN_CHARACTERS);
                return Err(format!(
                    "there is no argument `{name}`; there are {}",
                    known.join(", ")
                )
                .into());
            };
            let wrong = || {
                let value = clip(&value.to_string(), SHOWN_CHARACTERS);
                format!("`{name}` must be {}, not {value}", kind.wording())
            };
            arguments.insert(name, kind.read(value).ok_or_else(wrong)?);
        }
        match tool.parameters[..tool.required].iter().find(|it| !arguments.contains_key(it.name)) {
            Some(missing) => {
                Err(format!("the argument `{}` is missing or empty", missing.name).into())
            }
            None => Ok(Self { by_name: arguments }),
        }
    }

    pub(crate) fn text(&self, name: &str) -> Option<&str> {
        let Argument::Text(text) = self.by_name.get(name)? else { return None };
        Some(text)
    }

    pub(crate) fn flag(&self, name: &str) -> bool {
        matches!(self.by_name.get(name), Some(Argument::Flag(true)))
    }

    pub(crate) fn count(&self, name: &str) -> Option<u64> {
        let Argument::Count(count) = self.by_name.get(name)? else { return None };
        Some(*count)
    }

    pub(crate) fn seconds(&self, name: &str) -> Option<Duration> {
        let Argument::Seconds(seconds) = self.by_name.get(name)? else { return None };
        Some(*seconds)
    }

    pub(crate) fn words(&self, name: &str) -> &[String] {
        let Some(Argument::Words(words)) = self.by_name.get(name) else { return &[] };
        words
    }

    pub(crate) fn id(&self) -> Result<RunId, CallError> {
        RunId::new(self.text("id").unwrap_or_default())
            .map_err(|error| format!("`id`: {error}").into())
    }
}

impl Kind {
    fn read(self, value: &Value) -> Option<Argument> {
        let text = match value {
            Value::String(text) => text.clone(),
            Value::Number(_) | Value::Bool(_) => value.to_string(),
            Value::Array(words)
                if matches!(self, Self::Words) && words.iter().all(Value::is_string) =>
            {
                let words = words.iter().filter_map(Value::as_str).map(str::to_owned);
                return Some(Argument::Words(words.collect()));
            }
            _ => return None,
        };
        let word = text.trim();
        Some(match self {
            Self::Text => Argument::Text(text),
            // A model may write a list as JSON in a string, or as one word.
            Self::Words => {
                Argument::Words(serde_json::from_str(word).unwrap_or_else(|_| vec![text]))
            }
            Self::Flag => Argument::Flag(word.to_lowercase().parse().ok()?),
            Self::Count(least) => {
                Argument::Count(word.trim_end_matches(".0").parse().ok().filter(|&it| it >= least)?)
            }
            Self::Seconds => {
                Argument::Seconds(Duration::try_from_secs_f64(word.parse().ok()?).ok()?)
            }
        })
    }

    fn wording(self) -> String {
        match self {
            Self::Text => "a string".to_owned(),
            Self::Words => "a list of strings".to_owned(),
            Self::Flag => "true or false".to_owned(),
            Self::Count(least) => format!("a whole number from {least} on"),
            Self::Seconds => "a number of seconds".to_owned(),
        }
    }
}
