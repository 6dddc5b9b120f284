//! A [`SpoolStore`] in an S3 bucket, which any number of hosts share.
//!
//! S3 cannot append, and shows nothing of a multipart upload until it is complete. So an [`S3Store`]
//! keeps an artifact as blocks of 4 MiB, each an object, and writes the last one again as it grows.
//! Other hosts can read while the run goes on, and a crash loses at most one block.
//!
//! Give it to `RunnerBuilder::store`, in place of the local store.
//!
//! ```
//! use tollrun_spool_s3::{S3Store, SpoolStore};
//!
//! let store = S3Store::from_url("s3://builds/output?region=eu-west-1")?;
//! assert_eq!(store.max_buffered(), 4 << 20);
//! # Ok::<(), tollrun_spool_s3::InvalidUrl>(())
//! ```

#![forbid(unsafe_code)]

mod error;
mod listing;
mod objects;
mod settings;
mod store;
mod writer;

pub use settings::InvalidUrl;
pub use store::S3Store;
pub use tollrun_spool::SpoolStore;
