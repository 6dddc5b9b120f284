//! Catches the signals that ask tollrun to stop.

use std::future::poll_fn;
use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::task::Poll;

use nix::sys::signal::Signal::{self, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXFSZ};
use tokio::signal::unix::{self, SignalKind};

/// The signals that ask tollrun to stop.
pub(crate) struct Signals {
    listeners: Vec<(Signal, unix::Signal)>,
}

impl Signals {
    /// From here on, these signals no longer end the process.
    pub(crate) fn catch() -> io::Result<Self> {
        let listen = |signal: Signal| unix::signal(SignalKind::from_raw(signal as i32));
        // These two only need a handler, which stays installed after its listener is dropped. If
        // SIGCHLD were left ignored, as a parent can leave it, the command's wait status would be
        // lost. SIGXFSZ would kill tollrun, where a failed write can be reported instead.
        for signal in [SIGCHLD, SIGXFSZ] {
            drop(listen(signal)?);
        }
        // The runtime hears of a signal by a write to a socket. If an outer sandbox refuses that,
        // the signals are left to end the process, and a sandboxed command ends with it.
        if UnixStream::pair().is_ok_and(|(mut one, _other)| one.write(&[0]).is_err()) {
            return Ok(Self { listeners: Vec::new() });
        }
        let stops = [SIGINT, SIGTERM, SIGHUP, SIGQUIT].into_iter();
        stops
            .map(|signal| Ok((signal, listen(signal)?)))
            .collect::<io::Result<_>>()
            .map(|listeners| Self { listeners })
    }

    pub(crate) async fn next(&mut self) -> Signal {
        poll_fn(|context| {
            let arrived = self.listeners.iter_mut().find_map(|(signal, listener)| {
                listener.poll_recv(context).is_ready().then_some(*signal)
            });
            arrived.map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }
}
