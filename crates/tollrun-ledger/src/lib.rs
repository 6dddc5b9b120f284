//! The durable record of runs, which lets an id execute at most once.
//!
//! A [`Ledger`] holds an [`Entry`] for each attempt at each id. Whoever wins a [`Claim`] gets the
//! attempt's [`Lease`], and settles it through that. An attempt whose lease has lapsed is lost, and
//! anyone may settle it.
//!
//! [`MemoryLedger`] lasts as long as its process. `SqliteLedger`, behind the feature `sqlite`, serves
//! all the processes of one host. To write a ledger of your own, implement the two traits and call
//! [`conformance::check`] in a test.
//!
//! ```
//! use tollrun_completion::{Details, RecordedCommand, RunId, Running};
//! use tollrun_ledger::{Claim, Ledger, MemoryLedger};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let (ledger, id) = (MemoryLedger::new(), RunId::new("deploy-7")?);
//! let details = Details::new(id.clone(), RecordedCommand::Shell("./deploy".to_owned()));
//! let claim = Claim::new(Running::new(&details), "the request's hash");
//!
//! let lease = ledger.claim(claim.clone()).await?;
//! assert!(lease.is_some() && ledger.claim(claim).await?.is_none());
//! drop(lease);
//! assert!(ledger.read(&id, None).await?.is_some_and(|entry| entry.lost));
//! # Ok(())
//! # }
//! ```

#![forbid(unsafe_code)]

pub mod conformance;
mod entry;
mod ledger;
mod memory;
#[cfg(feature = "sqlite")]
mod sqlite;

pub use async_trait::async_trait;
pub use entry::{Claim, Entry, Expiry, Query, Selection};
pub use ledger::{Depth, Interruption, Lease, Ledger, LedgerError};
pub use memory::MemoryLedger;
#[cfg(feature = "sqlite")]
pub use sqlite::SqliteLedger;
pub use tollrun_completion::{Completion, Reason, RunId, Running, Signal, Status};
