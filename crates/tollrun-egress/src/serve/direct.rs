//! Serves a program that knows nothing of the proxy, and has called `connect` itself.
//!
//! Whoever confines the program holds that call up, and passes its socket on. The proxy dials the target, and then
//! connects the socket to its own port. It knows the client there by the address and port that it comes from.

use std::collections::{HashMap, HashSet};
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rustix::io::Errno;
use socket2::Socket;
use tokio::net::TcpStream;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::tunnel::Tunnel;
use crate::access::target::{Host, Target};
use crate::dial::connection::{Purpose, ServerConnection};
use crate::dial::dialler::{DialError, Dialler};
use crate::tcp::relay::UploadGuard;

/// A call waits this long for the server, so that it can fail as it would outside. After that it succeeds, and
/// a failure shows as a reset. While it waits, its thread takes no signal, and runs no event loop.
const WAIT_IF_BLOCKING: Duration = Duration::from_secs(5);
const WAIT_IF_NOT_BLOCKING: Duration = Duration::from_secs(1);
const MAX_WAITING: usize = 1024;
const MAX_REMEMBERED: usize = 1024;

type Dialling = Pin<Box<dyn Future<Output = Result<ServerConnection, DialError>> + Send>>;

/// Where a client will come from. One that is bound to no address has its port on all of them.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Source {
    address: Option<IpAddr>,
    port: u16,
}

pub(crate) struct DirectClients {
    expected: Mutex<HashMap<Source, ExpectedClient>>,
    /// An event loop is not held up again for a target that has answered before.
    reached: Mutex<HashSet<Target>>,
    room: Arc<Semaphore>,
}

pub(super) struct ExpectedClient {
    target: Target,
    dialling: Dialling,
    upload: UploadGuard,
    place: OwnedSemaphorePermit,
}

impl Default for DirectClients {
    fn default() -> Self {
        let (expected, reached) = Default::default();
        Self { expected, reached, room: Semaphore::new(MAX_WAITING).into() }
    }
}

impl DirectClients {
    /// Gives what the program's `connect` is to return.
    pub(crate) async fn connect(
        &self,
        socket: Socket,
        target: Target,
        proxy: SocketAddr,
        dialler: Arc<Dialler>,
    ) -> io::Result<()> {
        // Some programs connect again, to learn how the first call has gone.
        if socket.peer_addr().is_ok() {
            return Err(Errno::ISCONN.into());
        }
        let place = Arc::clone(&self.room).try_acquire_owned().map_err(|_| {
            let note = format!(
                "{MAX_WAITING} connections are waiting, so more are refused; open fewer at once"
            );
            dialler.access.log().note(note);
            Errno::NOBUFS
        })?;
        let (upload, wanted) = (dialler.uploads.begin(), target.clone());
        let dialling = Box::pin(async move { dialler.dial(&wanted, Purpose::Tunnel).await });
        let is_blocking = !rustix::fs::fcntl_getfl(&socket)?.contains(rustix::fs::OFlags::NONBLOCK);
        let dialling = self.wait_for(dialling, &target, is_blocking).await?;

        let (source, proxy) = bind_for(&socket, proxy)?;
        lock(&self.expected).insert(source, ExpectedClient { target, dialling, upload, place });
        let connect = move || socket.connect(&proxy.into());
        let connected = if is_blocking { spawn_blocking(connect).await? } else { connect() };
        if connected.as_ref().is_err_and(|it| Errno::from_io_error(it) != Some(Errno::INPROGRESS)) {
            lock(&self.expected).remove(&source);
        }
        connected
    }

    async fn wait_for(
        &self,
        mut dialling: Dialling,
        target: &Target,
        is_blocking: bool,
    ) -> io::Result<Dialling> {
        let patience = match is_blocking {
            true => WAIT_IF_BLOCKING,
            false if lock(&self.reached).contains(target) && !is_on_loopback(target) => {
                return Ok(dialling);
            }
            false => WAIT_IF_NOT_BLOCKING,
        };
        let Ok(dialled) = timeout(patience, &mut dialling).await else { return Ok(dialling) };
        let server = dialled.map_err(|error| match error {
            DialError::Refused(_) if is_on_loopback(target) => Errno::CONNREFUSED,
            DialError::Refused(_) => Errno::NETUNREACH,
            DialError::Unreachable(error) => {
                Errno::from_io_error(&error).unwrap_or(Errno::HOSTUNREACH)
            }
            DialError::Upstream(_) => Errno::HOSTUNREACH,
        })?;
        let mut reached = lock(&self.reached);
        if reached.len() < MAX_REMEMBERED {
            reached.insert(target.clone());
        }
        Ok(Box::pin(async { Ok(server) }))
    }

    pub(super) fn take(&self, from: SocketAddr) -> Option<ExpectedClient> {
        let (source, mut expected) = (Source::of(from), lock(&self.expected));
        expected.remove(&source).or_else(|| expected.remove(&Source { address: None, ..source }))
    }
}

impl Source {
    fn of(socket: SocketAddr) -> Self {
        let address = Some(socket.ip().to_canonical()).filter(|it| !it.is_unspecified());
        Self { address, port: socket.port() }
    }
}

impl ExpectedClient {
    pub(super) async fn serve(self, client: TcpStream, dialler: &Arc<Dialler>) -> io::Result<()> {
        let Self { target, dialling, upload, place } = self;
        let Ok(server) = dialling.await else { return client.set_zero_linger() };
        drop(place);
        Tunnel { target, server, upload }.serve(client, Vec::new(), dialler).await
    }
}

fn is_on_loopback(target: &Target) -> bool {
    matches!(target.host, Host::Address(address) if address.is_loopback())
}

/// Gives where the socket will come from, and the proxy's address in the socket's family.
fn bind_for(socket: &Socket, mut proxy: SocketAddr) -> io::Result<(Source, SocketAddr)> {
    let own =
        || socket.local_addr()?.as_socket().ok_or_else(|| io::Error::from(Errno::AFNOSUPPORT));
    let mut any = SocketAddr::from((Ipv4Addr::UNSPECIFIED, 0));
    if let (SocketAddr::V6(_), SocketAddr::V4(ipv4)) = (own()?, proxy) {
        any.set_ip(Ipv6Addr::UNSPECIFIED.into());
        proxy.set_ip(ipv4.ip().to_ipv6_mapped().into());
        // This fails if the program has bound the socket, and may then be as it should.
        drop(socket.set_only_v6(false));
    }
    if own()?.port() == 0 {
        socket.bind(&any.into())?;
    }
    Ok((Source::of(own()?), proxy))
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
