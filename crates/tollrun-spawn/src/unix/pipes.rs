//! The command's standard streams. They are pipes, not sockets, so that `/dev/stderr` reopens.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures_util::FutureExt;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::sync::oneshot;
use tollrun_completion::Stream;

use crate::{Chunk, Input, Launch, Output};

/// A pipe's default capacity.
const SMALL_PIPE: usize = 64 << 10;
/// A pipe grows to this once its command fills it. It does not start so large, because all of a
/// user's pipes share a quota.
const LARGE_PIPE: usize = 512 << 10;

/// The host's ends of a command's standard streams.
#[derive(Debug)]
pub struct Pipes {
    stdin: Option<(Sender, OwnedFd)>,
    outputs: Vec<(Stream, Arc<Receiver>)>,
}

/// The command's ends of its standard streams. Drop this once the command has its own copies.
#[derive(Debug)]
pub struct CommandEnds {
    stdin: OwnedFd,
    stdout: OwnedFd,
    stderr: Option<OwnedFd>,
}

/// The part of the pipes that a [`ProcessTree`](crate::ProcessTree) keeps. Dropping it ends the output,
/// after all that was written by then.
#[derive(Debug)]
pub struct PipeWatch {
    outputs: Vec<(Stream, Arc<Receiver>)>,
    /// While a reader exists, a write cannot raise SIGPIPE in a host that does not ignore it.
    _stdin_reader: Option<OwnedFd>,
    _tree_exists: oneshot::Sender<()>,
    /// It closes when the output has ended or has been dropped.
    output_exists: Option<oneshot::Receiver<()>>,
}

impl Pipes {
    /// Opens the streams that the launch asks for. Call it within a tokio runtime.
    ///
    /// # Errors
    /// The system has no descriptors or memory left.
    pub fn open(launch: &Launch) -> io::Result<(Self, CommandEnds)> {
        let mut pipes = Self { stdin: None, outputs: Vec::new() };
        let ends = CommandEnds {
            stdin: above_stdio(if launch.piped_stdin() {
                pipes.open_input()?
            } else {
                File::open("/dev/null")?.into()
            })?,
            stdout: pipes.open_output(Stream::Stdout)?,
            stderr: launch
                .request()
                .split()
                .then(|| pipes.open_output(Stream::Stderr))
                .transpose()?,
        };
        Ok((pipes, ends))
    }

    /// Gives the input and the output for the [`Child`](crate::Child), and the watch for its tree.
    pub fn into_parts(self) -> (Option<Input>, Output, PipeWatch) {
        let (stdin, stdin_reader) = self.stdin.unzip();
        let (output, watch) = PipeWatch::new(self.outputs, stdin_reader, None);
        (stdin.map(|sender| -> Input { Box::pin(sender) }), output, watch)
    }

    fn open_input(&mut self) -> io::Result<OwnedFd> {
        let (reader, writer) = io::pipe()?;
        self.stdin = Some((Sender::from_owned_fd(writer.into())?, reader.try_clone()?.into()));
        Ok(reader.into())
    }

    fn open_output(&mut self, stream: Stream) -> io::Result<OwnedFd> {
        let (reader, writer) = io::pipe()?;
        self.outputs.push((stream, Arc::new(Receiver::from_owned_fd(reader.into())?)));
        above_stdio(writer.into())
    }
}

/// Moves a descriptor to a number above 2, unless it has one.
///
/// A host with a closed standard stream gets such low numbers for new descriptors. Setting up the
/// command's streams would then overwrite them.
///
/// # Errors
/// The system has no descriptors left.
pub fn above_stdio(descriptor: OwnedFd) -> io::Result<OwnedFd> {
    if descriptor.as_raw_fd() > 2 {
        return Ok(descriptor);
    }
    Ok(rustix::io::fcntl_dupfd_cloexec(descriptor, 3)?)
}

impl CommandEnds {
    /// What is to become the command's descriptors 0, 1 and 2. Each is above 2 itself.
    pub fn stdio(&self) -> [BorrowedFd<'_>; 3] {
        [&self.stdin, &self.stdout, self.stderr.as_ref().unwrap_or(&self.stdout)].map(AsFd::as_fd)
    }
}

impl PipeWatch {
    fn new(
        outputs: Vec<(Stream, Arc<Receiver>)>,
        stdin_reader: Option<OwnedFd>,
        earlier: Option<oneshot::Receiver<()>>,
    ) -> (Output, Self) {
        let ((tree_exists, tree_gone), (exists, output_exists)) =
            (oneshot::channel(), oneshot::channel());
        let pipe = |(stream, receiver)| OutputPipe {
            stream,
            receiver,
            capacity: SMALL_PIPE,
            last_bytes: None,
        };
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
    pub(crate) fn held(&self) -> impl Iterator<Item = &Receiver> {
        self.outputs.iter().map(|(_, receiver)| &**receiver).filter(|receiver| {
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
    stream: Stream,
    receiver: Arc<Receiver>,
    capacity: usize,
    /// Once the tree is gone: how much of what it wrote is still to be read.
    last_bytes: Option<usize>,
}

impl OutputPipe {
    /// Reads what is there. An empty result means that the output has ended.
    fn poll_read(&mut self, context: &mut Context<'_>) -> Poll<io::Result<Bytes>> {
        if let Some(left) = &mut self.last_bytes {
            // Read directly: the runtime may not have noticed these bytes yet.
            let mut buffer = vec![0; self.capacity.min(*left)];
            let count = rustix::io::read(&*self.receiver, &mut buffer)?;
            buffer.truncate(count);
            *left -= count;
            return Poll::Ready(Ok(buffer.into()));
        }
        loop {
            ready!(self.receiver.poll_read_ready(context))?;
            // Allocated only now, so that an idle run holds no buffer.
            let mut buffer = Vec::with_capacity(self.room()?);
            match self.receiver.try_read_buf(&mut buffer) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => continue,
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
        let waiting = rustix::io::ioctl_fionread(&*self.receiver)?;
        Ok(usize::try_from(waiting).unwrap_or(usize::MAX).clamp(1, LARGE_PIPE))
    }

    /// If that fails, the pipe only stays as it is.
    fn enlarge(&mut self) {
        #[cfg(target_os = "linux")]
        let _ = rustix::pipe::fcntl_setpipe_size(&*self.receiver, LARGE_PIPE);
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
                let waiting = rustix::io::ioctl_fionread(&*pipe.receiver)?;
                pipe.last_bytes = Some(usize::try_from(waiting).unwrap_or(usize::MAX));
            }
        }
        // The pipes take turns, so that a flood on one cannot starve the other.
        for _ in 0..self.open.len() {
            let Some(mut pipe) = self.open.pop_front() else { break };
            match pipe.poll_read(context)? {
                Poll::Ready(bytes) if bytes.is_empty() => {}
                Poll::Ready(bytes) => {
                    let chunk = Chunk::new(pipe.stream, bytes);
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
