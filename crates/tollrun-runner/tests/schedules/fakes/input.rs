//! Both ends of the command's input: the caller's reader, and the command's pipe.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures_util::stream::{self, BoxStream, StreamExt};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::paths::{Branch, Step};
use crate::schedule::{Call, Fate, OnInput};
use crate::world::{ERROR, World};

/// It takes at most so many bytes in one write, as a pipe that is nearly full does.
const BYTES_PER_WRITE: usize = 3;

struct Reader(BoxStream<'static, io::Result<[u8; 5]>>);

struct Pipe(Arc<World>);

pub(crate) fn reader(world: Arc<World>, reads: Vec<Call>) -> impl AsyncRead + Send {
    let reads = stream::unfold((world, reads.into_iter().zip(0..)), async |(world, mut reads)| {
        let Some((call, nth)) = reads.next() else {
            world.facts().input.is_whole = true;
            return None;
        };
        // Input may take as long as it likes, so a reader that hangs is no error.
        let read = world.play(Step::ReadInput, call, ERROR.filter(|_| call.1 != Fate::Hang)).await;
        let read = read.map(|()| [nth; 5]).inspect(|bytes| world.facts().input.given.extend(bytes));
        Some((read, (world, reads)))
    });
    Reader(reads.boxed())
}

pub(super) fn pipe(world: Arc<World>) -> tollrun_spawn::Input {
    Box::pin(Pipe(world))
}

impl AsyncRead for Reader {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let read = ready!(self.0.poll_next_unpin(context)).transpose();
        Poll::Ready(read.map(|bytes| bytes.iter().for_each(|bytes| buffer.put_slice(bytes))))
    }
}

impl AsyncWrite for Pipe {
    fn poll_write(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let (world, received) = (&self.0, self.0.facts().input.received.len());
        match world.schedule.process.on_input {
            OnInput::IgnoreAfter(room) if received >= room => {
                world.take(Branch::CommandLeftItsInputUnread);
                Poll::Pending
            }
            OnInput::CloseAfter(wanted) if received >= wanted => {
                world.take(Branch::CommandClosedItsInput);
                Poll::Ready(Err(io::ErrorKind::BrokenPipe.into()))
            }
            _ => {
                let taken = &bytes[..bytes.len().min(BYTES_PER_WRITE)];
                world.facts().input.received.extend(taken);
                Poll::Ready(Ok(taken.len()))
            }
        }
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

impl Drop for Pipe {
    fn drop(&mut self) {
        let facts = &mut *self.0.facts();
        facts.input.saw_the_end = !facts.swept;
    }
}
