//! A view of a store in which one run's output is either as it was written, or an error.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use tollrun_spool::{CreateOptions, SpoolError, SpoolKey, SpoolStore, SpoolWriter};

use crate::blocks::narrow;
use crate::checksum::{self, BLOCK_BYTES, Checksum};
use crate::{ArtifactError, index, stream_map};

const BLOCK: u64 = BLOCK_BYTES as u64;

struct Verified {
    store: Arc<dyn SpoolStore>,
    output: SpoolKey,
    length: u64,
    /// The CRC-32 of each block, the last and shorter one included.
    blocks: Vec<u32>,
    /// The index's key, if the index is damaged. It is then reported as missing, as readers can do
    /// without it.
    damaged_index: Option<SpoolKey>,
    damaged_stream_map: Option<SpoolKey>,
}

/// Gives a store to open a settled run's output from, in which every read of that output is checked.
/// `length` and `checksum` are the completion's `outputBytes` and `outputChecksum`.
///
/// # Errors
/// The store failed, or the output is damaged. Damage within it shows when that part is read.
pub async fn verified(
    store: Arc<dyn SpoolStore>,
    artifact_ref: &str,
    length: u64,
    checksum: &str,
) -> Result<Arc<dyn SpoolStore>, ArtifactError> {
    let (output, expected): (SpoolKey, Checksum) = (artifact_ref.parse()?, checksum.parse()?);
    let (mut blocks, mut damaged_index) = (Vec::new(), None);
    if length >= BLOCK {
        let end = checksum::HEADER.len() as u64 + length / BLOCK * size_of::<u32>() as u64;
        let stored = read_or_empty(&*store, &checksum::key_beside(&output)?, 0..end).await?;
        if crc32fast::hash(&stored) != expected.block_checksums {
            return Err(damaged(&output, "its list of checksums has changed or is gone").into());
        }
        let entries = stored.strip_prefix(checksum::HEADER).unwrap_or_default().as_chunks().0;
        blocks.extend(entries.iter().copied().map(u32::from_le_bytes));
        damaged_index =
            key_if_damaged(&*store, index::key_beside(&output)?, expected.index).await?;
    }
    blocks.push(expected.last_block);
    let stream_map = stream_map::key_beside(&output)?;
    let damaged_stream_map = key_if_damaged(&*store, stream_map, expected.stream_map).await?;
    Ok(Arc::new(Verified { store, output, length, blocks, damaged_index, damaged_stream_map }))
}

/// Returns the key if its artifact does not have the expected checksum.
async fn key_if_damaged(
    store: &dyn SpoolStore,
    key: SpoolKey,
    expected: u32,
) -> Result<Option<SpoolKey>, SpoolError> {
    let (mut crc, mut offset) = (crc32fast::Hasher::new(), 0);
    loop {
        let piece = read_or_empty(store, &key, offset..offset + BLOCK).await?;
        crc.update(&piece);
        offset += BLOCK;
        if piece.len() < BLOCK_BYTES {
            return Ok((crc.finalize() != expected).then_some(key));
        }
    }
}

async fn read_or_empty(
    store: &dyn SpoolStore,
    key: &SpoolKey,
    range: Range<u64>,
) -> Result<Bytes, SpoolError> {
    match store.read(key, range).await {
        Err(SpoolError::NotFound(_)) => Ok(Bytes::new()),
        read => read,
    }
}

fn damaged(output: &SpoolKey, how: impl Into<String>) -> SpoolError {
    SpoolError::backend(ArtifactError::Damaged { artifact: output.clone(), how: how.into() })
}

impl Verified {
    async fn read_output(&self, range: Range<u64>) -> Result<Bytes, SpoolError> {
        let (start, end) = (range.start, range.end.min(self.length));
        if start >= end {
            return Ok(Bytes::new());
        }
        let whole = start / BLOCK * BLOCK..self.length.min(end.div_ceil(BLOCK) * BLOCK);
        let bytes = self
            .store
            .read(&self.output, whole.clone())
            .await
            .map_err(|it| self.missing_as_damaged(it))?;
        let stored = whole.start + bytes.len() as u64;
        if stored <= start {
            return Err(self.truncated_to(self.store.length(&self.output).await.unwrap_or(stored)));
        }
        for (block, number) in bytes.chunks(BLOCK_BYTES).zip(start / BLOCK..) {
            let (first, last) = (number * BLOCK + 1, number * BLOCK + block.len() as u64);
            // A truncated block cannot be checked. What is left of it is still returned, since it
            // is worth having, and the next read reports the damage.
            let is_cut = block.len() < BLOCK_BYTES && last < self.length;
            if !is_cut && self.blocks.get(narrow(number)) != Some(&crc32fast::hash(block)) {
                let how = format!("something in bytes {first} to {last} has changed");
                return Err(damaged(&self.output, how));
            }
        }
        Ok(bytes.slice(narrow(start - whole.start)..narrow(end.min(stored) - whole.start)))
    }

    async fn output_length(&self) -> Result<u64, SpoolError> {
        let stored =
            self.store.length(&self.output).await.map_err(|it| self.missing_as_damaged(it))?;
        if stored < self.length { Err(self.truncated_to(stored)) } else { Ok(self.length) }
    }

    fn truncated_to(&self, stored: u64) -> SpoolError {
        damaged(&self.output, format!("the store has only {stored} of the {} bytes", self.length))
    }

    fn missing_as_damaged(&self, error: SpoolError) -> SpoolError {
        match error {
            SpoolError::NotFound(_) => damaged(&self.output, "it is gone, or is in another store"),
            other => other,
        }
    }
}

#[async_trait]
impl SpoolStore for Verified {
    async fn create(
        &self,
        key: &SpoolKey,
        options: CreateOptions,
    ) -> Result<Box<dyn SpoolWriter>, SpoolError> {
        self.store.create(key, options).await
    }

    async fn read(&self, key: &SpoolKey, range: Range<u64>) -> Result<Bytes, SpoolError> {
        if *key == self.output {
            self.read_output(range).await
        } else if self.damaged_index.as_ref() == Some(key) {
            Err(SpoolError::NotFound(key.clone()))
        } else if self.damaged_stream_map.as_ref() == Some(key) {
            Err(SpoolError::backend(ArtifactError::UnreadableStreamMap))
        } else {
            self.store.read(key, range).await
        }
    }

    async fn length(&self, key: &SpoolKey) -> Result<u64, SpoolError> {
        if *key == self.output { self.output_length().await } else { self.store.length(key).await }
    }

    async fn delete(&self, key: &SpoolKey) -> Result<(), SpoolError> {
        self.store.delete(key).await
    }
}
