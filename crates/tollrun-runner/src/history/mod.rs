//! Reads runs back from the ledger and the store, whichever process started them.

pub(crate) mod damage;
mod error;
pub(crate) mod input;
mod listing;
pub(crate) mod lost;
mod output;
pub(crate) mod read;
pub(crate) mod wait;

pub use error::LookupError;
pub use listing::Listing;
pub use output::StoredOutput;
