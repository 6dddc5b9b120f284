//! The store under test, with a time limit on each call.
//!
//! A limit for each call, rather than for each rule, tells a store that hangs from one that is slow.

use std::ops::Range;
use std::time::Duration;

use bytes::Bytes;

use super::probe::Finding;
use crate::{CreateOptions, SpoolError, SpoolKey, SpoolStore, SpoolWriter};

/// Generous, so that only a store that hangs meets it.
const TIME_PER_CALL: Duration = Duration::from_mins(2);

#[derive(Debug, thiserror::Error)]
#[error("the store did not answer in {TIME_PER_CALL:?}")]
struct NoAnswer;

/// Two handles to one store, which may be the same handle.
#[derive(Clone, Copy)]
pub(super) struct Handles<'a> {
    /// Creates artifacts, as the host of a run does.
    pub(super) writing: &'a dyn SpoolStore,
    /// Reads, lists and deletes them, as any other host does.
    pub(super) reading: &'a dyn SpoolStore,
}

pub(super) struct Writer(Box<dyn SpoolWriter>);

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
        in_time(self.writing.create(key, options)).await.map(Writer)
    }

    pub(super) async fn read(self, key: &SpoolKey, range: Range<u64>) -> Result<Bytes, SpoolError> {
        in_time(self.reading.read(key, range)).await
    }

    pub(super) async fn length(self, key: &SpoolKey) -> Result<u64, SpoolError> {
        in_time(self.reading.length(key)).await
    }

    pub(super) async fn delete(self, key: &SpoolKey) -> Result<(), SpoolError> {
        in_time(self.reading.delete(key)).await
    }

    pub(super) fn max_buffered(self) -> u64 {
        self.writing.max_buffered()
    }
}

impl Writer {
    pub(super) async fn append(&mut self, bytes: Bytes) -> Result<(), SpoolError> {
        in_time(self.0.append(bytes)).await
    }

    pub(super) async fn finish(&mut self) -> Result<(), SpoolError> {
        in_time(self.0.finish()).await
    }
}

pub(super) async fn in_time<T>(
    call: impl Future<Output = Result<T, SpoolError>>,
) -> Result<T, SpoolError> {
    tokio::time::timeout(TIME_PER_CALL, call).await.map_err(|_| SpoolError::backend(NoAnswer))?
}

/// For a call that may fail, but may not hang. Gives `None` if it failed.
pub(super) fn may_fail<T>(answer: Result<T, SpoolError>) -> Finding<Option<T>> {
    match answer {
        Err(SpoolError::Backend(error)) if error.is::<NoAnswer>() => Err(error),
        answer => Ok(answer.ok()),
    }
}
