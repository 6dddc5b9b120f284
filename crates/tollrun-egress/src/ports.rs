//! Forwards single ports between the host's loopback and the command's.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

use tokio::net::TcpStream;
use tollrun_policy::Network;

use crate::access::rules::Rules;
use crate::access::target::LOCALHOST;
use crate::tcp::inside::{HostNetwork, Inside, dial_localhost, listen};
use crate::tcp::relay::{UploadGuard, Uploads, relay};
use crate::tcp::server::Server;

/// Ports that are forwarded between the host's loopback and the command's, each under the same
/// number on both. Dropping it frees them, and ends their connections.
#[derive(Debug)]
pub struct Ports {
    numbers: Vec<u16>,
    servers: Vec<Server>,
    uploads: Uploads,
}

/// Whose server a port leads to.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Owner {
    Host,
    Command,
}

/// Why a port cannot be forwarded. The message has the remedy.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct PortError {
    message: String,
    source: Option<io::Error>,
}

// `io::Error` lacks these two traits. The source is only ever read, so a panic cannot break it.
impl UnwindSafe for PortError {}
impl RefUnwindSafe for PortError {}

impl Ports {
    /// Whether [`open`](Self::open) would forward any port.
    pub fn are_needed(network: &Network) -> bool {
        !network.publish_ports.is_empty() || !host_ports(network).is_empty()
    }

    /// The ports of the host's loopback that a command may reach. That is of use where it has no other
    /// loopback, so that nothing needs forwarding.
    #[doc(hidden)]
    pub fn of_the_host(network: &Network) -> impl Iterator<Item = u16> + use<> {
        host_ports(network).into_iter()
    }

    /// Forwards `publish_ports`, `host_ports`, and the ports of `localhost` among the allowed domains.
    /// Call it within a tokio runtime.
    ///
    /// # Errors
    /// A port is in use or reserved, or is wanted in both directions.
    pub fn open(network: &Network, inside: &Arc<dyn Inside>) -> Result<Self, PortError> {
        let reached = host_ports(network);
        let published: BTreeSet<u16> = network.publish_ports.iter().map(|it| it.get()).collect();
        if let Some(port) = reached.intersection(&published).next() {
            let message = format!(
                "network.publish_ports has {port}, which the command is also to reach on the host; \
                 keep one of the two"
            );
            return Err(PortError { message, source: None });
        }
        let numbers = reached.union(&published).copied().collect();
        let mut ports = Self { numbers, servers: Vec::new(), uploads: Uploads::default() };
        for port in reached {
            ports
                .forward_port(port, Owner::Host, inside)
                .map_err(|why| unusable("host_ports", port, why))?;
        }
        for port in published {
            ports
                .forward_port(port, Owner::Command, inside)
                .map_err(|why| unusable("publish_ports", port, why))?;
        }
        Ok(ports)
    }

    /// Frees the ports at once. Call it once the command has ended.
    ///
    /// The future waits up to 2 s for the bytes that the command has sent to reach their peers. If
    /// that was not enough, it returns a note that says so.
    pub fn close(self) -> impl Future<Output = Option<String>> + Send {
        self.servers.iter().for_each(Server::stop_listening);
        async move {
            // Move all of `self` in, so that its connections live until the drain is over.
            let ports = self;
            ports.uploads.drain().await
        }
    }

    /// Listens on the side that does not own the server, on both addresses of `localhost`.
    fn forward_port(
        &mut self,
        port: u16,
        owner: Owner,
        inside: &Arc<dyn Inside>,
    ) -> io::Result<()> {
        for address in LOCALHOST {
            let clients_side: &dyn Inside =
                if owner == Owner::Host { &**inside } else { &HostNetwork };
            let listener = match listen(clients_side, (address, port).into()) {
                // A machine without IPv6 has no such address, and IPv4 is then enough.
                Err(error) if address.is_ipv6() && error.kind() != ErrorKind::AddrInUse => continue,
                listener => listener?,
            };
            let (inside, uploads) = (Arc::clone(inside), self.uploads.clone());
            let serve = move |client, _| {
                forward_connection(client, port, owner, Arc::clone(&inside), uploads.begin())
            };
            self.servers.push(Server::start(listener, serve));
        }
        Ok(())
    }

    /// The ports, in either direction.
    pub fn numbers(&self) -> &[u16] {
        &self.numbers
    }
}

/// The ports of the host's loopback that the command may reach.
pub(crate) fn host_ports(network: &Network) -> BTreeSet<u16> {
    let (rules, named) = (Rules::new(network), network.host_ports.iter().map(|port| port.get()));
    let ports = named.chain(rules.localhost_ports().flatten());
    ports.filter(|&port| !rules.denies_address(LOCALHOST[0], port)).collect()
}

fn unusable(key: &str, port: u16, why: io::Error) -> PortError {
    let remedy = match why.kind() {
        ErrorKind::PermissionDenied => "choose one from 1024 on",
        _ => "choose another, or stop what uses it, which may be another run or a session's job",
    };
    let message = format!("network.{key} has {port}, which cannot be opened: {why}; {remedy}");
    PortError { message, source: Some(why) }
}

async fn forward_connection(
    client: TcpStream,
    port: u16,
    owner: Owner,
    inside: Arc<dyn Inside>,
    upload: UploadGuard,
) -> io::Result<()> {
    let servers_side: &dyn Inside = if owner == Owner::Host { &HostNetwork } else { &*inside };
    match dial_localhost(servers_side, port).await {
        Ok(server) if owner == Owner::Host => relay(client, server, upload).await,
        Ok(server) => relay(server, client, upload).await,
        // The client has been accepted already, so it cannot be refused. A reset is closest to that.
        Err(_) => client.set_zero_linger(),
    }
}
