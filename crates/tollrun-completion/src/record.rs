//! The JSON record: a flat, redundant form of [`Completion`] for readers in any language.

use std::num::NonZeroU32;
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::changes::ChangesRecord;
use crate::details::whole_milliseconds;
use crate::optional_key::present;
use crate::{
    Checkout, Completion, Denial, Details, Exit, InvalidCompletion, Outcome, Progress, Reason,
    RecordedCommand, RunId, Sandbox, SessionName, Signal, Stopped, TerminalSize, Usage,
};

pub(crate) const VERSION: u32 = 1;

/// Unknown keys are passed over, so that a later release can add some without a new version.
#[derive(Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub(crate) struct Record {
    #[serde(deserialize_with = "known_version")]
    version: u32,
    id: RunId,
    attempt: NonZeroU32,
    #[cfg_attr(test, schemars(extend("enum" = crate::schema_tests::OUTCOMES)))]
    outcome: String,
    // Naming a deserializer makes the key required, though it may be null.
    #[serde(deserialize_with = "Option::deserialize")]
    exit_code: Option<u8>,
    failed: bool,
    timed_out: bool,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    killed_by: Option<Signal>,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    signal_sent: Option<Signal>,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    denied: Option<bool>,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    spawned: Option<bool>,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    reason: Option<Reason>,
    diagnostics: Vec<String>,
    denials: Vec<Denial>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    credentials_used: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    changes: Option<ChangesRecord>,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    artifact_ref: Option<String>,
    tail: String,
    output_bytes: u64,
    output_lines: u64,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    output_checksum: Option<String>,
    sandbox: Sandbox,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    unenforced: Vec<String>,
    command: RecordedCommand,
    cwd: String,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    commit: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    dirty: Option<bool>,
    #[cfg_attr(test, schemars(extend("format" = "date-time")))]
    started_at: String,
    duration_ms: u64,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    usage: Option<Usage>,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    replayed: Option<bool>,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    session: Option<SessionName>,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    background: Option<RunId>,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    background_of: Option<RunId>,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    #[cfg_attr(test, schemars(with = "Option<String>"))]
    terminal: Option<TerminalSize>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    open_stdin: bool,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    last_input_at_byte: Option<u64>,
}

impl Serialize for Completion {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Record::from(self.clone()).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Completion {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Record::deserialize(deserializer)?.try_into().map_err(de::Error::custom)
    }
}

impl From<Completion> for Record {
    fn from(completion: Completion) -> Self {
        let (outcome, details) = completion.into_parts();
        let (commit, dirty) = details.checkout.map(|at| (at.commit, at.dirty)).unzip();
        Self {
            version: VERSION,
            id: details.id,
            attempt: details.attempt,
            outcome: outcome.name().to_owned(),
            exit_code: outcome.exit_code(),
            failed: outcome.failed(),
            timed_out: matches!(outcome, Outcome::Timeout { .. }),
            killed_by: outcome.killed_by().cloned(),
            signal_sent: outcome.signal_sent().cloned(),
            denied: matches!(outcome, Outcome::Denied { .. }).then_some(true),
            spawned: (!outcome.spawned()).then_some(false),
            reason: outcome.reason().cloned(),
            diagnostics: details.diagnostics,
            denials: details.denials,
            credentials_used: details.credentials_used,
            changes: details.changes.map(Into::into),
            artifact_ref: details.artifact_ref,
            tail: details.tail,
            output_bytes: details.output_bytes,
            output_lines: details.output_lines,
            output_checksum: details.output_checksum,
            sandbox: details.sandbox,
            unenforced: details.unenforced,
            command: details.command,
            cwd: details.cwd,
            commit,
            dirty,
            started_at: format_time(details.started_at),
            duration_ms: whole_milliseconds(details.duration),
            usage: details.usage,
            replayed: details.replayed.then_some(true),
            session: details.session,
            background: details.background,
            background_of: details.background_of,
            terminal: details.terminal,
            open_stdin: details.open_stdin,
            last_input_at_byte: details.last_input_at_byte,
        }
    }
}

impl TryFrom<Record> for Completion {
    type Error = InvalidCompletion;

