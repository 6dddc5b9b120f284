//! The store that keeps each artifact as a file.

mod blocking;
mod directory;
mod error;
mod listing;
mod store;
#[cfg(target_os = "linux")]
mod watch;
mod writer;

pub use store::FileStore;
