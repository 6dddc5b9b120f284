//! Runs commands for AI agents and workflow engines, and says truthfully what happened.
//!
//! A [`Runner`] takes a [`Request`] through a [`Gate`], spawns it under a [`Policy`], spools its
//! output to a store, and settles in exactly one [`Completion`]. Running has no error type: a
//! refusal, a timeout or a broken plug-in is an [`Outcome`] like any other.
//!
//! A run *settles* when it gets its completion. Each try under one id is an *attempt*, and an attempt is
//! *lost* if the process that ran it, its *host*, dies first.
//!
//! # A first run
//!
//! ```no_run
//! use tollrun::{CommandRules, Request};
//!
//! #[tokio::main]
//! async fn main() -> std::io::Result<()> {
//!     let runner = tollrun::builder(CommandRules)?.build();
//!     let completion = runner.run(Request::shell("git log -1")).await;
//!     println!("{}\n{}", completion.outcome(), completion.tail());
//!     Ok(())
//! }
//! ```
//!
//! [`CommandRules`] is the gate that applies the policy's rules. The default [`Policy`] has none, and
//! confines the command to the current directory, in the strongest [`sandbox`] that the host has.
//!
//! # Routing on the outcome
//!
//! ```
//! # use tollrun::{AllowAll, Outcome, Policy, Request, Tier};
//! # #[tokio::main]
//! # async fn main() -> std::io::Result<()> {
//! # let state = tempfile::tempdir()?;
//! # let policy = Policy::default().with_tier(Tier::None);
//! # let runner = tollrun::builder_in(&state, AllowAll).policy(policy).build();
//! let request = Request::argv(["sleep", "60"]).with_timeout(std::time::Duration::from_millis(50));
//! let next_step = match runner.run(request).await.outcome() {
//!     Outcome::Exited { code: 0 } => "ship",
//!     Outcome::Timeout { .. } => "retry",
//!     _ => "report",
//! };
//! assert_eq!(next_step, "retry");
//! # Ok(())
//! # }
//! ```
//!
//! # Live output, and cancelling
//!
//! ```
//! # use tollrun::{AllowAll, Policy, Request, StartOptions, Tier};
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let state = tempfile::tempdir()?;
//! # let policy = Policy::default().with_tier(Tier::None);
//! # let runner = tollrun::builder_in(&state, AllowAll).policy(policy).build();
//! let options = StartOptions::new().with_live_output(true);
//! let mut run = runner.start_with(Request::shell("echo ready; sleep 60"), options);
//! let mut output = run.take_output().ok_or("no live output")?;
//! while let Some(chunk) = output.next_chunk().await {
//!     if chunk.bytes.starts_with(b"ready") {
//!         run.cancel();
//!     }
//! }
//! assert_eq!(run.wait().await.outcome().name(), "cancelled");
//! # Ok(())
//! # }
//! ```
//!
//! # The whole output
//!
//! A completion holds only the tail. The rest is in the store, where an
//! [`Artifact`](artifact::Artifact) queries it and a [`Narrator`](artifact::Narrator) sums it up.
//!
//! ```
//! # use tollrun::{AllowAll, Policy, Request, Tier};
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let state = tempfile::tempdir()?;
//! # let policy = Policy::default().with_tier(Tier::None);
//! # let runner = tollrun::builder_in(&state, AllowAll).policy(policy).build();
//! use tollrun::artifact::{Query, Search};
//!
//! let completion = runner.run(Request::shell("seq 200000; echo error; seq 200000")).await;
//! let mut output = runner.output(completion.id()).await?.artifact().await?.ok_or("no output")?;
//! let errors = output.excerpt(&Query::Grep(Search::regex("error")), 4000).await?;
//! assert_eq!(errors.text, "200001:error\n");
//! # Ok(())
//! # }
//! ```
//!
//! # Running at most once
//!
//! A request with an id runs once, however often and from however many processes it is made.
//!
//! ```
//! # use tollrun::{AllowAll, Policy, Request, RunId, Tier};
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let state = tempfile::tempdir()?;
//! # let policy = Policy::default().with_tier(Tier::None);
//! # let runner = tollrun::builder_in(&state, AllowAll).policy(policy).build();
//! let id = RunId::new("deploy-7")?;
//! let request = Request::shell("echo $RANDOM").with_id(id.clone());
//! let first = runner.run(request.clone()).await;
//! let retry = runner.run(request).await;
//! assert!(retry.details().replayed && retry.tail() == first.tail());
//! assert_eq!(runner.wait(&id).await?, first);
//! # Ok(())
//! # }
//! ```
//!
//! # Sessions
//!
//! The runs of a [`Session`] follow on from each other, as in a terminal. What one leaves running goes on
//! as a run of its own.
//!
//! ```
//! # use tollrun::{AllowAll, Policy, Request, Tier};
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let state = tempfile::tempdir()?;
//! # let policy = Policy::default().with_tier(Tier::None);
//! # let runner = tollrun::builder_in(&state, AllowAll).policy(policy).build();
//! let session = runner.session("dev".parse()?);
//! session.run(Request::shell("export SECONDS_TO_SERVE=60")).await;
//! let started = session.run(Request::shell("sleep $SECONDS_TO_SERVE &")).await;
//! let job = started.details().background.as_ref().ok_or("nothing was left running")?;
//! session.end().await;
//! assert_eq!(runner.wait(job).await?.outcome().name(), "cancelled");
//! # Ok(())
//! # }
//! ```
//!
//! # Undoing a run
//!
//! A sandboxed run's completion says what it has changed, and [`Runner::undo`] puts that back.
//!
//! ```no_run
//! # use tollrun::{AllowAll, Request, UndoOptions};
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let runner = tollrun::builder(AllowAll)?.build();
//! let completion = runner.run(Request::shell("./migrate")).await;
//! if completion.failed() {
//!     let undo = runner.undo(completion.id(), UndoOptions::new()).await?;
//!     println!("{}", undo.outcome());
//! }
//! # Ok(())
//! # }
//! ```
//!
//! # Your own parts
//!
//! | to | use |
//! |---|---|
//! | refuse some commands | [`gate::from_fn`], [`gate::GateExt::and`] |
//! | ask a person | [`Approver`], [`RunnerBuilder::approver`] |
//! | choose the policy per request | [`RunnerBuilder::policy_fn`] |
//! | take the user's own policy file and grants | [`config::PolicyLoader`] |
//! | serve many projects with one runner | [`StartOptions`] |
//! | find sessions by name, also from other processes | [`session::Sessions`] |
//! | audit every run | [`RunnerBuilder::on_completion`] |
//! | keep output elsewhere | [`spool::SpoolStore`], [`spool::conformance`], [`Runner::builder`] |
//! | keep the ledger of runs elsewhere | [`ledger::Ledger`], [`ledger::conformance`], [`Runner::builder`] |
//! | start commands another way | [`spawn::Spawner`], [`Runner::builder`] |
//!
//! Each module here is a crate that also stands alone: [`spool`] is `tollrun-spool`, and so on.
//!
//! To follow a run through the source, read `pipeline::run` in `tollrun-runner`, then
//! `SandboxEnvironment::start_once` in `tollrun-sandbox`, and `start_and_supervise` in `tollrun-init`.

