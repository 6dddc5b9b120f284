//! The [`SpoolStore`] and [`SpoolWriter`] traits, which a backend implements, and their error.

use std::ops::Range;
use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;
use std::time::SystemTime;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::Stream;

use crate::SpoolKey;

/// Keeps append-only artifacts. Any number of calls may be under way at once.
///
/// A method must not block its thread. When one fails during a run, the command is stopped and the
/// run settles as `error`.
#[async_trait]
pub trait SpoolStore: Send + Sync + 'static {
    /// Starts an empty artifact, which is readable from then on.
    ///
    /// # Errors
    /// [`SpoolError::AlreadyExists`] if the key is taken; that artifact stays as it is. Of calls
    /// that race for one key, exactly one succeeds.
    async fn create(
        &self,
        key: &SpoolKey,
        options: CreateOptions,
    ) -> Result<Box<dyn SpoolWriter>, SpoolError>;

    /// Reads the part of the artifact that lies in `range`, which may be nothing. While an append
    /// is under way, a reader may see any prefix of the appended bytes, but never a byte that is not
    /// yet filled in.
    ///
    /// # Errors
    /// [`SpoolError::NotFound`] if there is no such artifact.
    async fn read(&self, key: &SpoolKey, range: Range<u64>) -> Result<Bytes, SpoolError>;

    /// How many bytes can be read now. It never shrinks.
    ///
    /// # Errors
    /// [`SpoolError::NotFound`] if there is no such artifact.
    async fn length(&self, key: &SpoolKey) -> Result<u64, SpoolError>;

    /// Removes an artifact, finished or not. Removing one that does not exist succeeds.
    ///
    /// A writer that is still open may succeed or fail from then on. It never brings the artifact
    /// back, and never writes to a later one with the same key.
    ///
    /// # Errors
    /// The store failed, and the artifact may still be there.
    async fn delete(&self, key: &SpoolKey) -> Result<(), SpoolError>;

    /// How many appended bytes of an unfinished artifact a writer may hold back.
    ///
    /// Readers lag by at most this much, and the death of the process loses at most this much.
    fn max_buffered(&self) -> u64 {
        0
    }

    /// The files and directories of this machine that hold the artifacts, or the credentials for
    /// them. A runner hides them from its commands, whether or not they exist yet.
    fn paths(&self) -> Vec<PathBuf> {
        Vec::new()
    }

    /// Every artifact, finished or not, once and in any order. One that is created or deleted
    /// meanwhile may be left out.
    ///
    /// Garbage collection uses it to find output that no ledger record names. The default is `None`,
    /// for a store that cannot list. Such output is then never removed.
    fn list(&self) -> Option<Listing> {
        None
    }

    /// Announces what is appended to an artifact from now on, by any process.
    ///
    /// A reader that follows the artifact waits on this. The default is `None`, for a store that cannot
    /// tell. The reader then looks again every 100 ms at most, and so it does if the stream ends.
    async fn watch(&self, _key: &SpoolKey) -> Option<Appends> {
        None
    }
}

/// What [`SpoolStore::watch`] gives. It has an item after bytes have become readable, though not one for
/// each append. It may also have one when nothing has happened.
pub type Appends = Pin<Box<dyn Stream<Item = ()> + Send>>;

/// What [`SpoolStore::list`] gives.
pub type Listing = Pin<Box<dyn Stream<Item = Result<Listed, SpoolError>> + Send>>;

/// One artifact in a [`Listing`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Listed {
    /// Its key.
    pub key: SpoolKey,
    /// Its length.
    pub bytes: u64,
    /// When it was last written.
    pub modified: SystemTime,
}

impl Listed {
    /// Describes an artifact.
    pub fn new(key: SpoolKey, bytes: u64, modified: SystemTime) -> Self {
        Self { key, bytes, modified }
    }
}

/// The one writer of an artifact. Dropping it unfinished leaves the artifact readable.
#[async_trait]
pub trait SpoolWriter: Send {
    /// Adds bytes at the end. The command waits meanwhile, so a store need not queue them.
    ///
    /// # Errors
    /// [`SpoolError::Finished`] after [`finish`](Self::finish). After any other error, some of
    /// the bytes may have been stored, and the caller appends no more.
    async fn append(&mut self, bytes: Bytes) -> Result<(), SpoolError>;

    /// Makes the whole artifact readable, and as durable as the store can. A second call succeeds
    /// and changes nothing.
    ///
    /// # Errors
    /// The store failed, and some of the artifact may be missing.
    async fn finish(&mut self) -> Result<(), SpoolError>;

    /// Finishes an artifact that need not survive a loss of power. The default calls
    /// [`finish`](Self::finish).
    ///
    /// # Errors
    /// As for [`finish`](Self::finish).
    async fn finish_without_sync(&mut self) -> Result<(), SpoolError> {
        self.finish().await
    }
}

/// Options for [`SpoolStore::create`]. A store may safely ignore any option that is added later.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct CreateOptions {
    /// Another artifact, which is being written through this store and must never lag behind the
    /// new one. For example, a run's output follows the map that says which stream each byte is
    /// from.
    ///
    /// When the new artifact, or any byte of it, becomes readable, everything that was appended to
    /// the other one before must be readable too. Only a store that buffers has anything to do for
    /// this.
    pub follows: Option<SpoolKey>,
}

/// What a store could not do.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SpoolError {
    /// No artifact has this key.
    #[error("there is no artifact {0}; it was deleted, or is in another store")]
    NotFound(SpoolKey),
    /// An artifact already has this key.
    #[error("the artifact {0} already exists")]
    AlreadyExists(SpoolKey),
    /// The artifact is finished.
    #[error("the artifact is finished, and takes no more bytes")]
    Finished,
    /// The store itself failed.
    #[error(transparent)]
    Backend(Box<dyn std::error::Error + Send + Sync>),
}

impl SpoolError {
    /// Wraps a failure of the store itself.
    pub fn backend(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::Backend(error.into())
    }
}

/// Makes a smart pointer to a store a store too.
macro_rules! store_behind {
    ($pointer:ident) => {
        #[async_trait]
        impl<S: SpoolStore + ?Sized> SpoolStore for $pointer<S> {
            async fn create(
                &self,
                key: &SpoolKey,
                options: CreateOptions,
            ) -> Result<Box<dyn SpoolWriter>, SpoolError> {
                S::create(self, key, options).await
            }

            async fn read(&self, key: &SpoolKey, range: Range<u64>) -> Result<Bytes, SpoolError> {
                S::read(self, key, range).await
            }

            async fn length(&self, key: &SpoolKey) -> Result<u64, SpoolError> {
                S::length(self, key).await
            }

            async fn delete(&self, key: &SpoolKey) -> Result<(), SpoolError> {
                S::delete(self, key).await
            }

            fn max_buffered(&self) -> u64 {
                S::max_buffered(self)
            }

            fn paths(&self) -> Vec<PathBuf> {
                S::paths(self)
            }

            fn list(&self) -> Option<Listing> {
                S::list(self)
            }

            async fn watch(&self, key: &SpoolKey) -> Option<Appends> {
                S::watch(self, key).await
            }
        }
    };
}

store_behind!(Arc);
store_behind!(Box);
