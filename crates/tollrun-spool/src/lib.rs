//! Stores for a command's output.
//!
//! A [`SpoolStore`] keeps append-only artifacts under a [`SpoolKey`]. Creating one gives its only
//! [`SpoolWriter`]; anyone may read it, also while it is being written. [`FileStore`] keeps
//! artifacts in a directory, and [`MemoryStore`] in memory. To write a store of your own,
//! implement the two traits and call [`conformance::check`] in a test.
//!
//! ```
//! use tollrun_spool::{CreateOptions, MemoryStore, SpoolKey, SpoolStore};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), tollrun_spool::SpoolError> {
//! let (store, key) = (MemoryStore::new(), SpoolKey::generate());
//! let mut writer = store.create(&key, CreateOptions::default()).await?;
//! writer.append("hello, world".into()).await?;
//! assert_eq!(store.read(&key, 7..100).await?, "world");
//! writer.finish().await?;
//! # Ok(())
//! # }
//! ```

#![forbid(unsafe_code)]

pub mod conformance;
mod file;
mod key;
mod memory;
mod store;

pub use async_trait::async_trait;
pub use bytes::Bytes;
pub use file::FileStore;
pub use key::{InvalidKey, SpoolKey};
pub use memory::MemoryStore;
pub use store::{Appends, CreateOptions, Listed, Listing, SpoolError, SpoolStore, SpoolWriter};