#![forbid(unsafe_code)]

mod defaults;

pub use defaults::{
    builder, builder_in, default_config_dir, default_policy_file, default_state_dir,
};
pub use tollrun_changes::{ChangeSet, UndoOptions};
pub use tollrun_completion::{
    CommandOutput, Completion, Outcome, RunId, SessionName, Status, Stream, TerminalSize,
};
pub use tollrun_gate::{AllowAll, Answer, Approver, CommandRules, Gate, Verdict};
pub use tollrun_input::{Input, Key};
pub use tollrun_policy::{Policy, Tier};
pub use tollrun_request::{Command, Request, Secret, Timeout};
pub use tollrun_runner::{
    CallInfo, Canceller, Condition, Freed, Listing, LiveOutput, LookupError, PluginError,
    Retention, Run, Runner, RunnerBuilder, Session, StartOptions, StoredOutput, Waited,
};
pub use {
    tollrun_artifact as artifact, tollrun_changes as changes, tollrun_completion as completion,
    tollrun_config as config, tollrun_egress as egress, tollrun_gate as gate,
    tollrun_input as input, tollrun_ledger as ledger, tollrun_policy as policy,
    tollrun_request as request, tollrun_sandbox as sandbox, tollrun_scrub as scrub,
    tollrun_session as session, tollrun_spawn as spawn, tollrun_spool as spool,
};
