//! What a command did, as a record that cannot contradict itself.
//!
//! A [`Completion`] is an [`Outcome`] plus the [`Details`] gathered during the run. The outcome is
//! the only truth about how the run ended: `exitCode`, `failed`, `timedOut`, `killedBy` and
//! `denied` are all derived from it. A completion serializes as the versioned JSON record, and
//! converts to the smaller [`CommandOutput`] view. A record that breaks a rule does not
//! deserialize. Until a run has settled, its [`Status`] is [`Running`].
//!
//! ```
//! use tollrun_completion::{Completion, Details, Outcome, RecordedCommand, RunId};
//!
//! let command = RecordedCommand::Shell("cargo test".to_owned());
//! let mut details = Details::new(RunId::new("build-7")?, command);
//! details.artifact_ref = Some("output-7".to_owned());
//!
//! let completion = Completion::new(Outcome::Exited { code: 101 }, details)?;
//! assert!(completion.failed());
//! assert_eq!(serde_json::to_value(&completion)?["exitCode"], 101);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod changes;
mod command_output;
mod completion;
mod details;
mod id;
mod optional_key;
mod outcome;
mod reason;
mod record;
mod sandbox;
#[cfg(test)]
mod schema_tests;
mod session_name;
mod signal;
mod status;
mod terminal_size;
mod visible;

pub use changes::Changes;
pub use command_output::{CommandOutput, NeverSpawned};
pub use completion::{Completion, InvalidCompletion};
pub use details::{Checkout, Details, Limiter, RecordedCommand, Stream, Usage};
pub use id::{InvalidRunId, RunId};
pub use outcome::{Exit, Outcome, Progress, Stopped};
pub use reason::Reason;
pub use sandbox::{Denial, Operation, Sandbox};
pub use session_name::{InvalidSessionName, SessionName};
pub use signal::{InvalidSignal, Signal};
pub use status::{Running, Status};
pub use terminal_size::{InvalidTerminalSize, TerminalSize};
#[expect(deprecated, reason = "the earlier name stays available")]
pub use visible::steers;
pub use visible::{is_unsafe_to_display, visible};
