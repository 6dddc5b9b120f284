//! A connection that the proxy has opened for a client.

use std::io;

use hyper::body::Bytes;
use hyper::header::HeaderValue;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use crate::tcp::relay::{UploadGuard, relay};

/// What a client wants a connection for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// Bytes that pass through unread, after a CONNECT or a SOCKS5 request.
    Tunnel,
    /// One `http://` request, which the proxy reads and forwards.
    PlainHttp,
}

pub(crate) struct ServerConnection {
    pub(crate) stream: TcpStream,
    /// The server's first bytes, if they were read along with an upstream proxy's response.
    pub(crate) buffered: Bytes,
    pub(crate) peer: Peer,
}

/// Who reads what is written to a [`ServerConnection`].
pub(crate) enum Peer {
    /// The target itself, directly or through a tunnel.
    Target,
    /// An upstream HTTP proxy, which expects a request with a whole URL and its own credentials.
    HttpProxy { authorization: Option<HeaderValue> },
}

impl ServerConnection {
    pub(crate) fn to_target(stream: TcpStream) -> Self {
        Self { stream, buffered: Bytes::new(), peer: Peer::Target }
    }

    /// Copies bytes between `client` and the server until both have finished.
    pub(crate) async fn relay(self, mut client: TcpStream, upload: UploadGuard) -> io::Result<()> {
        client.write_all(&self.buffered).await?;
        relay(client, self.stream, upload).await
    }
}
