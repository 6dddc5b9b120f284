//! The status of a run that may still be running, and the JSON record of a running one.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

use crate::completion::round_time;
use crate::optional_key::present;
use crate::record::{VERSION, format_time, known_version, parse_time};
use crate::{
    Checkout, Completion, Details, InvalidCompletion, RecordedCommand, RunId, Sandbox, SessionName,
    TerminalSize,
};

/// Where a run stands. It serializes as the record that it holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Status {
    /// It has yet to settle.
    Running(Running),
    /// It has its completion.
    Settled(Completion),
}

/// What is known of a run before it settles. Its JSON record has the `outcome` `running`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "RunningRecord", try_from = "RunningRecord")]
pub struct Running {
    details: Details,
    is_waiting_for_input: bool,
}

impl Status {
    /// What is known of the run so far.
    pub fn details(&self) -> &Details {
        match self {
            Self::Running(running) => running.details(),
            Self::Settled(completion) => completion.details(),
        }
    }
}

impl Running {
    /// Takes those details that are known at a run's start.
    pub fn new(details: &Details) -> Self {
        let details = Details {
            attempt: details.attempt,
            cwd: details.cwd.clone(),
            started_at: round_time(details.started_at),
            artifact_ref: details.artifact_ref.clone(),
            sandbox: details.sandbox,
            unenforced: details.unenforced.clone(),
            checkout: details.checkout.clone(),
            replayed: details.replayed,
            session: details.session.clone(),
            background_of: details.background_of.clone(),
            terminal: details.terminal,
            open_stdin: details.open_stdin,
            last_input_at_byte: details.last_input_at_byte,
            ..Details::new(details.id.clone(), details.command.clone())
        };
        Self { details, is_waiting_for_input: false }
    }

    /// Says whether the command is blocked on its input.
    #[must_use]
    pub fn with_waiting_for_input(self, is_waiting_for_input: bool) -> Self {
        Self { is_waiting_for_input, ..self }
    }

    /// Whether the command was blocked on its input, with nothing queued there, when this was made.
    pub fn is_waiting_for_input(&self) -> bool {
        self.is_waiting_for_input
    }

    /// The details. Until there is an `artifact_ref`, the command has certainly not started.
    pub fn details(&self) -> &Details {
        &self.details
    }
}

/// The keys of a completion's record that are already known when the run starts.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct RunningRecord {
    #[serde(deserialize_with = "known_version")]
    version: u32,
    id: RunId,
    attempt: NonZeroU32,
    outcome: RunningOutcome,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    artifact_ref: Option<String>,
    sandbox: Sandbox,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    unenforced: Vec<String>,
    command: RecordedCommand,
    cwd: String,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    commit: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    dirty: Option<bool>,
    started_at: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    replayed: bool,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    session: Option<SessionName>,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    background_of: Option<RunId>,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    terminal: Option<TerminalSize>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    open_stdin: bool,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    last_input_at_byte: Option<u64>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    waiting_for_input: bool,
}

/// The only `outcome` that a running record may have. It is how [`Status`] tells the two records
/// apart.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum RunningOutcome {
    Running,
}

impl From<Running> for RunningRecord {
    fn from(Running { details, is_waiting_for_input }: Running) -> Self {
        let Details { id, attempt, artifact_ref, sandbox, unenforced, command, cwd, .. } = details;
        let (version, outcome, started_at) =
            (VERSION, RunningOutcome::Running, format_time(details.started_at));
        let (commit, dirty) = details.checkout.map(|at| (at.commit, at.dirty)).unzip();
        Self {
            version,
            id,
            attempt,
            outcome,
            artifact_ref,
            sandbox,
            unenforced,
            command,
            cwd,
            commit,
            dirty,
            started_at,
            replayed: details.replayed,
            session: details.session,
            background_of: details.background_of,
            terminal: details.terminal,
            open_stdin: details.open_stdin,
            last_input_at_byte: details.last_input_at_byte,
            waiting_for_input: is_waiting_for_input,
        }
    }
}

impl TryFrom<RunningRecord> for Running {
    type Error = InvalidCompletion;

    fn try_from(record: RunningRecord) -> Result<Self, InvalidCompletion> {
        let RunningRecord { id, attempt, artifact_ref, sandbox, unenforced, command, cwd, .. } =
            record;
        let started_at = parse_time(&record.started_at)?;
        let known = Details::new(id, command);
        Ok(Self::new(&Details {
            attempt,
            cwd,
            started_at,
            artifact_ref,
            sandbox,
            unenforced,
            checkout: record.commit.map(|it| Checkout::new(it, record.dirty.unwrap_or(false))),
            replayed: record.replayed,
            session: record.session,
            background_of: record.background_of,
            terminal: record.terminal,
            open_stdin: record.open_stdin,
            last_input_at_byte: record.last_input_at_byte,
            ..known
        })
        .with_waiting_for_input(record.waiting_for_input))
    }
}
