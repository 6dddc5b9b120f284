//! The facts about a run other than its outcome.
//!
//! A new field of the completion starts in [`Details`]. It gets its JSON key in `record.rs`, and
//! also in `status.rs` if it is known before the run settles. Make the key optional, so that stored
//! records still read. If only a spawned command can have it, say so in `broken_rule`. Then renew the
//! schema by running this crate's tests with `TOLLRUN_BLESS=1`.
//!
//! The runner's `pipeline/facts.rs` says how it gets its value. `tollrun show`, the narration and the
//! MCP tools each choose which fields they show.

use std::num::NonZeroU32;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::optional_key::present;
use crate::{Changes, Denial, RunId, Sandbox, SessionName, TerminalSize};

/// Everything in a [`Completion`](crate::Completion) but its outcome, open to be filled in.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Details {
    /// The run's id.
    pub id: RunId,
    /// Which attempt at this id it was, from 1.
    pub attempt: NonZeroU32,
    /// What was asked for.
    pub command: RecordedCommand,
    /// The working directory, relative to the workspace; as written, if it was refused.
    pub cwd: String,
    /// When the request was taken. A completion keeps whole milliseconds.
    pub started_at: SystemTime,
    /// The time from `started_at` until the run settled. A completion keeps whole milliseconds.
    pub duration: Duration,
    /// Where the spool store keeps the output. Present once the run reached the spawner.
    pub artifact_ref: Option<String>,
    /// The end of the output, as plain text.
    pub tail: String,
    /// How many bytes the command wrote, up to the output limit.
    pub output_bytes: u64,
    /// How many lines those bytes make. A last line without a line feed counts.
    pub output_lines: u64,
    /// A checksum that reveals damage to the stored output. Present if all output was stored.
    pub output_checksum: Option<String>,
    /// The confinement that was in force.
    pub sandbox: Sandbox,
    /// The built-in protections that this confinement could not give.
    pub unenforced: Vec<String>,
    /// What the sandbox refused.
    pub denials: Vec<Denial>,
    /// The names of the policy's credentials that went out in a request.
    pub credentials_used: Vec<String>,
    /// What it did to files. This is `None` if it changed nothing, and in a record from before changes were tracked.
    pub changes: Option<Changes>,
    /// Notes for a person. A completion adds a line for each denial and for an error's reason.
    pub diagnostics: Vec<String>,
    /// What the command consumed.
    pub usage: Option<Usage>,
    /// The commit that the command ran at, if not in the work tree.
    pub checkout: Option<Checkout>,
    /// Whether this call attached to an earlier run instead of starting one.
    pub replayed: bool,
    /// The session that the run was in.
    pub session: Option<SessionName>,
    /// The *job* that has taken over what this run left running in its session. A job is a run of its
    /// own.
    pub background: Option<RunId>,
    /// If this run is a job, the run that left it.
    pub background_of: Option<RunId>,
    /// The size of the command's terminal, if it was given one.
    pub terminal: Option<TerminalSize>,
    /// Whether its standard input was to stay open for more.
    pub open_stdin: bool,
    /// How many bytes of output there were when it was last sent input, if it was.
    pub last_input_at_byte: Option<u64>,
}

impl Details {
    /// Whether the run can be sent input while it runs.
    pub fn takes_input(&self) -> bool {
        self.terminal.is_some() || self.open_stdin
    }

    /// A first attempt that starts now, and of which nothing else is known yet.
    pub fn new(id: RunId, command: RecordedCommand) -> Self {
        Self {
            id,
            attempt: NonZeroU32::MIN,
            command,
            cwd: String::new(),
            started_at: SystemTime::now(),
            duration: Duration::ZERO,
            artifact_ref: None,
            tail: String::new(),
            output_bytes: 0,
            output_lines: 0,
            output_checksum: None,
            sandbox: Sandbox::None,
            unenforced: Vec::new(),
            denials: Vec::new(),
            credentials_used: Vec::new(),
            changes: None,
            diagnostics: Vec::new(),
            usage: None,
            checkout: None,
            replayed: false,
            session: None,
            background: None,
            background_of: None,
            terminal: None,
            open_stdin: false,
            last_input_at_byte: None,
        }
    }
}

/// A command as text for the record. Bytes that are not UTF-8 appear as U+FFFD.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum RecordedCommand {
    /// Text for a shell.
    Shell(String),
    /// A program and its arguments.
    Argv(Vec<String>),
}

/// One of a command's two output streams.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Stream {
    /// Standard output. Unless the run is split, standard error arrives here too.
    Stdout,
    /// Standard error of a split run.
    Stderr,
}

/// What a command's first process, and the children that it waited for, consumed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Usage {
    /// User and system time together.
    pub cpu_ms: u64,
    /// The peak resident memory of the largest process, if it can be told.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    pub max_rss_bytes: Option<u64>,
    /// What held it to the policy's limits on memory and processes, if that has any.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    pub limited_by: Option<Limiter>,
}

/// What holds a run to its limits on memory and processes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Limiter {
    /// The kernel does, through a cgroup v2.
    Cgroup,
    /// tollrun looks many times a second, so a burst can overshoot.
    Sampling,
}

impl Usage {
    /// Takes the figures of a finished process.
    pub fn new(cpu: Duration, max_rss_bytes: Option<u64>) -> Self {
        Self { cpu_ms: whole_milliseconds(cpu), max_rss_bytes, limited_by: None }
    }
}

/// The commit that a command ran at.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Checkout {
    /// The commit's full hash.
    pub commit: String,
    /// Whether the work tree held changes that the command did not see.
    pub dirty: bool,
}

impl Checkout {
    /// Pairs a commit with the state of the work tree beside it.
    pub fn new(commit: impl Into<String>, dirty: bool) -> Self {
        Self { commit: commit.into(), dirty }
    }
}

pub(crate) fn whole_milliseconds(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}
