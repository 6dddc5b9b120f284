//! Serves a client that has a connection to its target, and decides whether to look inside that.

use std::io;
use std::sync::Arc;

use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;

use super::forward::Interception;
use crate::access::target::{Host, Target};
use crate::dial::connection::{Peer, ServerConnection};
use crate::dial::dialler::Dialler;
use crate::protocol::opening::Opening;
use crate::tcp::relay::UploadGuard;

/// These notes follow the target's name.
pub(super) const NOT_IN_THE_CLEAR: &str =
    "got no credential over plain HTTP, which carries one to the loopback only; use https://";
const ANOTHER_TLS_NAME: &str = "got no credential, since the client did not give its name in TLS";

const READ_BYTES: usize = 4096;

pub(super) struct Tunnel {
    pub(super) target: Target,
    pub(super) server: ServerConnection,
    pub(super) upload: UploadGuard,
}

impl Tunnel {
    /// `early` is what has been read from the client already.
    pub(super) async fn serve(
        self,
        mut client: TcpStream,
        mut early: Vec<u8>,
        dialler: &Arc<Dialler>,
    ) -> io::Result<()> {
        let Self { target, mut server, upload } = self;
        let Some(credentials) = dialler.credentials_for(&target, &server) else {
            return server.relay(client, &early, upload).await;
        };
        let opening = read_the_opening(&mut client, &mut early, &mut server).await;
        let opening = opening.inspect_err(|_| drop(client.set_zero_linger()))?;
        let interception =
            Interception { target: target.clone(), credentials, dialler: dialler.clone() };
        match opening {
            Opening::Https { name, protocols } => {
                match name_in_tls(&target.host, name.as_deref()) {
                    Some(name) => {
                        drop(upload);
                        return Box::pin(
                            interception.serve_tls(client, early, server, &name, protocols),
                        )
                        .await;
                    }
                    None => dialler.note(&target, ANOTHER_TLS_NAME),
                }
            }
            Opening::Http if server.peer == Peer::Loopback => {
                drop(upload);
                return Box::pin(interception.serve_plain(client, early, server)).await;
            }
            Opening::Http => dialler.note(&target, NOT_IN_THE_CLEAR),
            Opening::Other => {}
        }
        server.relay(client, &early, upload).await
    }
}

/// What both certificates must be for, or `None` if the client has not asked for `host`. TLS has no way to name an
/// address, so the name is then left out. A client of `localhost` gives that name, though it dials an address.
fn name_in_tls(host: &Host, name: Option<&str>) -> Option<Host> {
    match name {
        Some(name) => Host::parse(name).filter(|_| host.is(name)),
        None => matches!(host, Host::Address(_)).then(|| host.clone()),
    }
}

async fn read_the_opening(
    client: &mut TcpStream,
    early: &mut Vec<u8>,
    server: &mut ServerConnection,
) -> io::Result<Opening> {
    // In HTTP and TLS, the client speaks first.
    while server.buffered.is_empty() {
        if let Some(opening) = Opening::of(early) {
            return Ok(opening);
        }
        early.reserve(READ_BYTES);
        let count = tokio::select! {
            count = client.read_buf(early) => count?,
            count = server.stream.read_buf(&mut server.buffered) => count?,
        };
        if count == 0 {
            break;
        }
    }
    Ok(Opening::Other)
}
