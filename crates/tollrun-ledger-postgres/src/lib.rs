//! A [`Ledger`] that any number of hosts share, in PostgreSQL.
//!
//! A [`PostgresLedger`] connects, and makes its tables, when it is first used. Each running attempt
//! has a lease that expires by the database's clock. Its host renews the lease. A host that cannot
//! do so kills the command before anyone else can find the attempt lost.
//!
//! Give it to `RunnerBuilder::ledger`, in place of the local ledger. Its URL may hold a password, which
//! is never shown:
//!
//! ```
//! use tollrun_ledger_postgres::PostgresLedger;
//!
//! let ledger = PostgresLedger::from_url("postgres://tollrun:secret@db.example.com/runs?lease=60")?;
//! assert!(!format!("{ledger:?}").contains("secret"));
//! # Ok::<(), tollrun_ledger_postgres::InvalidUrl>(())
//! ```

#![forbid(unsafe_code)]

mod connector;
mod database;
mod error;
mod lease;
mod ledger;
mod renewer;
mod row;
mod settings;

pub use ledger::PostgresLedger;
pub use settings::InvalidUrl;
pub use tollrun_ledger::Ledger;
