//! The side artifact that says which bytes of a split run came from which stream.
//!
//! After [`HEADER`] come offsets into the output, as ascending little-endian `u64`s. The output
//! starts as stdout, and changes stream at each offset.

use bytes::{Buf, Bytes};
use tollrun_completion::Stream;
use tollrun_spool::{InvalidKey, SpoolError, SpoolKey, SpoolStore};

use crate::ArtifactError;

pub(crate) const HEADER: &[u8] = b"tollrun-streams 1\n";
const ENTRY_BYTES: usize = size_of::<u64>();
const ENTRIES_PER_READ: usize = 8192;

pub(crate) fn key_beside(output: &SpoolKey) -> Result<SpoolKey, InvalidKey> {
    format!("{output}.streams").parse()
}

pub(crate) fn entry(offset: u64) -> Bytes {
    Bytes::copy_from_slice(&offset.to_le_bytes())
}

/// Consecutive bytes of output that all came from one stream.
pub(crate) struct Stretch {
    pub(crate) stream: Stream,
    /// How many bytes remain until the stream changes, or `None` if it does not change again.
    pub(crate) bytes_left: Option<u64>,
}

/// Walks a stream map alongside a read of the output.
#[derive(Debug)]
pub(crate) struct Cursor {
    key: SpoolKey,
    position: u64,
    entries: Bytes,
    stream: Stream,
}

impl Cursor {
    /// `None` if the run was not split.
    pub(crate) async fn open(
        store: &dyn SpoolStore,
        output: &SpoolKey,
    ) -> Result<Option<Self>, ArtifactError> {
        let (key, position) = (key_beside(output)?, HEADER.len() as u64);
        match store.read(&key, 0..position).await {
            Ok(header) if header == HEADER => {
                Ok(Some(Self { key, position, entries: Bytes::new(), stream: Stream::Stdout }))
            }
            Ok(_) => Err(ArtifactError::UnreadableStreamMap),
            Err(SpoolError::NotFound(_)) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// A new cursor on the same map, positioned after this many changes of stream.
    pub(crate) fn after(&self, changes: u64) -> Self {
        Self {
            key: self.key.clone(),
            position: HEADER.len() as u64 + changes * ENTRY_BYTES as u64,
            entries: Bytes::new(),
            stream: if changes.is_multiple_of(2) { Stream::Stdout } else { Stream::Stderr },
        }
    }

    pub(crate) fn changes(&self) -> u64 {
        (self.position - HEADER.len() as u64) / ENTRY_BYTES as u64
    }

    /// The stretch that continues from `offset`. Calls must not skip over a change of stream.
    pub(crate) async fn stretch_at(
        &mut self,
        store: &dyn SpoolStore,
        offset: u64,
    ) -> Result<Stretch, ArtifactError> {
        while let Some(change) = self.next_change(store).await? {
            let ahead = change.checked_sub(offset).ok_or(ArtifactError::UnreadableStreamMap)?;
            if ahead > 0 {
                return Ok(Stretch { stream: self.stream, bytes_left: Some(ahead) });
            }
            self.entries.advance(ENTRY_BYTES);
            self.position += ENTRY_BYTES as u64;
            self.stream = match self.stream {
                Stream::Stdout => Stream::Stderr,
                Stream::Stderr => Stream::Stdout,
            };
        }
        Ok(Stretch { stream: self.stream, bytes_left: None })
    }

    /// The offset of the next change of stream. A partial entry, which a crash can leave, is
    /// ignored.
    async fn next_change(&mut self, store: &dyn SpoolStore) -> Result<Option<u64>, SpoolError> {
        if self.entries.len() < ENTRY_BYTES {
            let end = self.position + (ENTRIES_PER_READ * ENTRY_BYTES) as u64;
            self.entries = store.read(&self.key, self.position..end).await?;
        }
        Ok(self.entries.first_chunk().copied().map(u64::from_le_bytes))
    }
}
