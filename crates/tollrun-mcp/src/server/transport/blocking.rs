//! Blocking reads and writes for the transport's two threads.

use std::io;
use std::os::fd::AsFd;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

/// Makes a read or a write block, also on a stream that the client left in non-blocking mode.
pub(super) fn blocking(
    stream: impl AsFd,
    readiness: PollFlags,
    mut attempt: impl FnMut() -> nix::Result<usize>,
) -> io::Result<usize> {
    loop {
        match attempt() {
            Err(nix::Error::EAGAIN | nix::Error::EINTR) => {
                // If polling fails, the next attempt reports the real error.
                let _ = poll(&mut [PollFd::new(stream.as_fd(), readiness)], PollTimeout::NONE);
            }
            result => return Ok(result?),
        }
    }
}
