//! Opens the command's standard streams. Unless they are a terminal, they are pipes and not sockets, so
//! that `/dev/stderr` reopens.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::sync::Arc;

use tokio::net::unix::pipe::Sender;
use tollrun_completion::Stream;

use super::open_input::{Device, Started, nonblocking};
use super::output::{PipeWatch, Source};
use crate::{Input, Launch, OpenInput, Output};

/// The host's ends of a command's standard streams.
#[derive(Debug)]
pub struct Pipes {
    stdin: Option<(Sender, OwnedFd)>,
    open_input: Option<Device>,
    outputs: Vec<Source>,
}

/// The command's ends of its standard streams. Drop this once the command has its own copies.
#[derive(Debug)]
pub struct CommandEnds {
    stdin: OwnedFd,
    stdout: OwnedFd,
    stderr: Option<OwnedFd>,
}

impl Pipes {
    /// Opens the streams that the launch asks for. Call it within a tokio runtime.
    ///
    /// # Errors
    /// The system has no descriptors or memory left.
    pub fn open(launch: &Launch) -> io::Result<(Self, CommandEnds)> {
        let mut pipes = Self { stdin: None, open_input: None, outputs: Vec::new() };
        if let Some(size) = launch.request().terminal() {
            let (device, end) = Device::terminal(size)?;
            let (stream, receiver) = (Stream::Stdout, Arc::clone(&device.writer));
            pipes.outputs.push(Source { stream, receiver, is_terminal: true });
            pipes.open_input = Some(device);
            let (stdin, stdout) = (above_stdio(end.try_clone()?)?, above_stdio(end)?);
            return Ok((pipes, CommandEnds { stdin, stdout, stderr: None }));
        }
        let ends = CommandEnds {
            stdin: above_stdio(if launch.request().open_stdin() {
                let (device, end) = Device::pipe()?;
                pipes.open_input = Some(device);
                end
            } else if launch.piped_stdin() {
                pipes.open_stdin()?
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

    /// The path of the command's terminal, if it has one. The spawner must make that its controlling one.
    pub fn terminal(&self) -> Option<&Path> {
        self.open_input.as_ref()?.terminal.as_deref()
    }

    /// Takes the input of a command that takes input. All of its processes descend from `first`.
    pub fn take_open_input(&mut self, first: i32) -> Option<Arc<dyn OpenInput>> {
        Some(Arc::new(Started::new(self.open_input.take()?, first)))
    }

    /// Gives the input and the output for the [`Child`](crate::Child), and the watch for its tree.
    pub fn into_parts(self) -> (Option<Input>, Output, PipeWatch) {
        let (stdin, stdin_reader) = self.stdin.unzip();
        let (output, watch) = PipeWatch::new(self.outputs, stdin_reader, None);
        (stdin.map(|sender| -> Input { Box::pin(sender) }), output, watch)
    }

    fn open_stdin(&mut self) -> io::Result<OwnedFd> {
        let (reader, writer) = io::pipe()?;
        self.stdin = Some((Sender::from_owned_fd(writer.into())?, reader.try_clone()?.into()));
        Ok(reader.into())
    }

    fn open_output(&mut self, stream: Stream) -> io::Result<OwnedFd> {
        let (reader, writer) = io::pipe()?;
        let receiver = nonblocking(reader.into())?;
        self.outputs.push(Source { stream, receiver, is_terminal: false });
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
