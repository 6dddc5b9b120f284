//! The serialized form of a request and of its command. [`Request`] documents it.

use std::collections::HashSet;
use std::ops::Not;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use crate::text_or_bytes::TextOrBytes;
use crate::{Command, Request, RunId, Secret, TerminalSize, Timeout};

const VERSION: u32 = 1;

/// An unknown key is refused, because ignoring one, such as a misspelled `revision`, would run
/// something other than what was asked for.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "a request")]
struct SerializedRequest {
    #[serde(deserialize_with = "known_version")]
    version: u32,
    command: Command,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    id: Option<RunId>,
    #[serde(default, skip_serializing_if = "Not::not")]
    idempotent: bool,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    cwd: String,
    /// A list rather than a map, because a JSON key cannot hold a name that is not UTF-8.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    env: Vec<Variable>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    secrets: Vec<Secret>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    revision: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    stdin: Option<TextOrBytes>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    timeout: Option<Timeout>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    tail: Option<usize>,
    #[serde(default, skip_serializing_if = "Not::not")]
    split: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    terminal: Option<TerminalSize>,
    #[serde(default, skip_serializing_if = "Not::not")]
    open_stdin: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    bring: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a variable, with its `name` and `value`")]
struct Variable {
    name: TextOrBytes,
    value: TextOrBytes,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum SerializedCommand {
    Shell(String),
    Argv(Vec<TextOrBytes>),
}

impl Serialize for Request {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if let Some(key) = key_holding_a_secret(self) {
            return Err(ser::Error::custom(format!(
                "the request is not written, because `{key}` contains the value of one of its \
                 secrets; let the command read the secret's variable instead"
            )));
        }
        let variables = self.env().map(|(name, value)| Variable {
            name: TextOrBytes::from_os_str(name),
            value: TextOrBytes::from_os_str(value),
        });
        let form = SerializedRequest {
            version: VERSION,
            command: self.command().clone(),
            id: self.id().cloned(),
            idempotent: self.idempotent(),
            cwd: self.cwd().to_owned(),
            env: variables.collect(),
            secrets: self.secrets().cloned().collect(),
            revision: self.revision().map(str::to_owned),
            stdin: self.stdin().map(|input| TextOrBytes(input.to_vec())),
            timeout: self.timeout(),
            tail: Some(self.tail()).filter(|&tail| tail != Self::DEFAULT_TAIL),
            split: self.split(),
            terminal: self.terminal(),
            open_stdin: self.open_stdin(),
            bring: self.brought_directories().map(str::to_owned).collect(),
        };
        form.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Request {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let read = SerializedRequest::deserialize(deserializer)?;
        refuse_repeats(
            "env",
            read.env.iter().map(|Variable { name: TextOrBytes(name), .. }| &name[..]),
        )?;
        refuse_repeats("secrets", read.secrets.iter().map(|secret| secret.name().as_bytes()))?;

        let mut request = Self::new(read.command)
            .with_idempotent(read.idempotent)
            .with_cwd(read.cwd)
            .with_tail(read.tail.unwrap_or(Self::DEFAULT_TAIL))
            .with_split(read.split)
            .with_open_stdin(read.open_stdin);
        if let Some(size) = read.terminal {
            request = request.with_terminal(size);
        }
        for Variable { name, value } in read.env {
            request = request.with_env(name.into_os_string(), value.into_os_string());
        }
        for secret in read.secrets {
            request = request.with_secret(secret);
        }
        if let Some(id) = read.id {
            request = request.with_id(id);
        }
        if let Some(revision) = read.revision {
            request = request.with_revision(revision);
        }
        request = read.bring.into_iter().fold(request, Request::with_brought_directory);
        if let Some(TextOrBytes(input)) = read.stdin {
            request = request.with_stdin(input);
        }
        if let Some(timeout) = read.timeout {
            request = request.with_timeout(timeout);
        }
        Ok(request)
    }
}

/// Written as `{"shell": "make all"}` or `{"argv": ["make", "all"]}`.
impl Serialize for Command {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let form = match self {
            Self::Shell(text) => SerializedCommand::Shell(text.clone()),
            Self::Argv(words) => SerializedCommand::Argv(
                words.iter().map(|it| TextOrBytes::from_os_str(it)).collect(),
            ),
        };
        form.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Command {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(match SerializedCommand::deserialize(deserializer)? {
            SerializedCommand::Shell(text) => Self::Shell(text),
            SerializedCommand::Argv(words) => {
                Self::argv(words.into_iter().map(TextOrBytes::into_os_string))
            }
        })
    }
}

/// The first key whose text would give away the value of one of the request's secrets.
fn key_holding_a_secret(request: &Request) -> Option<&'static str> {
    let mut texts = vec![("cwd", request.cwd().as_bytes())];
    match request.command() {
        Command::Shell(text) => texts.push(("command", text.as_bytes())),
        Command::Argv(words) => {
            texts.extend(words.iter().map(|word| ("command", word.as_encoded_bytes())));
        }
    }
    for (name, value) in request.env() {
        texts.extend([("env", name.as_encoded_bytes()), ("env", value.as_encoded_bytes())]);
    }
    texts.extend(request.id().map(|id| ("id", id.as_str().as_bytes())));
    texts.extend(request.secrets().map(|secret| ("secrets", secret.name().as_bytes())));
    texts.extend(request.revision().map(|revision| ("revision", revision.as_bytes())));
    texts.extend(request.brought_directories().map(|directory| ("bring", directory.as_bytes())));
    texts.extend(request.stdin().map(|input| ("stdin", &input[..])));
    let has_secret = |text| request.secrets().any(|secret| secret.appears_in(text));
    texts.into_iter().find_map(|(key, text)| has_secret(text).then_some(key))
}

/// With a name given twice, a reader that takes the first entry would see another request than a
/// reader that takes the last.
fn refuse_repeats<'a, E: de::Error>(
    key: &str,
    mut names: impl Iterator<Item = &'a [u8]>,
) -> Result<(), E> {
    let mut seen = HashSet::new();
    if names.all(|name| seen.insert(name)) {
        return Ok(());
    }
    Err(E::custom(format!("`{key}` has the same name twice; keep one of the two")))
}

fn known_version<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u32, D::Error> {
    match u32::deserialize(deserializer)? {
        VERSION => Ok(VERSION),
        other => Err(de::Error::custom(format!(
            "this request has version {other}, and this release reads version {VERSION}; upgrade \
             tollrun"
        ))),
    }
}
