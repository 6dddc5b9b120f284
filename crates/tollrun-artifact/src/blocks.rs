//! Random access to stored output, by byte offset or by line number.
//!
//! The output is read in blocks of 1 MiB. The index says how many bytes and line feeds come before
//! each block, so a binary search finds the block, and one read fetches it.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::mem;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::Poll;

use bytes::Bytes;
use futures_util::future::{BoxFuture, MaybeDone, maybe_done, poll_immediate};
use tollrun_completion::Stream;
use tollrun_spool::{SpoolError, SpoolKey, SpoolStore};

use crate::ArtifactError;
use crate::index::{self, Mark, Position};
use crate::stream_map::{Cursor, Stretch};

/// A search works in one block, and may need the blocks before and after it for context lines.
const CACHED_BLOCKS: usize = 3;

type Reading = BoxFuture<'static, Result<Bytes, SpoolError>>;

/// The output as it was when it was opened. If one stream is chosen, all offsets and line numbers
/// count within that stream alone.
pub(crate) struct Blocks {
    store: Arc<dyn SpoolStore>,
    pub(crate) key: SpoolKey,
    pub(crate) block_bytes: usize,
    length: u64,
    /// A mark for the start of each block, and one for the end of the output.
    marks: Vec<Mark>,
    /// The chosen stream, and the map that says which bytes belong to it.
    only: Option<(Stream, Cursor)>,
    /// The blocks that were read last, each with its number.
    cache: VecDeque<(usize, Bytes)>,
    /// A read that was started early, with its block's number. The mutex is never locked: it is
    /// only there to make the stored future `Sync`.
    ahead: Mutex<Option<(usize, MaybeDone<Reading>)>>,
    /// How many bytes at the end are left out.
    pub(crate) hidden_end_bytes: u64,
    /// The start of the line that was found last. The next line that is asked for is usually near
    /// it.
    pub(crate) known_line_start: Position,
}

impl Blocks {
    pub(crate) async fn open(
        store: Arc<dyn SpoolStore>,
        key: SpoolKey,
        stream: Option<Stream>,
        block_bytes: usize,
    ) -> Result<Self, ArtifactError> {
        let length = store.length(&key).await?;
        let only = match stream {
            Some(stream) => {
                Some((stream, Cursor::open(&*store, &key).await?.ok_or(ArtifactError::NotSplit)?))
            }
            None => None,
        };
        let size = block_bytes as u64;
        let marks = index::load(&*store, &key, length / size, size).await?;
        let (cache, known_line_start) = (VecDeque::new(), Position::default());
        let mut blocks = Self {
            store,
            key,
            block_bytes,
            length,
            marks,
            only,
            cache,
            ahead: Mutex::default(),
            hidden_end_bytes: 0,
            known_line_start,
        };
        // The index never covers the last, partial block, and may lack more. Those are counted
        // here.
        while (blocks.count() as u64) < length.div_ceil(size) {
            let mut end = blocks.marks[blocks.count()];
            blocks.load(blocks.count(), Some(&mut end)).await?;
            blocks.marks.push(end);
        }
        Ok(blocks)
    }

    pub(crate) fn count(&self) -> usize {
        self.marks.len() - 1
    }

    pub(crate) fn start_of(&self, block: usize) -> Position {
        self.marks[block].position(self.stream())
    }

    pub(crate) fn end(&self) -> Position {
        let end = self.start_of(self.count());
        Position { bytes: end.bytes - self.hidden_end_bytes, ..end }
    }

    /// The block that holds this byte, or [`count`](Self::count) if none does.
    pub(crate) fn block_at(&self, offset: u64) -> usize {
        self.marks.partition_point(|mark| mark.position(self.stream()).bytes <= offset) - 1
    }

    /// The bytes from `offset` to the end of their block. Empty only at the end.
    pub(crate) async fn rest_of_block(&mut self, offset: u64) -> Result<Bytes, ArtifactError> {
        let block = self.block_at(offset);
        let left @ 1.. = self.end().bytes.saturating_sub(offset) else {
            return Ok(Bytes::new());
        };
        let mut bytes = self.get(block).await?.slice(narrow(offset - self.start_of(block).bytes)..);
        bytes.truncate(narrow(left));
        Ok(bytes)
    }

    /// Starts to fetch a block, so that the store works while the previous block is searched.
    pub(crate) async fn read_ahead(&mut self, block: usize) {
        if block < self.count() {
            let mut reading = maybe_done(self.fetch(block));
            poll_immediate(&mut reading).await;
            self.ahead = Mutex::new(Some((block, reading)));
        }
    }

    fn fetch(&self, block: usize) -> Reading {
        let (store, key) = (Arc::clone(&self.store), self.key.clone());
        let start = block as u64 * self.block_bytes as u64;
        let range = start..self.length.min(start + self.block_bytes as u64);
        Box::pin(async move { store.read(&key, range).await })
    }

