//! Reads a command's output from its pipes or its terminal.

use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures_util::FutureExt;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use rustix::buffer::spare_capacity;
use rustix::io::Errno;
use tokio::io::unix::AsyncFd;
use tokio::sync::oneshot;
use tollrun_completion::Stream;

use crate::{Chunk, Output};

/// A pipe's default capacity.
const SMALL_PIPE: usize = 64 << 10;
/// A pipe grows to this once its command fills it. It does not start so large, because all of a
/// user's pipes share a quota.
const LARGE_PIPE: usize = 512 << 10;

/// A terminal cannot tell how much it holds, but that is less than this.
const MOST_IN_A_TERMINAL: usize = 256 << 10;

/// The host's end of a pipe, or a terminal's master.
#[derive(Clone, Debug)]
pub(super) struct Source {
    pub(super) stream: Stream,
    pub(super) receiver: Arc<AsyncFd<OwnedFd>>,
    pub(super) is_terminal: bool,
}

/// The part of the pipes that a [`ProcessTree`](crate::ProcessTree) keeps. Dropping it ends the output,
/// after all that was written by then.
#[derive(Debug)]
pub struct PipeWatch {
    outputs: Vec<Source>,
    /// While a reader exists, a write cannot raise SIGPIPE in a host that does not ignore it.
    _stdin_reader: Option<OwnedFd>,
    _tree_exists: oneshot::Sender<()>,
    /// It closes when the output has ended or has been dropped.
    output_exists: Option<oneshot::Receiver<()>>,
}

impl PipeWatch {
    pub(super) fn new(
        outputs: Vec<Source>,
        stdin_reader: Option<OwnedFd>,
        earlier: Option<oneshot::Receiver<()>>,
    ) -> (Output, Self) {
        let ((tree_exists, tree_gone), (exists, output_exists)) =
            (oneshot::channel(), oneshot::channel());
        let pipe = |source| OutputPipe { source, capacity: SMALL_PIPE, last_bytes: None };
        let open = outputs.iter().cloned().map(pipe).collect();
        let output = PipeOutput { open, tree_gone: Some(tree_gone), earlier, exists: Some(exists) };
        let output_exists = Some(output_exists);
        let watch =
            Self { outputs, _stdin_reader: stdin_reader, _tree_exists: tree_exists, output_exists };
        (Box::pin(output), watch)
    }

    /// Gives a second output from the same pipes, with a watch of its own, for a
    /// [hand-over](crate::ProcessTree::hand_over). It takes up exactly where the first one ends.
    pub fn continue_output(&mut self) -> (Output, Self) {
        Self::new(self.outputs.clone(), None, self.output_exists.take())
    }

    /// The output pipes that some process can still write to.
    pub(crate) fn held(&self) -> impl Iterator<Item = &AsyncFd<OwnedFd>> {
        let pipes = self.outputs.iter().filter(|source| !source.is_terminal);
        pipes.map(|source| &*source.receiver).filter(|receiver| {
            let mut fds = [PollFd::new(receiver.as_fd(), PollFlags::POLLIN)];
            let events = poll(&mut fds, PollTimeout::ZERO).ok().and(fds[0].revents());
            !events.is_some_and(|events| events.contains(PollFlags::POLLHUP))
        })
    }

    pub(crate) fn are_held(&self) -> bool {
        self.held().next().is_some()
    }
}

#[derive(Debug)]
struct OutputPipe {
    source: Source,
    capacity: usize,
    /// Once the tree is gone: how much of what it wrote is still to be read.
    last_bytes: Option<usize>,
}

impl OutputPipe {
    /// Reads what is there. An empty result means that the output has ended.
    fn poll_read(&mut self, context: &mut Context<'_>) -> Poll<io::Result<Bytes>> {
        let receiver = Arc::clone(&self.source.receiver);
        if let Some(left) = &mut self.last_bytes {
            // Read directly: the runtime may not have noticed these bytes yet.
            let mut buffer = vec![0; self.capacity.min(*left)];
            let count = match rustix::io::read(&*receiver, &mut buffer) {
                Err(Errno::AGAIN | Errno::IO) => 0,
                count => count?,
            };
            buffer.truncate(count);
            *left -= count;
            return Poll::Ready(Ok(buffer.into_boxed_slice().into()));
        }
        loop {
            let mut readiness = ready!(receiver.poll_read_ready(context))?;
            // Allocated only now, so that an idle run holds no buffer.
            let mut buffer = Vec::with_capacity(self.room()?);
            match rustix::io::read(&*receiver, spare_capacity(&mut buffer)) {
                Err(Errno::AGAIN) => {
                    readiness.clear_ready();
                    continue;
                }
                // This is how a terminal says that nobody has its other side open.
                Err(Errno::IO) => {}
                Ok(SMALL_PIPE) if self.capacity == SMALL_PIPE => self.enlarge(),
                result => drop(result?),
            }
            return Poll::Ready(Ok(buffer.into_boxed_slice().into()));
        }
    }

    /// How large a buffer the next read needs. If every buffer were large, each small chunk that
    /// waits in a queue would keep a page of memory.
    fn room(&self) -> io::Result<usize> {
        if self.capacity == SMALL_PIPE {
            return Ok(SMALL_PIPE);
        }
        let waiting = rustix::io::ioctl_fionread(&*self.source.receiver)?;
        Ok(usize::try_from(waiting).unwrap_or(usize::MAX).clamp(1, LARGE_PIPE))
    }

    /// If that fails, the pipe only stays as it is.
    fn enlarge(&mut self) {
        #[cfg(target_os = "linux")]
        let _ = rustix::pipe::fcntl_setpipe_size(&*self.source.receiver, LARGE_PIPE);
        self.capacity = LARGE_PIPE;
    }
}

struct PipeOutput {
    open: VecDeque<OutputPipe>,
    tree_gone: Option<oneshot::Receiver<()>>,
    /// It closes when the output that this one continues has ended.
    earlier: Option<oneshot::Receiver<()>>,
    /// It is dropped when this output ends.
    exists: Option<oneshot::Sender<()>>,
}

impl futures_util::Stream for PipeOutput {
    type Item = io::Result<Chunk>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if let Some(earlier) = &mut self.earlier {
            let _closed = ready!(earlier.poll_unpin(context));
            self.earlier = None;
        }
        if self.tree_gone.take_if(|gone| gone.poll_unpin(context).is_ready()).is_some() {
            // The output ends after the bytes that are in the pipes now, and not after some time. So
            // a slow reader loses nothing, and an escaped process that keeps writing delays nothing.
            for pipe in &mut self.open {
                pipe.last_bytes = Some(if pipe.source.is_terminal {
                    MOST_IN_A_TERMINAL
                } else {
                    rustix::io::ioctl_fionread(&*pipe.source.receiver)?
                        .try_into()
                        .unwrap_or(usize::MAX)
                });
            }
        }
        // The pipes take turns, so that a flood on one cannot starve the other.
        for _ in 0..self.open.len() {
            let Some(mut pipe) = self.open.pop_front() else { break };
            match pipe.poll_read(context)? {
                Poll::Ready(bytes) if bytes.is_empty() => {}
                Poll::Ready(bytes) => {
                    let chunk = Chunk::new(pipe.source.stream, bytes);
                    self.open.push_back(pipe);
                    return Poll::Ready(Some(Ok(chunk)));
                }
                Poll::Pending => self.open.push_back(pipe),
            }
        }
        if !self.open.is_empty() {
            return Poll::Pending;
        }
        self.exists = None;
        Poll::Ready(None)
    }
}
