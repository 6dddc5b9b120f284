//! The store under test, with a time limit on each call.
//!
//! A limit for each call, rather than for each rule, tells a store that hangs from one that is slow.

use std::ops::Range;
use std::time::Duration;

use bytes::Bytes;

use crate::{CreateOptions, SpoolError, SpoolKey, SpoolStore, SpoolWriter};

/// The result of a check. An error describes what was seen in place of the right behaviour.
pub(super) type Checked<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Generous, so that only a store that hangs meets it.
const CALL_TIMEOUT: Duration = Duration::from_mins(2);

#[derive(Debug, thiserror::Error)]
#[error("the store did not answer in {CALL_TIMEOUT:?}")]
struct NoAnswer;

/// Two handles to one store, which may be the same handle.
#[derive(Clone, Copy)]
pub(super) struct Handles<'a> {
    /// Creates artifacts, as the host of a run does.
    pub(super) writing: &'a dyn SpoolStore,
    /// Reads, lists and deletes them, as any other host does.
    pub(super) reading: &'a dyn SpoolStore,
}

/// The store's writer, with the same time limit.
pub(super) struct Writer {
    inner: Box<dyn SpoolWriter>,
}

impl<'a> Handles<'a> {
    pub(super) fn one(store: &'a dyn SpoolStore) -> Self {
        Self { writing: store, reading: store }
    }

    pub(super) fn swapped(self) -> Self {
        Self { writing: self.reading, reading: self.writing }
    }

    pub(super) async fn create(
        self,
        key: &SpoolKey,
        options: CreateOptions,
    ) -> Result<Writer, SpoolError> {
        with_timeout(self.writing.create(key, options)).await.map(|inner| Writer { inner })
    }

    pub(super) async fn read(self, key: &SpoolKey, range: Range<u64>) -> Result<Bytes, SpoolError> {
        with_timeout(self.reading.read(key, range)).await
    }

    pub(super) async fn length(self, key: &SpoolKey) -> Result<u64, SpoolError> {
        with_timeout(self.reading.length(key)).await
    }

    pub(super) async fn delete(self, key: &SpoolKey) -> Result<(), SpoolError> {
        with_timeout(self.reading.delete(key)).await
    }

    pub(super) fn max_buffered(self) -> u64 {
        self.writing.max_buffered()
    }
}

impl Writer {
    pub(super) async fn append(&mut self, bytes: Bytes) -> Result<(), SpoolError> {
        with_timeout(self.inner.append(bytes)).await
    }

    pub(super) async fn finish(&mut self) -> Result<(), SpoolError> {
        with_timeout(self.inner.finish()).await
    }
}

pub(super) async fn with_timeout<T>(
    call: impl Future<Output = Result<T, SpoolError>>,
) -> Result<T, SpoolError> {
    tokio::time::timeout(CALL_TIMEOUT, call).await.map_err(|_| SpoolError::backend(NoAnswer))?
}

/// For a call that may fail, but may not hang. Gives `None` if it failed.
pub(super) fn may_fail<T>(answer: Result<T, SpoolError>) -> Checked<Option<T>> {
    match answer {
        Err(SpoolError::Backend(error)) if error.is::<NoAnswer>() => Err(error),
        answer => Ok(answer.ok()),
    }
}
