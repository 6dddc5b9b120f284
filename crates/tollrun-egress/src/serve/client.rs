//! Watches and ends the connection of an HTTP client, whose socket hyper has taken.

use std::io;
use std::os::fd::AsFd;
use std::time::Duration;

use tokio::io::{AsyncWriteExt, Interest};
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::protocol::REQUEST_TIMEOUT;

/// How long a client may go on sending after its last response.
pub(super) const LINGER: Duration = Duration::from_secs(2);

/// A second descriptor of a client's socket.
pub(super) struct Client(pub(super) TcpStream);

impl Client {
    pub(super) fn of(stream: &TcpStream) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        TcpStream::from_std(stream.as_fd().try_clone_to_owned()?.into()).map(Self)
    }

    /// Returns some time after the client has closed its half of the connection.
    ///
    /// A client that is gone cannot be told from one that has only finished sending and still waits for
    /// its response. So the request gets a limited time to finish.
    pub(super) async fn abandoned(&self) -> io::Error {
        while self.0.ready(Interest::READABLE).await.is_ok_and(|ready| !ready.is_read_closed()) {
            // The bytes are for hyper to read. This only clears the readiness, so that the loop waits.
            drop(
                self.0
                    .try_io(Interest::READABLE, || Err::<(), _>(io::ErrorKind::WouldBlock.into())),
            );
        }
        tokio::time::sleep(REQUEST_TIMEOUT).await;
        io::ErrorKind::TimedOut.into()
    }

    /// Ends the connection as `served` has ended.
    pub(super) async fn close(mut self, served: io::Result<()>) -> io::Result<()> {
        // Reset the connection, because a normal close would make a truncated response look complete.
        served.inspect_err(|_| drop(self.0.set_zero_linger()))?;
        // A close with bytes unread is a reset too. A client whose upload was answered early would then fail
        // before it has read that answer.
        self.0.shutdown().await?;
        timeout(LINGER, tokio::io::copy(&mut self.0, &mut tokio::io::sink())).await?.map(drop)
    }
}
