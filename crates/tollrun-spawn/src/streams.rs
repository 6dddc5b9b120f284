//! A command's input and output.

use std::io;
use std::pin::Pin;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::stream;
use tokio::io::AsyncWrite;
use tollrun_completion::{Stream, TerminalSize};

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

/// The input of a command that [takes input](crate::Request::takes_input) while it runs: a terminal, or a
/// pipe that stays open. Dropping a pipe's gives the command end-of-file.
#[async_trait]
pub trait OpenInput: Send + Sync + 'static {
    /// Waits until there is room, writes at least one of the bytes, and says how many. If the future is
    /// dropped, it has written none.
    ///
    /// # Errors
    /// The input has failed.
    async fn write(&self, bytes: &[u8]) -> io::Result<usize>;

    /// Whether a process is blocked on this input, with nothing queued there. For a terminal, all output
    /// must also have been read. If it cannot be told, the answer is no.
    async fn is_awaited(&self) -> bool {
        false
    }

    /// How many bytes a line can have at this moment, without its end. `None` stands for any number.
    fn longest_line(&self) -> Option<usize> {
        None
    }

    /// The bytes that end a line at this moment, or discard it.
    fn line_ends(&self) -> Vec<u8> {
        b"\r\n".into()
    }

    /// Whether a terminal holds input that the command could read, and has not.
    fn has_unread(&self) -> bool {
        false
    }

    /// Changes a terminal's size, and tells the command.
    fn resize(&self, _size: TerminalSize) {}
}
