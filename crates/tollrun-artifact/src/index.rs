//! The index: a side artifact that says how many bytes and lines come before each block of output.
//!
//! After [`HEADER`] comes a [`Mark`] for the end of each whole block. Output of less than one block
//! has no index. The index only saves time: where it is missing or implausible, a reader counts the
//! blocks itself.

use bytes::{BufMut, BytesMut};
use tollrun_completion::Stream;
use tollrun_spool::{InvalidKey, SpoolError, SpoolKey, SpoolStore};

use crate::ArtifactError;

pub(crate) const HEADER: &[u8] = b"tollrun-index 1\n";
pub(crate) const BLOCK_BYTES: usize = 1 << 20;
const MARK_BYTES: usize = 5 * size_of::<u64>();

pub(crate) fn key_beside(output: &SpoolKey) -> Result<SpoolKey, InvalidKey> {
    format!("{output}.index").parse()
}

/// How much of one stream, or of both, lies before some point.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Position {
    pub(crate) bytes: u64,
    pub(crate) line_feeds: u64,
}

/// A point in the output.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Mark {
    stdout: Position,
    stderr: Position,
    /// How many entries of the stream map lie before it.
    pub(crate) changes: u64,
}

impl Mark {
    /// Moves the mark past these bytes.
    pub(crate) fn advance(&mut self, stream: Stream, bytes: &[u8]) {
        let position = if stream == Stream::Stdout { &mut self.stdout } else { &mut self.stderr };
        position.bytes += bytes.len() as u64;
        position.line_feeds += memchr::memchr_iter(b'\n', bytes).count() as u64;
    }

    pub(crate) fn position(&self, only: Option<Stream>) -> Position {
        match only {
            Some(Stream::Stdout) => self.stdout,
            Some(Stream::Stderr) => self.stderr,
            None => Position {
                bytes: self.stdout.bytes + self.stderr.bytes,
                line_feeds: self.stdout.line_feeds + self.stderr.line_feeds,
            },
        }
    }

    pub(crate) fn write_to(&self, buffer: &mut BytesMut) {
        self.numbers().into_iter().for_each(|number| buffer.put_u64_le(number));
    }

    fn numbers(&self) -> [u64; 5] {
        let Self { stdout, stderr, changes } = *self;
        [stdout.bytes, stdout.line_feeds, stderr.bytes, stderr.line_feeds, changes]
    }

    /// Decodes the mark that follows this one. Returns `None` if it cannot be right: the two
    /// streams must together grow by exactly one block, and neither by more line feeds than bytes.
    fn next(&self, stored: &[u8; MARK_BYTES], block_bytes: u64) -> Option<Self> {
        let numbers = stored.as_chunks().0;
        let number = |index: usize| u64::from_le_bytes(numbers[index]);
        let growth = |index: usize| {
            number(index).checked_sub(self.numbers()[index]).filter(|&it| it <= block_bytes)
        };
        let fits = growth(0)? + growth(2)? == block_bytes
            && growth(1)? <= growth(0)?
            && growth(3)? <= growth(2)?;
        growth(4).filter(|_| fits).map(|_| Self {
            stdout: Position { bytes: number(0), line_feeds: number(1) },
            stderr: Position { bytes: number(2), line_feeds: number(3) },
            changes: number(4),
        })
    }
}

/// Loads the marks of up to `blocks` blocks, after one for the start. It stops at the first bad
/// one.
pub(crate) async fn load(
    store: &dyn SpoolStore,
    output: &SpoolKey,
    blocks: u64,
    block_bytes: u64,
) -> Result<Vec<Mark>, ArtifactError> {
    let mut marks = vec![Mark::default()];
    if blocks == 0 {
        return Ok(marks);
    }
    let end = HEADER.len() as u64 + blocks * MARK_BYTES as u64;
    let stored = match store.read(&key_beside(output)?, 0..end).await {
        Err(SpoolError::NotFound(_)) => return Ok(marks),
        stored => stored?,
    };
    let entries = stored.strip_prefix(HEADER).unwrap_or_default().as_chunks().0;
    marks.extend(entries.iter().scan(Mark::default(), |mark, entry| {
        mark.next(entry, block_bytes).inspect(|next| *mark = *next)
    }));
    Ok(marks)
}
