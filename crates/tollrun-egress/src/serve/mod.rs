//! The half of the proxy that faces clients: it reads their requests, in HTTP or SOCKS5.

mod http;
mod socks;

use std::io;
use std::sync::Arc;

use tokio::net::TcpStream;

use crate::dial::dialler::Dialler;
use crate::protocol::{self, REQUEST_TIMEOUT};

/// Serves one client. Its first byte tells the protocol, since no HTTP method starts with a 5.
pub(crate) async fn serve(client: TcpStream, dialler: Arc<Dialler>) -> io::Result<()> {
    let mut first = [0];
    tokio::time::timeout(REQUEST_TIMEOUT, client.peek(&mut first)).await??;
    if first == [protocol::socks::VERSION] {
        socks::serve(client, &dialler).await
    } else {
        http::serve(client, &dialler).await
    }
}
