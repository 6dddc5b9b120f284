//! Makes sockets on either side of the sandbox: in the command's network, or in the host's.

use std::io;
use std::net::{IpAddr, SocketAddr};

use tokio::net::{TcpListener, TcpSocket, TcpStream};

use crate::access::target::LOCALHOST;

const BACKLOG: u32 = 4096;

/// The network that a command is confined to.
pub trait Inside: Send + Sync + 'static {
    /// Makes a TCP socket in that network, of this address's family. It must not block for long.
    ///
    /// # Errors
    /// No socket can be made.
    fn socket_for(&self, address: IpAddr) -> io::Result<TcpSocket>;
}

/// The host's own network.
pub(crate) struct HostNetwork;

impl Inside for HostNetwork {
    fn socket_for(&self, address: IpAddr) -> io::Result<TcpSocket> {
        if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }
    }
}

pub(crate) fn listen(side: &dyn Inside, address: SocketAddr) -> io::Result<TcpListener> {
    let socket = side.socket_for(address.ip())?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Tries both addresses of `localhost`, since a server may listen on only one of them.
pub(crate) async fn dial_localhost(side: &dyn Inside, port: u16) -> io::Result<TcpStream> {
    let [first, second] =
        LOCALHOST.map(|ip| async move { side.socket_for(ip)?.connect((ip, port).into()).await });
    match first.await {
        Ok(stream) => Ok(stream),
        Err(error) => second.await.or(Err(error)),
    }
}