    /// Reads a range into memory, so the caller must bound its size.
    pub(crate) async fn read(&mut self, range: Range<u64>) -> Result<Bytes, ArtifactError> {
        let wanted = narrow(range.end.min(self.end().bytes).saturating_sub(range.start));
        let mut joined = Vec::new();
        while joined.len() < wanted {
            let mut piece = self.rest_of_block(range.start + joined.len() as u64).await?;
            piece.truncate(wanted - joined.len());
            if piece.len() == wanted {
                return Ok(piece);
            }
            joined.extend_from_slice(&piece);
        }
        Ok(joined.into())
    }

    /// The offset just after this many line feeds, or the end if there are fewer.
    pub(crate) async fn after_line_feeds(&mut self, line_feeds: u64) -> Result<u64, ArtifactError> {
        if line_feeds == self.known_line_start.line_feeds {
            return Ok(self.known_line_start.bytes);
        }
        let is_before = |mark: &Mark| mark.position(self.stream()).line_feeds < line_feeds;
        let block = match self.marks.partition_point(is_before).checked_sub(1) {
            None => return Ok(0),
            Some(block) if block == self.count() => return Ok(self.end().bytes),
            Some(block) => block,
        };
        let (bytes, start) = (self.get(block).await?, self.start_of(block));
        let is_near =
            (start.bytes..=start.bytes + bytes.len() as u64).contains(&self.known_line_start.bytes);
        let from = if is_near { self.known_line_start } else { start };
        let (before, after) = bytes.split_at(narrow(from.bytes - start.bytes));
        let feed = match line_feeds.checked_sub(from.line_feeds + 1) {
            Some(skipped) => {
                memchr::memchr_iter(b'\n', after).nth(narrow(skipped)).map(|at| before.len() + at)
            }
            None => memchr::memrchr_iter(b'\n', before).nth(narrow(from.line_feeds - line_feeds)),
        };
        let bytes = start.bytes + feed.ok_or(ArtifactError::Changed)? as u64 + 1;
        self.known_line_start = Position { bytes, line_feeds };
        Ok(bytes)
    }

    pub(crate) fn stream(&self) -> Option<Stream> {
        self.only.as_ref().map(|(stream, _)| *stream)
    }

    async fn get(&mut self, block: usize) -> Result<Bytes, ArtifactError> {
        let bytes = match self.cache.iter().rfind(|(number, _)| *number == block) {
            Some((_, bytes)) => bytes.clone(),
            None => self.load(block, None).await?,
        };
        let expected = self.start_of(block + 1).bytes - self.start_of(block).bytes;
        if bytes.len() as u64 == expected { Ok(bytes) } else { Err(ArtifactError::Changed) }
    }

    /// Reads a block into the cache, keeping only the chosen stream. If there is a `mark` for the
    /// block's start, it is advanced to the block's end.
    async fn load(
        &mut self,
        block: usize,
        mut mark: Option<&mut Mark>,
    ) -> Result<Bytes, ArtifactError> {
        yield_now().await;
        self.cache.drain(..self.cache.len().saturating_sub(CACHED_BLOCKS - 1));
        let mut offset = block as u64 * self.block_bytes as u64;
        let ahead = self.ahead.get_mut().unwrap_or_else(PoisonError::into_inner);
        let mut bytes = match ahead.take_if(|(number, _)| *number == block) {
            Some((_, MaybeDone::Done(read))) => read,
            Some((_, MaybeDone::Future(reading))) => reading.await,
            _ => self.fetch(block).await,
        }?;
        if let Some((only, map)) = &self.only {
            let (mut cursor, mut chosen) = (map.after(self.marks[block].changes), Vec::new());
            let mut rest = &bytes[..];
            while !rest.is_empty() {
                let Stretch { stream, bytes_left } =
                    cursor.stretch_at(&*self.store, offset).await?;
                let piece;
                (piece, rest) =
                    rest.split_at(bytes_left.map_or(usize::MAX, narrow).min(rest.len()));
                offset += piece.len() as u64;
                if stream == *only {
                    chosen.extend_from_slice(piece);
                }
                if let Some(mark) = &mut mark {
                    mark.advance(stream, piece);
                    mark.changes = cursor.changes();
                }
            }
            bytes = chosen.into();
        } else if let Some(mark) = mark {
            mark.advance(Stream::Stdout, &bytes);
        }
        self.cache.push_back((block, bytes.clone()));
        Ok(bytes)
    }
}

/// Converts to `usize`, saturating.
pub(crate) fn narrow(count: u64) -> usize {
    count.try_into().unwrap_or(usize::MAX)
}

/// A store in memory never waits, and a long search must not keep other tasks from their turn.
async fn yield_now() {
    let mut has_yielded = false;
    poll_fn(|context| {
        if mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
