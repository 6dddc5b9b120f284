//! A connection to an HTTP server that forgives two things which servers commonly do.

use std::io::{self, ErrorKind, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::ending::Ending;

/// A server that refuses an upload answers, and closes without reading the rest. Writing then fails, while the
/// answer still waits to be read. So a failed write counts as done, and reading tells what has happened.
///
/// Many servers also close TLS without saying so. That counts as the end, since HTTP notices a body that is short of
/// its length or its last chunk. For any other body, the [`Ending`] records it.
pub(crate) struct Lenient<Stream> {
    pub(crate) stream: Stream,
    ending: Arc<Ending>,
    /// A failure that came after some bytes, and that the next read is to give.
    failure: Option<io::Error>,
}

impl<Stream> Lenient<Stream> {
    pub(crate) fn new(stream: Stream) -> Self {
        Self::recording(stream, Arc::default())
    }

    pub(crate) fn recording(stream: Stream, ending: Arc<Ending>) -> Self {
        Self { stream, ending, failure: None }
    }
}

impl<Stream: AsyncRead + Unpin> AsyncRead for Lenient<Stream> {
    /// It reads all that has come. TLS gives one record at a time, and passing each on by itself is slow.
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let start = buffer.filled().len();
        while buffer.remaining() > 0 && self.failure.is_none() {
            let before = buffer.filled().len();
            match Pin::new(&mut self.stream).poll_read(context, buffer) {
                Poll::Pending if before == start => return Poll::Pending,
                Poll::Ready(Ok(())) if buffer.filled().len() > before => {}
                Poll::Ready(Err(error)) if error.kind() == ErrorKind::UnexpectedEof => {
                    self.ending.lacks_close_notify.store(true, Relaxed);
                    break;
                }
                Poll::Ready(Err(error)) => self.failure = Some(error),
                _ => break,
            }
        }
        Poll::Ready(self.failure.take_if(|_| buffer.filled().len() == start).map_or(Ok(()), Err))
    }
}

impl<Stream: AsyncWrite + Unpin> AsyncWrite for Lenient<Stream> {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        pieces: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write_vectored(context, pieces);
        written
            .map(|written| Ok(written.unwrap_or_else(|_| pieces.iter().map(|it| it.len()).sum())))
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context).map(|_| Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context).map(|_| Ok(()))
    }
}
