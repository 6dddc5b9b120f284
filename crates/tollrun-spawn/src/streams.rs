//! A command's input and output.

use std::io;
use std::pin::Pin;

use bytes::Bytes;
use futures_util::stream;
use tokio::io::AsyncWrite;
use tollrun_completion::Stream;

/// A command's output, in arrival order. Once the child is finished or dropped, it gives what was
/// already written and then ends, even if something still holds the pipe.
pub type Output = Pin<Box<dyn stream::Stream<Item = io::Result<Chunk>> + Send>>;

/// A command's standard input. Dropping it gives the command end-of-file.
pub type Input = Pin<Box<dyn AsyncWrite + Send>>;

/// Bytes that a command wrote. A chunk may end in the middle of a line or a character.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Chunk {
    /// Where it wrote them.
    pub stream: Stream,
    /// What it wrote.
    pub bytes: Bytes,
}

impl Chunk {
    /// Bytes from one stream.
    pub fn new(stream: Stream, bytes: impl Into<Bytes>) -> Self {
        Self { stream, bytes: bytes.into() }
    }
}
