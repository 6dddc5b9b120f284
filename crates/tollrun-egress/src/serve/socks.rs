//! Serves a SOCKS5 client. Only TCP connections are offered.

use std::io;
use std::sync::Arc;

use tokio::net::TcpStream;
use tokio::time::timeout;

use super::tunnel::Tunnel;
use crate::dial::connection::Purpose;
use crate::dial::dialler::{DialError, Dialler};
use crate::protocol::REQUEST_TIMEOUT;
use crate::protocol::socks::{self, Rejection};

pub(super) async fn serve(mut client: TcpStream, dialler: &Arc<Dialler>) -> io::Result<()> {
    let target = match timeout(REQUEST_TIMEOUT, socks::read_request(&mut client)).await?? {
        Ok(target) => target,
        Err(rejection) => return socks::reject(&mut client, rejection).await,
    };
    match dialler.dial(&target, Purpose::Tunnel).await {
        Ok(server) => {
            socks::accept(&mut client).await?;
            let tunnel = Tunnel { target, server, upload: dialler.uploads.begin() };
            tunnel.serve(client, Vec::new(), dialler).await
        }
        Err(DialError::Refused(_)) => socks::reject(&mut client, Rejection::NotAllowed).await,
        Err(DialError::Unreachable(_) | DialError::Upstream(_)) => {
            socks::reject(&mut client, Rejection::HostUnreachable).await
        }
    }
}
