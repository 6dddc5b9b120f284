//! Makes the calls on sockets that init [hands over](SocketCall): connections through the proxy, and look-ups.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use nix::libc;
use socket2::{SockRef, Socket};
use tokio::net::UdpSocket;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tollrun_egress::NameServer;
use tollrun_init::{Purpose, SocketCall};

use crate::linux::network::RunNetwork;

const MAX_QUERY_BYTES: usize = 4096;
/// A run that has no proxy can have this many sockets that are connected to a name server and have yet to ask it.
const MAX_UNASKED: usize = 64;
const TIME_TO_ASK: Duration = Duration::from_secs(5);

/// Dropping it gives up the calls that still wait.
#[derive(Default)]
pub(super) struct SocketCalls {
    listener: Option<Arc<OwnedFd>>,
    /// The socket of the proxy's name server. It is in the command's network.
    name_server: Option<Arc<UdpSocket>>,
    tasks: JoinSet<()>,
}

impl SocketCalls {
    /// It fails only if the call cannot be ended at all.
    pub(super) fn take(
        &mut self,
        (call, query): (SocketCall, &[u8]),
        descriptors: Vec<OwnedFd>,
        network: &RunNetwork,
    ) -> io::Result<()> {
        while self.tasks.try_join_next().is_some() {}
        // Those for which the host had no room are missing.
        let mut descriptors = descriptors.into_iter();
        let (listener, socket, spare) =
            (descriptors.next(), descriptors.next(), descriptors.next());
        self.listener = self.listener.take().or(listener.map(Arc::new));
        let listener = self.listener.clone().ok_or(io::Error::from_raw_os_error(libc::EMFILE))?;
        let end_with = move |result: io::Result<u16>| {
            let result = result.map_err(|error| error.raw_os_error().unwrap_or(libc::ENETUNREACH));
            call.end_with(listener.as_raw_fd(), result);
        };
        match (call.purpose, network.proxy(), socket, spare) {
            (Purpose::Connect, Some(proxy), Some(socket), _) => {
                let connecting = proxy.connect(socket, call.address);
                self.tasks.spawn(async move { end_with(connecting.await.map(|()| 0)) });
            }
            (_, Some(_), Some(socket), Some(spare)) => {
                end_with(self.answer(call, query, &socket.into(), spare, network));
            }
            (_, None, Some(socket), Some(spare)) => {
                end_with(self.refuse(call, query, socket.into(), spare, network.name_server()));
            }
            _ => end_with(Err(io::Error::from_raw_os_error(libc::EMFILE))),
        }
        Ok(())
    }

    fn answer(
        &mut self,
        call: SocketCall,
        query: &[u8],
        client: &Socket,
        spare: OwnedFd,
        network: &RunNetwork,
    ) -> io::Result<u16> {
        let server = match self.name_server.take() {
            Some(server) => server,
            None => self.start_the_name_server(spare, network)?,
        };
        let server = self.name_server.insert(server);
        if call.purpose == Purpose::ConnectToNameServer {
            return connect(client, server.local_addr()?).map(|()| 0);
        }
        if let Some(reply) = network.name_server().answer(query) {
            SockRef::from(&**server).send_to(&reply, &bound_address_of(client)?.into())?;
        }
        let count = if call.purpose == Purpose::SendFirstQuery { 1 } else { query.len() };
        Ok(count.try_into().unwrap_or(u16::MAX))
    }

    /// In a network of the run's own it has the very address that resolvers ask, since some check a reply's sender.
    fn start_the_name_server(
        &mut self,
        spare: OwnedFd,
        network: &RunNetwork,
    ) -> io::Result<Arc<UdpSocket>> {
        let own = network.name_server_address().filter(|_| network.brokered.is_none());
        let server = Arc::new(bind(spare, own.map(|ip| (ip, 53).into()))?);
        let (socket, names) = (Arc::clone(&server), network.name_server().clone());
        self.tasks.spawn(async move {
            let mut query = vec![0; MAX_QUERY_BYTES];
            while let Ok((length, client)) = socket.recv_from(&mut query).await {
                if let Some(reply) = names.answer(&query[..length]) {
                    // The client may have gone.
                    let _ = socket.send_to(&reply, client).await;
                }
            }
        });
        Ok(server)
    }

    /// Learns the name, and then has the look-up fail as it does where no name server listens. Every resolver
    /// gives up on that at once, and tries no further search domain.
    fn refuse(
        &mut self,
        call: SocketCall,
        query: &[u8],
        client: Socket,
        spare: OwnedFd,
        names: &NameServer,
    ) -> io::Result<u16> {
        if call.purpose != Purpose::ConnectToNameServer || self.tasks.len() >= MAX_UNASKED {
            names.answer(query);
            return Err(io::ErrorKind::ConnectionRefused.into());
        }
        let (server, names) = (bind(spare, None)?, names.clone());
        connect(&client, server.local_addr()?)?;
        self.tasks.spawn(async move {
            let mut query = vec![0; MAX_QUERY_BYTES];
            if let Ok(Ok(length)) = timeout(TIME_TO_ASK, server.recv(&mut query)).await {
                names.answer(&query[..length]);
            }
            // The kernel answers a datagram to a closed port with an error, which its socket then reports.
            drop(server);
            let _ = client.send_with_flags(&[], libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL);
        });
        Ok(0)
    }
}

/// Takes any port of the loopback if there is no `wanted` address, or that is taken.
fn bind(socket: OwnedFd, wanted: Option<SocketAddr>) -> io::Result<UdpSocket> {
    let socket = Socket::from(socket);
    if wanted.is_none_or(|wanted| socket.bind(&wanted.into()).is_err()) {
        socket.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, 0)).into())?;
    }
    UdpSocket::from_std(socket.into())
}

fn connect(client: &Socket, mut server: SocketAddr) -> io::Result<()> {
    if let (true, IpAddr::V4(ip)) = (address_of(client)?.is_ipv6(), server.ip()) {
        server.set_ip(ip.to_ipv6_mapped().into());
    }
    client.connect(&server.into())
}

/// Gives the socket a port, as sending would have.
fn bound_address_of(client: &Socket) -> io::Result<SocketAddr> {
    if address_of(client)?.port() == 0 {
        client.bind(&address_of(client)?.into())?;
    }
    let own = address_of(client)?;
    let ip = own.ip().to_canonical();
    let is_on_all = ip == Ipv4Addr::UNSPECIFIED || ip == Ipv6Addr::UNSPECIFIED;
    Ok((if is_on_all { Ipv4Addr::LOCALHOST.into() } else { ip }, own.port()).into())
}

fn address_of(socket: &Socket) -> io::Result<SocketAddr> {
    socket.local_addr()?.as_socket().ok_or_else(|| io::Error::from_raw_os_error(libc::EAFNOSUPPORT))
}
