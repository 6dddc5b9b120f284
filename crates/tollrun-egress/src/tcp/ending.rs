//! Lets a client see that its server has closed TLS without `close_notify`.
//!
//! A body with neither a length nor chunks ends with its connection, and only that alert proves that it is whole
//! (RFC 9112, section 9.8). Many servers leave the alert out, so some clients insist on it and others do not. The
//! proxy cannot know better than they do, and ends such a body in the way that the server has.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// What is known about the end of a server's connection.
#[derive(Default)]
pub(crate) struct Ending {
    pub(crate) ends_a_body: AtomicBool,
    pub(crate) lacks_close_notify: AtomicBool,
}

/// A client's stream, which sends no `close_notify` after a body that may have been cut short.
pub(crate) struct EndsLikeTheServer<Stream> {
    pub(crate) stream: Stream,
    pub(crate) ending: Arc<Ending>,
}

impl<Stream: AsyncRead + Unpin> AsyncRead for EndsLikeTheServer<Stream> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl<Stream: AsyncWrite + Unpin> AsyncWrite for EndsLikeTheServer<Stream> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        pieces: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(context, pieces)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.ending.ends_a_body.load(Relaxed) && self.ending.lacks_close_notify.load(Relaxed) {
            return self.poll_flush(context);
        }
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