    fn try_from(record: Record) -> Result<Self, InvalidCompletion> {
        let outcome = record.outcome()?;
        if let Some(key) = record.key_that_contradicts(&outcome) {
            let name = outcome.name();
            return Err(InvalidCompletion(format!("`{key}` does not fit the outcome `{name}`")));
        }
        if record.dirty.is_some() && record.commit.is_none() {
            return Err(InvalidCompletion("`dirty` needs a `commit`".to_owned()));
        }
        let started_at = parse_time(&record.started_at)?;
        let dirty = record.dirty.unwrap_or(false);
        let details = Details {
            id: record.id,
            attempt: record.attempt,
            command: record.command,
            cwd: record.cwd,
            started_at,
            duration: Duration::from_millis(record.duration_ms),
            artifact_ref: record.artifact_ref,
            tail: record.tail,
            output_bytes: record.output_bytes,
            output_lines: record.output_lines,
            output_checksum: record.output_checksum,
            sandbox: record.sandbox,
            unenforced: record.unenforced,
            denials: record.denials,
            credentials_used: record.credentials_used,
            changes: record.changes.map(Into::into),
            diagnostics: record.diagnostics,
            usage: record.usage,
            checkout: record.commit.map(|commit| Checkout::new(commit, dirty)),
            replayed: record.replayed.unwrap_or(false),
            session: record.session,
            background: record.background,
            background_of: record.background_of,
            terminal: record.terminal,
            open_stdin: record.open_stdin,
            last_input_at_byte: record.last_input_at_byte,
        };
        Self::checked(outcome, details)
    }
}

impl Record {
    /// Rebuilds the outcome from its name and the keys that go with that name.
    fn outcome(&self) -> Result<Outcome, InvalidCompletion> {
        let name = self.outcome.as_str();
        let needs = |key: &str| InvalidCompletion(format!("the outcome `{name}` needs `{key}`"));
        let reason = || self.reason.clone().ok_or_else(|| needs("reason"));
        let exit = self.exit_code.map(Exit::Code).or(self.killed_by.clone().map(Exit::Signal));
        let stopped = Stopped::new(self.signal_sent.clone(), exit);
        let spawned = self.spawned.unwrap_or(true);
        let progress = match self.exit_code {
            _ if !spawned => Progress::NotSpawned,
            Some(code) => Progress::Exited(code),
            None => Progress::Spawned,
        };
        Ok(match name {
            "exited" => Outcome::Exited { code: self.exit_code.ok_or_else(|| needs("exitCode"))? },
            "killed" if self.reason.is_some() => Outcome::OverLimit { reason: reason()?, stopped },
            "killed" => {
                Outcome::Killed { signal: self.killed_by.clone().ok_or_else(|| needs("killedBy"))? }
            }
            "timeout" => Outcome::Timeout { stopped },
            "cancelled" => Outcome::Cancelled { stopped: spawned.then_some(stopped) },
            "denied" => Outcome::Denied { reason: reason()? },
            "error" => Outcome::Error { reason: reason()?, progress },
            "unknown" => Outcome::Unknown { reason: reason()? },
            _ => return Err(InvalidCompletion(format!("{name:?} is not an `outcome`"))),
        })
    }

    /// The record repeats the outcome in several keys. This finds the first one that disagrees.
    fn key_that_contradicts(&self, outcome: &Outcome) -> Option<&'static str> {
        let agreements = [
            ("exitCode", self.exit_code == outcome.exit_code()),
            ("failed", self.failed == outcome.failed()),
            ("timedOut", self.timed_out == matches!(outcome, Outcome::Timeout { .. })),
            ("killedBy", self.killed_by.as_ref() == outcome.killed_by()),
            ("signalSent", self.signal_sent.as_ref() == outcome.signal_sent()),
            ("denied", self.denied.unwrap_or(false) == matches!(outcome, Outcome::Denied { .. })),
            ("spawned", self.spawned.is_none_or(|spawned| spawned == outcome.spawned())),
            ("reason", self.reason.as_ref() == outcome.reason()),
        ];
        agreements.into_iter().find(|(_, agrees)| !agrees).map(|(key, _)| key)
    }
}

/// Deserializes `version`, and refuses any but the one that this release writes.
pub(crate) fn known_version<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u32, D::Error> {
    match u32::deserialize(deserializer)? {
        VERSION => Ok(VERSION),
        other => Err(de::Error::custom(format!(
            "this completion has version {other}, and this release reads version {VERSION}; \
             upgrade tollrun"
        ))),
    }
}

pub(crate) fn format_time(time: SystemTime) -> String {
    format!("{:.3}", Timestamp::try_from(time).unwrap_or(Timestamp::MAX))
}

pub(crate) fn parse_time(text: &str) -> Result<SystemTime, InvalidCompletion> {
    (text.parse::<Timestamp>().and_then(SystemTime::try_from))
        .map_err(|error| InvalidCompletion(format!("`startedAt`: {error}")))
}
