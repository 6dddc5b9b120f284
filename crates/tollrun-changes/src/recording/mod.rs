//! Turns operations into a journal, and that into a manifest.
//!
//! [`state`] is what the journal says so far. [`operations`] adds to that while the command runs, and [`finish`]
//! compares it with the files afterwards.

mod finish;
mod operations;
mod state;

pub use operations::{Advice, Operation};
pub(crate) use state::Recording;
