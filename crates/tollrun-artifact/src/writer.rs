//! Stores a run's output together with its side artifacts, and deletes them.

use std::fmt;
use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use futures_util::future::BoxFuture;
use tollrun_completion::Stream;
use tollrun_spool::{CreateOptions, SpoolError, SpoolKey, SpoolStore, SpoolWriter};

use crate::checksum::{self, Checksummer};
use crate::index::{self, Mark};
use crate::{ArtifactError, stream_map};

/// Stores one run's output. The artifact holds the command's bytes and nothing else.
pub struct ArtifactWriter {
    store: Arc<dyn SpoolStore>,
    key: SpoolKey,
    output: Box<dyn SpoolWriter>,
    stream_map: Option<Box<dyn SpoolWriter>>,
    index: Option<Box<dyn SpoolWriter>>,
    stream: Stream,
    end: Mark,
    pub(crate) block_bytes: usize,
    bytes_in_block: usize,
    checksummer: Checksummer,
    has_stored_checksums: bool,
}

impl ArtifactWriter {
    /// Starts an artifact under `key`. With `split`, its streams can be read apart.
    ///
    /// # Errors
    /// The store failed.
    pub async fn create(
        store: Arc<dyn SpoolStore>,
        key: SpoolKey,
        split: bool,
    ) -> Result<Self, ArtifactError> {
        let (mut stream_map, mut options) = (None, CreateOptions::default());
        let mut checksummer = Checksummer::default();
        if split {
            checksummer.stream_map.update(stream_map::HEADER);
            let map_key = options.follows.insert(stream_map::key_beside(&key)?);
            stream_map = Some(create_beside(&*store, map_key, stream_map::HEADER).await?);
        }
        let output = store.create(&key, options).await?;
        Ok(Self {
            store,
            key,
            output,
            stream_map,
            index: None,
            stream: Stream::Stdout,
            end: Mark::default(),
            block_bytes: index::BLOCK_BYTES,
            bytes_in_block: 0,
            checksummer,
            has_stored_checksums: false,
        })
    }

    /// The artifact's key, which is a completion's `artifactRef`.
    pub fn key(&self) -> &SpoolKey {
        &self.key
    }

    /// Adds bytes that came from `stream`.
    ///
    /// # Errors
    /// The store failed. What it has is still worth a call of [`finish`](Self::finish).
    pub async fn append(&mut self, stream: Stream, bytes: Bytes) -> Result<(), ArtifactError> {
        // The map goes first, so that no reader finds bytes that it does not yet account for.
        if let Some(map) = &mut self.stream_map
            && stream != self.stream
            && !bytes.is_empty()
        {
            let entry = stream_map::entry(self.end.position(None).bytes);
            self.checksummer.stream_map.update(&entry);
            map.append(entry).await?;
            self.stream = stream;
            self.end.changes += 1;
        }
        let marks = self.index_entries_for(&bytes);
        self.checksummer.update_output(&bytes);
        self.output.append(bytes).await?;
        if marks.is_empty() {
            return Ok(());
        }
        let index = match &mut self.index {
            Some(index) => index,
            absent => {
                let key = index::key_beside(&self.key)?;
                self.checksummer.index.update(index::HEADER);
                absent.insert(create_beside(&*self.store, &key, index::HEADER).await?)
            }
        };
        self.checksummer.index.update(&marks);
        Ok(index.append(marks).await?)
    }

    /// Makes the whole artifact readable and durable.
    ///
    /// # Errors
    /// The store failed, and some of the output may be missing.
    pub async fn finish(&mut self) -> Result<(), ArtifactError> {
        self.finish_each(|writer| writer.finish()).await
    }

    /// The same for an artifact that need not survive a loss of power.
    ///
    /// # Errors
    /// As for [`finish`](Self::finish).
    pub async fn finish_without_sync(&mut self) -> Result<(), ArtifactError> {
        self.finish_each(|writer| writer.finish_without_sync()).await
    }

    async fn finish_each(
        &mut self,
        finish: fn(&mut dyn SpoolWriter) -> BoxFuture<'_, Result<(), SpoolError>>,
    ) -> Result<(), ArtifactError> {
        let mut beside = Ok(());
        for writer in self.stream_map.iter_mut().chain(&mut self.index) {
            beside = beside.and(finish(&mut **writer).await);
        }
        finish(&mut *self.output).await.and(beside)?;
        if let Some(content) =
            self.checksummer.side_artifact().filter(|_| !self.has_stored_checksums)
        {
            let key = checksum::key_beside(&self.key)?;
            let mut writer = self.store.create(&key, CreateOptions::default()).await?;
            writer.append(content).await?;
            finish(&mut *writer).await?;
            self.has_stored_checksums = true;
        }
        Ok(())
    }

    /// The text for a completion's `outputChecksum`, with which [`verified`](crate::verified)
    /// detects damage. It is valid only if every append succeeded, and so did
    /// [`finish`](Self::finish).
    pub fn checksum(&self) -> String {
        self.checksummer.checksum().to_string()
    }

    /// Advances past these bytes, and returns the index entries of the blocks that they complete.
    fn index_entries_for(&mut self, mut bytes: &[u8]) -> Bytes {
        let mut marks = BytesMut::new();
        while let Some(end_of_block) = bytes.split_off(..self.block_bytes - self.bytes_in_block) {
            self.end.advance(self.stream, end_of_block);
            self.end.write_to(&mut marks);
            self.bytes_in_block = 0;
        }
        self.end.advance(self.stream, bytes);
        self.bytes_in_block += bytes.len();
        marks.freeze()
    }
}

async fn create_beside(
    store: &dyn SpoolStore,
    key: &SpoolKey,
    header: &'static [u8],
) -> Result<Box<dyn SpoolWriter>, ArtifactError> {
    let mut writer = store.create(key, CreateOptions::default()).await?;
    writer.append(Bytes::from_static(header)).await?;
    Ok(writer)
}

/// Removes a run's output, and all that is kept beside it. Absent output is no error.
///
/// # Errors
/// The store failed, and some of it may still be there.
pub async fn delete(store: &dyn SpoolStore, artifact_ref: &str) -> Result<(), ArtifactError> {
    let key: SpoolKey = artifact_ref.parse()?;
    store.delete(&key).await?;
    store.delete(&checksum::key_beside(&key)?).await?;
    store.delete(&index::key_beside(&key)?).await?;
    Ok(store.delete(&stream_map::key_beside(&key)?).await?)
}

impl fmt::Debug for ArtifactWriter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ArtifactWriter").field("key", &self.key).finish_non_exhaustive()
    }
}
