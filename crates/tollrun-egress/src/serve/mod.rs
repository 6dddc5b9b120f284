//! The half of the proxy that faces clients.
//!
//! A client says where it wants to go in [`http`] or [`socks`], or is a [`direct`] one whose `connect` has said
//! so. All three can lead to a [`tunnel`]. That is copied unread, unless a credential is for its target: then
//! the proxy goes on to [`intercept`] its requests.

mod client;
pub(crate) mod direct;
mod download;
mod forward;
mod http;
mod intercept;
mod response;
mod socks;
mod tunnel;

use std::io;
use std::sync::Arc;

use tokio::net::TcpStream;

use crate::dial::dialler::Dialler;
use crate::protocol::{self, REQUEST_TIMEOUT};
use direct::DirectClients;

/// Serves one client. Its first byte tells the protocol, since no HTTP method starts with a 5.
pub(crate) async fn serve(
    client: TcpStream,
    dialler: Arc<Dialler>,
    direct_clients: Arc<DirectClients>,
) -> io::Result<()> {
    if let Some(expected) = direct_clients.take(&client) {
        return expected.serve(client, &dialler).await;
    }
    let mut first = [0];
    tokio::time::timeout(REQUEST_TIMEOUT, client.peek(&mut first)).await??;
    if first == [protocol::socks::VERSION] {
        socks::serve(client, &dialler).await
    } else {
        http::serve(client, &dialler).await
    }
}
