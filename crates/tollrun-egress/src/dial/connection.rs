//! A connection that the proxy has opened for a client.

use std::io;

use hyper::header::HeaderValue;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio_rustls::client::TlsStream;
use tokio_util::either::Either;

use crate::tcp::relay::{UploadGuard, relay};

/// It has TLS if it goes through an `https://` upstream proxy.
pub(crate) type ServerStream = Either<TcpStream, Box<TlsStream<TcpStream>>>;

/// What a client wants a connection for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// Bytes of any protocol, after a CONNECT, a SOCKS5 request or a plain `connect`.
    Tunnel,
    /// One `http://` request, which the proxy reads and forwards.
    PlainHttp,
}

pub(crate) struct ServerConnection {
    pub(crate) stream: ServerStream,
    /// The server's first bytes, if they have been read already.
    pub(crate) buffered: Vec<u8>,
    pub(crate) peer: Peer,
}

/// Who reads what is written to a [`ServerConnection`].
#[derive(PartialEq, Eq)]
pub(crate) enum Peer {
    /// A server of the command's own.
    Command,
    /// The target, on the host's loopback.
    Loopback,
    /// The target, across a network or through an upstream proxy's tunnel.
    Remote,
    /// An upstream HTTP proxy, which expects a request with a whole URL and its own credentials.
    HttpProxy { authorization: Option<HeaderValue> },
}

impl ServerConnection {
    pub(crate) fn new(stream: TcpStream, peer: Peer) -> Self {
        Self { stream: Either::Left(stream), buffered: Vec::new(), peer }
    }

    /// Copies bytes between `client` and the server until both have finished. `early` is what has been read
    /// from the client already.
    pub(crate) async fn relay(
        mut self,
        mut client: TcpStream,
        early: &[u8],
        upload: UploadGuard,
    ) -> io::Result<()> {
        self.stream.write_all(early).await?;
        self.stream.flush().await?;
        client.write_all(&self.buffered).await?;
        match self.stream {
            Either::Left(server) => relay(client, server, upload).await,
            Either::Right(server) => {
                crate::tcp::relay::relay_over_tls(client, server, upload).await
            }
        }
    }
}
