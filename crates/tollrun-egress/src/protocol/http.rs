//! Takes a connection back from hyper once a CONNECT has succeeded.

use std::io;

use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};

/// A connection that no longer speaks HTTP.
pub(crate) struct Upgraded<Stream> {
    pub(crate) stream: Stream,
    /// The first bytes of the tunnel, which hyper read along with the headers.
    pub(crate) buffered: Vec<u8>,
}

pub(crate) async fn upgraded<Stream: AsyncRead + AsyncWrite + Unpin + 'static>(
    upgrade: OnUpgrade,
) -> io::Result<Upgraded<Stream>> {
    let parts = upgrade.await.map_err(io::Error::other)?.downcast::<TokioIo<Stream>>();
    let parts = parts.map_err(|_| io::Error::other("the connection is of another type"))?;
    Ok(Upgraded { stream: parts.io.into_inner(), buffered: parts.read_buf.into() })
}
