//! Copies a connection's bytes, with half-closes and resets, as if its ends were connected directly.

use std::io::{self, ErrorKind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::sync::watch;

const BUFFER_BYTES: usize = 256 << 10;
const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);

/// Counts the connections on which bytes from the command may still be on their way out.
#[derive(Clone, Debug, Default)]
pub(crate) struct Uploads {
    /// No value is ever sent. The channel is used because it counts its receivers, and can wait for
    /// the last one to be dropped.
    guards: watch::Sender<()>,
}

/// Counts as one of the [`Uploads`] until it is dropped.
pub(crate) type UploadGuard = watch::Receiver<()>;

impl Uploads {
    pub(crate) fn begin(&self) -> UploadGuard {
        self.guards.subscribe()
    }

    /// Waits for the uploads to end. Returns a note for the user if some did not end in time.
    pub(crate) async fn drain(&self) -> Option<String> {
        tokio::time::timeout(DRAIN_TIMEOUT, self.guards.closed()).await.err()?;
        let count = self.guards.receiver_count();
        Some(format!(
            "[network] {count} connections were reset before all that the command sent was out"
        ))
    }
}

struct Connection {
    /// The socket that leads to the command.
    inside: TcpStream,
    outside: TcpStream,
    /// Whether a read or a write has failed, in either direction.
    is_broken: AtomicBool,
    /// Whether the copy from the command has come to its end.
    has_sent_all: AtomicBool,
}

/// Copies in both directions until both have ended. When one ends, its receiver is told, and the
/// other direction goes on.
pub(crate) async fn relay(
    inside: TcpStream,
    outside: TcpStream,
    upload: UploadGuard,
) -> io::Result<()> {
    let connection =
        Connection { inside, outside, is_broken: false.into(), has_sent_all: false.into() };
    connection.inside.set_nodelay(true)?;
    connection.outside.set_nodelay(true)?;
    let send = async {
        let _counted_until_sent = upload;
        connection
            .copy(&connection.inside, &connection.outside)
            .await
            .map(|()| connection.has_sent_all.store(true, Relaxed))
    };
    let copied = tokio::try_join!(send, connection.copy(&connection.outside, &connection.inside));
    copied.map(drop).inspect_err(|_| connection.is_broken.store(true, Relaxed))
}

impl Connection {
    /// Copies one direction. It fails only if reading from `from` fails. A failed write is no
    /// error, because that would also stop the other direction, which may still have bytes from
    /// `to` to deliver.
    async fn copy(&self, from: &TcpStream, to: &TcpStream) -> io::Result<()> {
        loop {
            from.readable().await?;
            // Allocated only now, so that an idle connection holds no buffer.
            let mut buffer = Vec::with_capacity(BUFFER_BYTES);
            match from.try_read_buf(&mut buffer) {
                // After a failure the end is not passed on, so that `drop` can send a reset instead.
                Ok(0) if self.is_broken.load(Relaxed) => return Ok(()),
                Ok(0) => break,
                Ok(_) if write_all(to, &buffer).await.is_ok() => {}
                Ok(_) => {
                    self.is_broken.store(true, Relaxed);
                    return Ok(());
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Err(error) => return Err(error),
            }
        }
        // Pass the end of the stream on. If `to` has gone, the copy in the other direction notices.
        let _ = rustix::net::shutdown(to, rustix::net::Shutdown::Write);
        Ok(())
    }
}

async fn write_all(to: &TcpStream, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        to.writable().await?;
        match to.try_write(bytes) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            written => bytes = &bytes[written?..],
        }
    }
    Ok(())
}

impl Drop for Connection {
    /// Resets the side whose transfer broke off, because a normal close would make a truncated
    /// transfer look complete. A linger time of zero turns the close into a reset.
    fn drop(&mut self) {
        if *self.is_broken.get_mut() {
            drop(self.inside.set_zero_linger());
        }
        if !*self.has_sent_all.get_mut() {
            drop(self.outside.set_zero_linger());
        }
    }
}
