//! The pipeline from a request to exactly one completion.
//!
//! A [`Runner`] is built from a gate, a spawner, a spool store and a ledger, and knows nothing else
//! about them. [`Runner::run`] takes a request to its completion. [`Runner::start`] gives a [`Run`] to
//! cancel or wait for, with [`LiveOutput`] if asked. [`Runner::status`] and its neighbours
//! reach any run in the ledger by its id, whoever started it.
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

mod admission;
mod approval;
mod builder;
mod cause;
mod contain;
mod control;
mod damage;
mod follow;
mod gc;
mod hiding;
mod identity;
mod input;
mod live;
mod lost;
mod orphans;
mod pipeline;
mod reading;
mod records;
mod revision;
mod run;
mod runner;
mod secrecy;
mod settle;
mod spooling;
mod stored;

pub use builder::{PluginError, RunnerBuilder};
pub use gc::{Freed, Retention};
pub use live::LiveOutput;
pub use records::{Listing, LookupError};
pub use run::{Canceller, Run, StartOptions};
pub use runner::Runner;
pub use stored::StoredOutput;
