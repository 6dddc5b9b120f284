//! Reads and writes tollrun's own standard streams.
//!
//! Their other ends may stall, so the calls are made off the thread that watches the run. The
//! streams may also be in non-blocking mode, as Node leaves them. That mode is shared with the
//! caller, so it is coped with and never changed.

use std::io::{self, Cursor};
use std::os::fd::AsFd;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use anyhow::Context as _;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use tokio::io::{AsyncRead, ReadBuf};
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;
use tollrun::Stream;

use super::limits;

const CHUNK_BYTES: usize = 64 << 10;

pub(crate) async fn write(
    stream: Stream,
    bytes: impl AsRef<[u8]> + Send + Sync + 'static,
) -> io::Result<()> {
    if bytes.as_ref().is_empty() {
        return Ok(());
    }
    let bytes = Arc::new(bytes);
    let shared = Arc::clone(&bytes);
    let write = move || write_now(stream, (*shared).as_ref());
    match limits::catch_thread_spawn_panic(|| spawn_blocking(write)) {
        Ok(written) => written.await?,
        // No thread can be started. Blocking is better than losing the record that reports this.
        Err(_) => write_now(stream, (*bytes).as_ref()),
    }
}

/// Writes on the calling thread, which blocks. Use it only when no run is being watched.
pub(crate) fn write_now(stream: Stream, bytes: &[u8]) -> io::Result<()> {
    match stream {
        Stream::Stdout => write_all(io::stdout(), bytes),
        Stream::Stderr => write_all(io::stderr(), bytes),
    }
}

pub(crate) async fn print(bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> anyhow::Result<()> {
    write(Stream::Stdout, bytes).await.context("cannot write to stdout")
}

fn write_all(stream: impl AsFd, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match nix::unistd::write(&stream, bytes) {
            Ok(count) => bytes = &bytes[count..],
            Err(Errno::EAGAIN | Errno::EINTR) => wait_for(&stream, PollFlags::POLLOUT),
            Err(errno) => return Err(errno.into()),
        }
    }
    Ok(())
}

fn wait_for(stream: impl AsFd, readiness: PollFlags) {
    // If polling fails, the caller's next attempt reports the real error.
    let _ = poll(&mut [PollFd::new(stream.as_fd(), readiness)], PollTimeout::NONE);
}

#[derive(Default)]
pub(crate) struct Stdin {
    /// Reading starts only when the command does, since a question may be answered there first.
    chunks: Option<mpsc::Receiver<io::Result<Vec<u8>>>>,
    chunk: Cursor<Vec<u8>>,
}

pub(crate) fn stdin() -> Stdin {
    Stdin::default()
}

impl AsyncRead for Stdin {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Self { chunks, chunk } = self.get_mut();
        let chunks = match chunks {
            Some(chunks) => chunks,
            None => chunks.insert(start_reading()?),
        };
        if chunk.position() == chunk.get_ref().len() as u64 {
            let next = ready!(chunks.poll_recv(context)).transpose()?;
            *chunk = Cursor::new(next.unwrap_or_default());
        }
        Pin::new(chunk).poll_read(context, buffer)
    }
}

fn start_reading() -> io::Result<mpsc::Receiver<io::Result<Vec<u8>>>> {
    let (sender, chunks) = mpsc::channel(1);
    limits::start_thread(move || {
        let mut buffer = vec![0; CHUNK_BYTES];
        loop {
            match nix::unistd::read(io::stdin(), &mut buffer) {
                Ok(0) => return,
                Ok(count) => {
                    if sender.blocking_send(Ok(buffer[..count].to_vec())).is_err() {
                        return;
                    }
                }
                Err(Errno::EAGAIN | Errno::EINTR) => wait_for(io::stdin(), PollFlags::POLLIN),
                Err(errno) => return drop(sender.blocking_send(Err(errno.into()))),
            }
        }
    })?;
    Ok(chunks)
}
