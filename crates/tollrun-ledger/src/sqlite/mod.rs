//! The ledger in SQLite, for all the processes of one host.
//!
//! [`ledger`] and [`lease`] implement the two traits. They do their work on a blocking thread,
//! through [`shared`], with the statements in [`queries`] and [`expiry`]. Below those, [`database`]
//! opens the file, and [`row`] is one attempt in it. A lease is held by a [`lock`] on a file.
//!
//! A damaged database must never let an id run twice, and SQLite does not notice all damage. So each
//! row has a checksum, and each id has a file among the [`markers`]. [`damage`] compares them.

mod damage;
mod database;
mod durability;
mod error;
mod expiry;
mod lease;
mod ledger;
mod lock;
mod markers;
mod queries;
mod row;
mod shared;

pub use ledger::SqliteLedger;
