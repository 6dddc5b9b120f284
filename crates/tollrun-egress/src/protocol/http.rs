//! Takes a TCP connection back from hyper once a CONNECT has succeeded.

use std::io;

use hyper::body::Bytes;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

/// A connection that no longer speaks HTTP.
pub(crate) struct Upgraded {
    pub(crate) stream: TcpStream,
    /// The first bytes of the tunnel, which hyper read along with the headers.
    pub(crate) buffered: Bytes,
}

pub(crate) async fn upgraded(upgrade: OnUpgrade) -> io::Result<Upgraded> {
    let parts = upgrade.await.map_err(io::Error::other)?.downcast::<TokioIo<TcpStream>>();
    let parts = parts.map_err(|_| io::Error::other("the connection is not TCP"))?;
    Ok(Upgraded { stream: parts.io.into_inner(), buffered: parts.read_buf })
}
