//! Announces the writes to a file, through inotify.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_util::Stream;
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use tokio::net::unix::pipe::Receiver;

use super::blocking::close_in_background;
use crate::Appends;

/// It is `None` only while this is being dropped.
struct Events(Option<Receiver>);

/// It fails if the user has as many inotify instances as the system allows.
pub(super) fn appends_to(file: &Path) -> io::Result<Appends> {
    let events = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
    inotify::add_watch(&events, file, WatchFlags::MODIFY)?;
    // It is no pipe, but it is waited for and read just as one is.
    Ok(Box::pin(Events(Some(Receiver::from_owned_fd_unchecked(events)?))))
}

impl Stream for Events {
    type Item = ();

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<()>> {
        while let Some(events) = &self.0
            && ready!(events.poll_read_ready(context)).is_ok()
        {
            match events.try_read(&mut [0; 256]) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                read => return Poll::Ready(read.ok().map(drop)),
            }
        }
        Poll::Ready(None)
    }
}

impl Drop for Events {
    /// Closing an inotify instance takes some milliseconds.
    fn drop(&mut self) {
        close_in_background(self.0.take());
    }
}
