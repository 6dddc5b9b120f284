//! What the rules are written with: ways to make artifacts, and to check what they hold.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use bytes::Bytes;
use futures_util::future::try_join_all;

use super::handles::{Checked, Handles, Writer};
use crate::{CreateOptions, SpoolError, SpoolKey};

/// How many calls are under way at once where a rule has many to make.
pub(super) const CALLS_AT_ONCE: usize = 16;

/// One rule's access to the store. It remembers the rule's keys, to delete them afterwards.
pub(super) struct Probe<'a> {
    pub(super) store: Handles<'a>,
    keys: Mutex<BTreeSet<SpoolKey>>,
}

impl<'a> Probe<'a> {
    pub(super) fn new(store: Handles<'a>) -> Self {
        Self { store, keys: Mutex::default() }
    }

    pub(super) async fn create_as(&self, key: &SpoolKey) -> Checked<Writer> {
        self.create_with(key, CreateOptions::default()).await
    }

    pub(super) async fn create_with(
        &self,
        key: &SpoolKey,
        options: CreateOptions,
    ) -> Checked<Writer> {
        self.delete_afterwards(key);
        Ok(self.store.create(key, options).await?)
    }

    pub(super) fn delete_afterwards(&self, key: &SpoolKey) {
        self.keys.lock().unwrap_or_else(PoisonError::into_inner).insert(key.clone());
    }

    /// A size above what the store may buffer, so that part of such an append must become readable.
    pub(super) fn more_than_buffered(&self) -> Checked<usize> {
        let buffered = self.store.max_buffered();
        if buffered > 256 << 20 {
            let seen = format!("max_buffered is {buffered}; a run may buffer at most 256 MiB");
            return Err(seen.into());
        }
        Ok(usize::try_from(buffered)? + 1000)
    }

    pub(super) async fn expect_missing(&self, key: &SpoolKey) -> Checked {
        match (self.store.length(key).await, self.store.read(key, 0..1).await) {
            (Err(SpoolError::NotFound(_)), Err(SpoolError::NotFound(_))) => Ok(()),
            seen => Err(format!("length and read gave {seen:?}, and should give NotFound").into()),
        }
    }

    /// A new artifact with `content`, not yet finished.
    pub(super) async fn start(&self, content: &Bytes) -> Checked<(SpoolKey, Writer)> {
        let key = SpoolKey::generate();
        let mut writer = self.create_as(&key).await?;
        writer.append(content.clone()).await?;
        Ok((key, writer))
    }

    /// A new, finished artifact with `content`.
    pub(super) async fn put(&self, content: &Bytes) -> Checked<SpoolKey> {
        let (key, mut writer) = self.start(content).await?;
        writer.finish().await?;
        Ok(key)
    }

    pub(super) async fn expect_range(
        &self,
        key: &SpoolKey,
        range: Range<u64>,
        expected: &[u8],
    ) -> Checked {
        let read = self.store.read(key, range.clone()).await?;
        if read == expected {
            return Ok(());
        }
        let same =
            read.iter().zip(expected).take_while(|(read, expected)| read == expected).count();
        let (got, wanted) = (read.len(), expected.len());
        Err(format!("reading {range:?} gave {got} bytes for {wanted}; the first {same} are right")
            .into())
    }

    pub(super) async fn expect_whole(&self, key: &SpoolKey, expected: &[u8]) -> Checked {
        let (length, wanted) = (self.store.length(key).await?, expected.len() as u64);
        if length != wanted {
            return Err(format!("the length is {length}, and should be {wanted}").into());
        }
        self.expect_range(key, 0..wanted + 1, expected).await
    }

    /// Expects the artifact to hold a prefix of `appended`, which lacks no more bytes than the
    /// store may buffer. Returns the length of that prefix.
    pub(super) async fn expect_prefix(&self, key: &SpoolKey, appended: &[u8]) -> Checked<u64> {
        let (length, total) = (self.store.length(key).await?, appended.len() as u64);
        let buffered = self.store.max_buffered();
        if length > total || total - length > buffered {
            let seen =
                format!("{length} of {total} bytes are readable; max_buffered is {buffered}");
            return Err(seen.into());
        }
        self.expect_range(key, 0..length, &appended[..usize::try_from(length)?]).await?;
        Ok(length)
    }

    pub(super) async fn clean_up(self) -> Checked {
        let keys = Vec::from_iter(self.keys.into_inner().unwrap_or_else(PoisonError::into_inner));
        for some in keys.chunks(CALLS_AT_ONCE) {
            try_join_all(some.iter().map(|key| self.store.swapped().delete(key))).await?;
        }
        Ok(())
    }
}

/// Random bytes, so that a part that is shifted, repeated or swapped makes a comparison fail.
pub(super) fn sample(length: usize, seed: u64) -> Bytes {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes.into()
}
