//! Copies a connection's bytes, with half-closes and resets, as if its ends were connected directly.

use std::io::{self, ErrorKind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::watch;

use super::lenient::Lenient;
use super::splice::{self, Failure};

const BUFFER_BYTES: usize = 256 << 10;
/// A read of this much shows that bytes come faster than they go.
const FAST_BYTES: usize = 60 << 10;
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

/// The same for a connection that goes through an upstream proxy's TLS, which cannot pass a reset on.
pub(crate) async fn relay_over_tls(
    mut inside: TcpStream,
    outside: impl AsyncRead + AsyncWrite,
    upload: UploadGuard,
) -> io::Result<()> {
    inside.set_nodelay(true)?;
    let (mut from_inside, mut to_inside) = inside.split();
    let (from_outside, mut to_outside) = tokio::io::split(outside);
    // A close without `close_notify` is passed on as a plain close, since a reset would discard what the client has
    // yet to get. The protocol inside the tunnel notices a cut, as it must behind any other proxy.
    let mut from_outside = Lenient::new(from_outside);
    let send = async {
        let _counted_until_sent = upload;
        tokio::io::copy(&mut from_inside, &mut to_outside).await?;
        to_outside.shutdown().await
    };
    let receive = async {
        tokio::io::copy(&mut from_outside, &mut to_inside).await?;
        to_inside.shutdown().await
    };
    let copied = tokio::try_join!(send, receive);
    copied.map(drop).inspect_err(|_| drop(inside.set_zero_linger()))
}

impl Connection {
    /// Copies one direction. It fails only if reading from `from` fails. A failed write is no
    /// error, because that would also stop the other direction, which may still have bytes from
    /// `to` to deliver.
    async fn copy(&self, from: &TcpStream, to: &TcpStream) -> io::Result<()> {
        match copy_up_to(from, to, u64::MAX).await {
            Err(Failure::Reading(error)) => return Err(error),
            Err(Failure::Writing) => self.is_broken.store(true, Relaxed),
            // After a failure the end is not passed on, so that `drop` can send a reset instead.
            Ok(_) if self.is_broken.load(Relaxed) => {}
            // If `to` has gone, the copy in the other direction notices.
            Ok(_) => drop(rustix::net::shutdown(to, rustix::net::Shutdown::Write)),
        }
        Ok(())
    }
}

/// Gives the number of bytes that it has copied, which is less than `most` only if `from` has ended.
pub(crate) async fn copy_up_to(
    from: &TcpStream,
    to: &TcpStream,
    most: u64,
) -> Result<u64, Failure> {
    let mut copied = 0;
    while copied < most {
        from.readable().await.map_err(Failure::Reading)?;
        let room =
            usize::try_from(most - copied).map_or(BUFFER_BYTES, |left| left.min(BUFFER_BYTES));
        // Allocated only now, so that an idle connection holds no buffer.
        let mut buffer = Vec::with_capacity(room);
        let count = match from.try_read_buf(&mut buffer) {
            Ok(0) => break,
            Err(error) if error.kind() == ErrorKind::WouldBlock => continue,
            read => read.map_err(Failure::Reading)?,
        };
        write_all(to, &buffer).await.map_err(|_| Failure::Writing)?;
        drop(buffer);
        copied += count as u64;
        if count >= FAST_BYTES {
            copied += splice::while_it_flows(from, to, most - copied).await?;
        }
    }
    Ok(copied)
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

#[cfg(test)]
mod tests {
    use tokio::io::AsyncReadExt;
    use tokio::net::TcpListener;
    use tokio_rustls::{TlsAcceptor, TlsConnector};
    use tollrun_credentials::{Authority, Roots, client_config, server_config};

    use super::*;

    async fn pair() -> (TcpStream, TcpStream) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        (client, listener.accept().await.unwrap().0)
    }

    #[tokio::test]
    async fn a_tunnel_arrives_whole_though_the_hosts_proxy_sends_no_close_notify() {
        let authority = Authority::new().unwrap();
        let acceptor = TlsAcceptor::from(server_config(&authority, "a.test", None).unwrap());
        let roots = Roots::default().and_authority(&authority);
        let connector = TlsConnector::from(client_config(&roots).unwrap());
        let ((mut client, inside), (outside, upstream)) = (pair().await, pair().await);
        let connect = connector.connect("a.test".try_into().unwrap(), outside);
        let (outside, mut upstream) = tokio::try_join!(connect, acceptor.accept(upstream)).unwrap();
        tokio::spawn(relay_over_tls(inside, outside, Uploads::default().begin()));
        tokio::spawn(async move {
            upstream.write_all(&vec![0; 1 << 20]).await.unwrap();
            upstream.flush().await.unwrap();
        });
        assert_eq!(client.read_to_end(&mut Vec::new()).await.unwrap(), 1 << 20);
    }
}
