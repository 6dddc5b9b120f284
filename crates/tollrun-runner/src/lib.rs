//! The pipeline from a request to exactly one completion.
//!
//! A [`Runner`] is built from a gate, a spawner, a spool store and a ledger, and knows nothing else
//! about them. [`Runner::run`] takes a request to its completion. [`Runner::start`] gives a [`Run`] to
//! cancel or wait for, with [`LiveOutput`] if asked. [`Runner::status`] and its neighbours
//! reach any run in the ledger by its id, whoever started it.
//!
//! The runs of a [`Session`] follow on from each other, as in one terminal.
//!
//! One runner can serve many projects: [`StartOptions`] gives a call its own workspace, policy and
//! context.
//!
//! Running has no error type. A refusal, a timeout, and a plug-in that fails, panics or hangs all
//! end in a completion that says so.
//!
//! ```
//! use tollrun_policy::{Policy, Tier};
//! use tollrun_request::Request;
//! use tollrun_runner::Runner;
//! use tollrun_spawn::ProcessGroupSpawner;
//! use tollrun_spool::MemoryStore;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() {
//! let (store, ledger) = (MemoryStore::new(), tollrun_ledger::MemoryLedger::new());
//! let runner = Runner::builder(tollrun_gate::AllowAll, ProcessGroupSpawner::new(), store, ledger)
//!     .policy(Policy::default().with_tier(Tier::None))
//!     .build();
//!
//! let completion = runner.run(Request::shell("echo hello")).await;
//! assert_eq!(completion.tail(), "hello\n");
//! # }
//! ```

#![forbid(unsafe_code)]

// To follow a run, read `pipeline::run`. Each module uses only those above it in this list.
//
// plugins    calls into the parts that a user supplies
// config     holds what all runs of one runner share
// history    reads runs back from the ledger and the store
// retention  removes old runs
// execution  follows a command, from its spawn until all of its output is stored
// session    holds what the runs of one session share
// pipeline   takes one run from its request to its completion
// runner     has the public methods, which start pipelines and look runs up
mod config;
mod execution;
mod history;
mod pipeline;
mod plugins;
mod retention;
mod runner;
mod session;

pub use execution::LiveOutput;
#[doc(hidden)]
pub use execution::control::Order;
pub use history::{Listing, LookupError, StoredOutput};
#[doc(hidden)]
pub use pipeline::{OutputRelay, Relay};
pub use plugins::{CallInfo, PluginError};
pub use retention::{Freed, Retention};
pub use runner::{Canceller, Condition, Run, Runner, RunnerBuilder, Session, StartOptions, Waited};
#[doc(hidden)]
pub use tollrun_artifact::Expectation;
pub use tollrun_artifact::{Artifact, ArtifactError};
pub use tollrun_changes::{ChangeSet, UndoOptions};
pub use tollrun_completion::{
    Completion, Details, Outcome, Reason, RunId, Running, SessionName, Signal, Status, Stream,
};
pub use tollrun_gate::{Approver, Gate, Proposal, Question, Workspace};
pub use tollrun_input::{Connection, Input, Screen};
pub use tollrun_ledger::{Depth, Ledger};
pub use tollrun_policy::Policy;
pub use tollrun_request::Request;
pub use tollrun_spawn::{Chunk, Spawner};
pub use tollrun_spool::SpoolStore;
