//! Runs commands as steps of a Temporal workflow.
//!
//! [`Commands`] has the activity, `run_shell_command`, which takes a [`Step`] and returns its
//! completion. Register it with a worker of your own, or let [`Commands::work`] be the worker.
//!
//! A step's run id comes from its workflow run and its activity id. So when Temporal retries the
//! activity, on any worker that shares the ledger, the retry attaches to the first run or replays it.
//! That holds after a pause, a reset or a timeout too, which end an attempt and leave its command running.
//!
//! ```
//! use tollrun_temporal::Step;
//!
//! let mut step = Step::shell("./deploy");
//! step.secrets.push("DEPLOY_KEY".to_owned());
//! assert_eq!(serde_json::to_string(&step)?, r#"{"command":"./deploy","secrets":["DEPLOY_KEY"]}"#);
//! # Ok::<(), serde_json::Error>(())
//! ```
//!
//! A step names its secrets, so their values stay out of the workflow's history. The worker has the values:
//!
//! ```no_run
//! use tollrun_temporal::{Commands, Runner, Secret, WorkError, WorkOptions};
//!
//! async fn serve(runner: Runner, key: String) -> Result<(), WorkError> {
//!     let commands = Commands::new(runner).with_secret(Secret::new("DEPLOY_KEY", key));
//!     commands.work(WorkOptions::new("deploys"), std::future::pending()).await
//! }
//! ```

#![forbid(unsafe_code)]

mod activity;
mod attempt;
mod step;
mod worker;

pub use activity::Commands;
pub use step::{Input, Step};
pub use temporalio_sdk;
pub use tollrun_completion::Completion;
pub use tollrun_request::Secret;
pub use tollrun_runner::Runner;
pub use worker::{WorkError, WorkOptions};
