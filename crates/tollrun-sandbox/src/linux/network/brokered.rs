//! A run's network in the landlock tier. It is on the host's own loopback, behind init's broker.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use tokio::net::TcpSocket;
use tollrun_egress::{Egress, Ports, Proxy, ProxyOptions};
use tollrun_init::OwnSockets;
use tollrun_policy::Network;

use super::terms::needs_a_proxy;
use crate::linux::host::LandlockVersion;

const BACKLOG: u32 = 4096;

pub(crate) struct BrokeredNetwork {
    /// The version of Landlock whose gaps the broker closes.
    pub(crate) landlock: LandlockVersion,
    pub(crate) own_sockets: Arc<OwnSockets>,
    /// The host's servers that the command may reach. Its proxy is among them.
    pub(crate) open_addresses: Vec<SocketAddr>,
    pub(super) proxy: Option<Proxy>,
}

impl BrokeredNetwork {
    pub(super) fn open(
        egress: &Egress,
        rules: &Network,
        landlock: LandlockVersion,
        own_sockets: Arc<OwnSockets>,
        options: ProxyOptions,
    ) -> io::Result<Self> {
        let serve = || {
            let socket = TcpSocket::new_v4()?;
            socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
            let own = Arc::clone(&own_sockets);
            let options = options.with_commands_ports(move |port| own.tcp_ports.contains(port));
            egress.serve_with(rules, socket.listen(BACKLOG)?, options)
        };
        let proxy = needs_a_proxy(rules).then(serve).transpose()?;
        // A call to the unspecified address goes to the loopback too.
        let on_localhost = |port: u16| -> [SocketAddr; 4] {
            [
                (Ipv4Addr::LOCALHOST, port).into(),
                (Ipv4Addr::UNSPECIFIED, port).into(),
                (Ipv6Addr::LOCALHOST, port).into(),
                (Ipv6Addr::UNSPECIFIED, port).into(),
            ]
        };
        let hosts = Ports::of_the_host(rules).flat_map(on_localhost);
        let open_addresses = hosts.chain(proxy.as_ref().map(Proxy::address)).collect();
        Ok(Self { landlock, own_sockets, open_addresses, proxy })
    }
}
