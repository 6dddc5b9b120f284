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
mod upload;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use tokio::net::TcpStream;
use tokio::sync::Semaphore;

use crate::dial::dialler::Dialler;
use crate::protocol::{self, REQUEST_TIMEOUT};
use direct::DirectClients;

/// This is half of the most that a process may have, so that one command leaves room for the others.
pub(crate) const MAX_CLIENTS: usize = 2048;

/// Says whether the client at the first address may use the proxy at the second. It may block.
pub(crate) type MayConnect = dyn Fn(SocketAddr, SocketAddr) -> bool + Send + Sync;

#[derive(Clone)]
pub(crate) struct Service {
    pub(crate) dialler: Arc<Dialler>,
    pub(crate) direct_clients: Arc<DirectClients>,
    pub(crate) may_connect: Option<Arc<MayConnect>>,
    /// It has a permit for each further client that may be served.
    pub(crate) room: Arc<Semaphore>,
}

impl Service {
    /// Serves one client. Its first byte tells the protocol, since no HTTP method starts with a 5.
    pub(crate) async fn serve(self, client: TcpStream, from: SocketAddr) -> io::Result<()> {
        let Self { dialler, direct_clients, may_connect, room } = self;
        let expected = direct_clients.take(from);
        // An answer in the client's protocol would have to wait for its request, and so hold one more connection.
        let Ok(_place) = room.try_acquire() else {
            dialler.access.log().note(format!(
                "{MAX_CLIENTS} connections are open, so more are reset; open fewer at once"
            ));
            return client.set_zero_linger();
        };
        if let Some(expected) = expected {
            return expected.serve(client, &dialler).await;
        }
        let mut first = [0];
        if tokio::time::timeout(REQUEST_TIMEOUT, client.peek(&mut first)).await?? == 0 {
            return Ok(());
        }
        let to = client.local_addr()?;
        if let Some(may_connect) = may_connect
            && !tokio::task::spawn_blocking(move || may_connect(from, to)).await?
        {
            dialler.access.log().note(
                "the proxy has credentials, and turned away a client that was another user's or had already closed".to_owned(),
            );
            return client.set_zero_linger();
        }
        if first == [protocol::socks::VERSION] {
            socks::serve(client, &dialler).await
        } else {
            http::serve(client, &dialler).await
        }
    }
}
