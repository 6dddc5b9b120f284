//! Starts a command, stops its whole tree, and reports its real wait status.
//!
//! ```
//! use tollrun_spawn::{Exit, Request, run_unconfined};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> std::io::Result<()> {
//! let finished = run_unconfined(Request::shell("sleep 60 & echo hello; exit 3")).await?;
//! assert_eq!(finished.exit, Exit::Code(3));
//! assert_eq!(finished.stdout, b"hello\n");
//! # Ok(())
//! # }
//! ```
//!
//! That returns at once. The `sleep` holds the pipe open, but it is killed and not waited for.
//!
//! # The main types
//!
//! A [`Spawner`] turns a [`Launch`] into a [`Child`]. The child gives the [`Output`] as it comes, a
//! [`Stopper`], and the [`Exit`]. It also keeps the timing that all spawners share: SIGTERM, a grace
//! period, SIGKILL, and a moment for leftovers to flush. [`run`] does all of that for you, with any
//! spawner. [`ProcessGroupSpawner`] is the spawner that confines nothing.
//!
//! Commands that are to share a `/tmp` and a loopback start in one [`Environment`], which a spawner
//! [prepares](Spawner::prepare) once. In the environment of a session, a child can
//! [hand over](Child::hand_over) what outlives its first process. A launch can also
//! [start from](Launch::with_shell_state) the state in which an earlier shell ended.
//!
//! # Writing a spawner
//!
//! Implement [`Spawner`], and [`ProcessTree`] for what it starts. A spawner that only adds to
//! another can wrap that one, and pass its child on.

mod child;
mod commons;
mod credentials;
mod environment;
mod error;
mod group;
mod host_approver;
mod launch;
mod lost_run;
mod run;
mod shell_file;
mod signal;
mod spawner;
mod streams;
mod tree;
#[doc(hidden)]
pub mod unix;
mod variables;

pub use async_trait::async_trait;
pub use bytes::Bytes;
pub use child::{Child, Stopper};
#[expect(deprecated, reason = "it stays available")]
pub use commons::Commons;
pub use environment::{Environment, EnvironmentOptions};
pub use error::SpawnError;
pub use group::ProcessGroupSpawner;
pub use host_approver::HostApprover;
pub use launch::Launch;
pub use lost_run::LostRun;
pub use run::{Finished, run, run_unconfined};
pub use signal::{UnknownSignal, parse_signal, signal_from_number, signal_number};
pub use spawner::{Spawner, TrimOptions, Trimmed};
pub use streams::{Chunk, Input, OpenInput, Output};
pub use tollrun_changes::Recorder;
pub use tollrun_completion::{Denial, Exit, Reason, Sandbox, Signal, Stream, TerminalSize, Usage};
pub use tollrun_policy::Policy;
pub use tollrun_request::{Request, Secret};
pub use tollrun_shell::{NotKept, ShellState};
pub use tree::{ProcessTree, Report};
pub use variables::{built_in_variables, inherited_variables};
