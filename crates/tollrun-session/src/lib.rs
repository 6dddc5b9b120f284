//! Finds sessions by name, in this process or in a holder process of their own.
//!
//! A [`Session`](tollrun_runner::Session) lasts as long as its handle. [`Sessions`] is for callers that
//! have only a name: the first use of a name starts its session, and so does the first use after that
//! has ended.
//!
//! ```
//! # use tollrun_policy::{Policy, Tier};
//! use tollrun_session::{Request, Runner, Sessions, StartOptions};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let spawner = tollrun_spawn::ProcessGroupSpawner::new();
//! # let (store, ledger) = (tollrun_spool::MemoryStore::new(), tollrun_ledger::MemoryLedger::new());
//! # let runner = Runner::builder(tollrun_gate::AllowAll, spawner, store, ledger);
//! # let runner = runner.policy(Policy::default().with_tier(Tier::None)).build();
//! let (sessions, dev) = (Sessions::in_process(&runner), "dev".parse()?);
//! sessions.start(&dev, Request::shell("cd src"), StartOptions::new()).wait().await;
//! assert_eq!(sessions.list().await?.remove(0)?.cwd, "src");
//! sessions.end(&dev).await?;
//! # Ok(())
//! # }
//! ```
//!
//! # Holders
//!
//! A session that is to outlast its caller lives in a *holder*: a process that has that one session, and
//! ends with it. [`Holders`] says where their sockets are and how to start one. The program that it
//! starts calls [`hold`]. The holder has the gate, the sandbox and the stores open, so a call costs
//! little. Each call brings its own policy.

#![forbid(unsafe_code)]

// Each module uses only those above it in this list.
//
// error, info  are what callers are told
// protocol     is what a caller and a holder say to each other
// directory    is where holders listen
// holder       is the holder's side
// caller       is the caller's side
// local        keeps sessions in this process
// sessions     chooses between the last two
mod caller;
mod directory;
mod error;
mod holder;
mod info;
mod local;
mod protocol;
mod sessions;

pub use caller::Holders;
pub use error::SessionError;
pub use holder::hold;
pub use info::SessionInfo;
pub use sessions::Sessions;
pub use tollrun_completion::{RunId, SessionName};
pub use tollrun_request::Request;
pub use tollrun_runner::{Run, Runner, RunnerBuilder, StartOptions};
