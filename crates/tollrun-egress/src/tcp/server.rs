//! Accepts connections, within one budget for the whole process.

use std::net::SocketAddr;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use std::time::Duration;
use std::{fmt, iter};

use rustix::process::{Resource, getrlimit};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::task::{AbortHandle, JoinSet};

const MAX_CONNECTIONS: u16 = 4096;
/// A connection takes up to three descriptors, and the host must keep some.
const DESCRIPTORS_PER_CONNECTION: u64 = 4;
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(50);

/// One permit for each connection that may be open, in all servers of this process.
static CONNECTION_PERMITS: LazyLock<Semaphore> = LazyLock::new(|| {
    let affordable =
        getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) / DESCRIPTORS_PER_CONNECTION;
    Semaphore::new(affordable.try_into().unwrap_or(u16::MAX).clamp(1, MAX_CONNECTIONS).into())
});

/// Starts the task that serves a client, and that holds its permit meanwhile. The address is the one that `accept` gave,
/// since a socket that has been reset no longer tells.
type SpawnConnection =
    dyn Fn(TcpStream, SocketAddr, Option<SemaphorePermit<'static>>) + Send + Sync;

/// A listener with its connections. Dropping it frees the port, and ends every connection.
pub(crate) struct Server {
    listener: Arc<TcpListener>,
    /// This closure owns the connections' tasks, so dropping it aborts them.
    spawn_connection: Arc<SpawnConnection>,
    accepting: AbortHandle,
}

impl Server {
    pub(crate) fn start<Served: Future + Send + 'static>(
        listener: TcpListener,
        serve: impl Fn(TcpStream, SocketAddr) -> Served + Send + Sync + 'static,
    ) -> Self {
        send_without_pacing(&listener);
        let connections = Mutex::new(JoinSet::new());
        let spawn_connection: Arc<SpawnConnection> = Arc::new(move |client, address, permit| {
            let mut connections = connections.lock().unwrap_or_else(PoisonError::into_inner);
            while connections.try_join_next().is_some() {}
            let served = serve(client, address);
            connections.spawn(async move { drop((served.await, permit)) });
        });
        let listener = Arc::new(listener);
        let accepting = tokio::spawn(accept(Arc::clone(&listener), Arc::clone(&spawn_connection)))
            .abort_handle();
        Self { listener, spawn_connection, accepting }
    }

    /// Serves the clients that are already in the kernel's queue, and accepts no more.
    pub(crate) fn stop_listening(&self) {
        let listener = socket2::SockRef::from(&*self.listener);
        let waiting = iter::from_fn(|| listener.accept().ok());
        for (socket, address) in waiting.take(MAX_CONNECTIONS.into()) {
            let client = std::net::TcpStream::from(socket);
            if let Ok(client) =
                client.set_nonblocking(true).and_then(|()| TcpStream::from_std(client))
                && let Some(address) = address.as_socket()
            {
                (self.spawn_connection)(client, address, None);
            }
        }
        self.free_the_port();
    }

    fn free_the_port(&self) {
        self.accepting.abort();
        // The aborted task holds the listener until the runtime drops it, which may be too late for
        // the next run that wants this port. A shutdown frees the port now.
        let _ = rustix::net::shutdown(&*self.listener, rustix::net::Shutdown::Read);
    }
}

/// Every client is on loopback. Where the host's congestion control is BBR, it spaces packets out even there, and a
/// download takes half as long again. Reno does not, and every user may choose it. Accepted sockets inherit the choice.
fn send_without_pacing(listener: &TcpListener) {
    #[cfg(target_os = "linux")]
    let _ = rustix::net::sockopt::set_tcp_congestion(listener, "reno");
    #[cfg(not(target_os = "linux"))]
    let _ = listener;
}

/// While no permit is free, this stops accepting, and further clients wait in the kernel's queue.
async fn accept(listener: Arc<TcpListener>, spawn_connection: Arc<SpawnConnection>) {
    loop {
        match listener.accept().await {
            Ok((client, address)) => {
                spawn_connection(client, address, CONNECTION_PERMITS.acquire().await.ok());
            }
            Err(_) => tokio::time::sleep(PAUSE_AFTER_FAILURE).await,
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.free_the_port();
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.listener.fmt(f)
    }
}
