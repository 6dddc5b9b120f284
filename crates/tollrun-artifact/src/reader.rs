//! Reads stored output back as the exact bytes, from start to end.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use tollrun_completion::Stream;
use tollrun_spool::{SpoolKey, SpoolStore};

use crate::ArtifactError;
use crate::stream_map::{Cursor, Stretch};

const BYTES_PER_READ: u64 = 1 << 20;

/// Reads a run's stored output exactly, from the start, at most 1 MiB at a time.
pub struct ArtifactReader {
    store: Arc<dyn SpoolStore>,
    key: SpoolKey,
    /// `None` if the run was not split, or the streams are not wanted apart.
    streams: Option<Cursor>,
    only: Option<Stream>,
    /// Where `unread` starts in the artifact.
    offset: u64,
    unread: Bytes,
}

impl ArtifactReader {
    /// Opens the output that a completion's `artifactRef` names.
    ///
    /// # Errors
    /// The store does not have it, or failed.
    pub async fn open(
        store: Arc<dyn SpoolStore>,
        artifact_ref: &str,
    ) -> Result<Self, ArtifactError> {
        Self::open_at(store, artifact_ref, 0).await
    }

    /// As [`open`](Self::open), without the first `offset` bytes.
    ///
    /// # Errors
    /// As for [`open`](Self::open).
    pub async fn open_at(
        store: Arc<dyn SpoolStore>,
        artifact_ref: &str,
        offset: u64,
    ) -> Result<Self, ArtifactError> {
        let key = artifact_ref.parse()?;
        let unread = store.read(&key, offset..offset.saturating_add(BYTES_PER_READ)).await?;
        Ok(Self { store, key, streams: None, only: None, offset, unread })
    }

    /// Opens it so that [`next_with_stream`](Self::next_with_stream) tells the streams apart, if
    /// the run was split.
    ///
    /// # Errors
    /// As [`open`](Self::open), or the stream map is damaged.
    pub async fn open_split(
        store: Arc<dyn SpoolStore>,
        artifact_ref: &str,
    ) -> Result<Self, ArtifactError> {
        let reader = Self::open(store, artifact_ref).await?;
        Ok(Self { streams: Cursor::open(&*reader.store, &reader.key).await?, ..reader })
    }

    /// Opens one stream of a split run.
    ///
    /// # Errors
    /// As [`open_split`](Self::open_split), or the run was not split.
    pub async fn open_stream(
        store: Arc<dyn SpoolStore>,
        artifact_ref: &str,
        stream: Stream,
    ) -> Result<Self, ArtifactError> {
        let reader = Self::open_split(store, artifact_ref).await?;
        reader.streams.as_ref().ok_or(ArtifactError::NotSplit)?;
        Ok(Self { only: Some(stream), ..reader })
    }

    /// Whether it tells the streams apart.
    pub fn is_split(&self) -> bool {
        self.streams.is_some()
    }

    /// The next piece, or `None` at the end of what is stored so far.
    ///
    /// # Errors
    /// The store failed, or the stream map is damaged.
    pub async fn next(&mut self) -> Result<Option<Bytes>, ArtifactError> {
        Ok(self.next_with_stream().await?.map(|(_, piece)| piece))
    }

    /// The same, with the stream that the piece came from.
    ///
    /// # Errors
    /// As [`next`](Self::next).
    pub async fn next_with_stream(&mut self) -> Result<Option<(Stream, Bytes)>, ArtifactError> {
        loop {
            if self.unread.is_empty() {
                let range = self.offset..self.offset + BYTES_PER_READ;
                self.unread = self.store.read(&self.key, range).await?;
            }
            if self.unread.is_empty() {
                return Ok(None);
            }
            let Stretch { stream, bytes_left } = match &mut self.streams {
                Some(cursor) => cursor.stretch_at(&*self.store, self.offset).await?,
                None => Stretch { stream: Stream::Stdout, bytes_left: None },
            };
            let stretch = bytes_left.and_then(|bytes| usize::try_from(bytes).ok());
            let piece = self.unread.split_to(stretch.unwrap_or(usize::MAX).min(self.unread.len()));
            self.offset += piece.len() as u64;
            if self.only.is_none_or(|only| only == stream) {
                return Ok(Some((stream, piece)));
            }
        }
    }
}

impl fmt::Debug for ArtifactReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("ArtifactReader").field("key", &self.key))
            .field("offset", &self.offset)
            .finish_non_exhaustive()
    }
}
