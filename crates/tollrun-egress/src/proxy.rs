//! Configures and starts a proxy, and reports what it refused.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::ops::RangeInclusive;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::{env, fmt, io};

use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tollrun_completion::Denial;
use tollrun_policy::Network;

use crate::access::Access;
use crate::access::rules::{Rule, Rules};
use crate::access::target::{Host, Target};
use crate::credentials::Credentials;
use crate::dial::dialler::Dialler;
use crate::dial::resolver::{Resolver, SystemResolver};
use crate::dial::upstream::Upstream;
use crate::names::NameServer;
use crate::options::ProxyOptions;
use crate::ports::host_ports;
use crate::serve::direct::DirectClients;
use crate::serve::{MAX_CLIENTS, Service};
use crate::tcp::inside::{Inside, listen};
use crate::tcp::relay::Uploads;
use crate::tcp::server::Server;

/// Starts proxies, and holds how they reach other hosts: the resolver and any upstream proxy.
/// Clones are cheap.
#[derive(Clone)]
#[must_use]
pub struct Egress {
    resolver: Arc<dyn Resolver>,
    upstream: Arc<Upstream>,
}

/// A running proxy. Dropping it ends every connection.
pub struct Proxy {
    address: SocketAddr,
    dialler: Arc<Dialler>,
    name_server: NameServer,
    direct_clients: Arc<DirectClients>,
    _server: Server,
}

impl Egress {
    /// With the system's resolver, and the proxy that this process's `HTTP_PROXY`, `HTTPS_PROXY`,
    /// `ALL_PROXY` and `NO_PROXY` name.
    pub fn new() -> Self {
        let upstream = Upstream::from_variables(|name| env::var(name).ok());
        Self { resolver: Arc::new(SystemResolver), upstream: Arc::new(upstream) }
    }

    /// Finds addresses with `resolver`.
    pub fn with_resolver(self, resolver: impl Resolver) -> Self {
        Self { resolver: Arc::new(resolver), ..self }
    }

    /// Goes through the proxy at this `http://`, `https://` or `socks5://` URL, or through none, whatever the
    /// variables say.
    pub fn with_upstream(self, url: Option<&str>) -> Self {
        Self { upstream: Arc::new(Upstream::from_url(url)), ..self }
    }

    /// Serves whoever connects to `listener`. Call it within a tokio runtime.
    ///
    /// # Errors
    /// The listener has no address.
    pub fn serve(&self, network: &Network, listener: TcpListener) -> io::Result<Proxy> {
        self.serve_with(network, listener, ProxyOptions::default())
    }

    /// The same, with options.
    ///
    /// # Errors
    /// The listener has no address.
    pub fn serve_with(
        &self,
        network: &Network,
        listener: TcpListener,
        options: ProxyOptions,
    ) -> io::Result<Proxy> {
        self.start(network, listener, None, options)
    }

    /// Serves on a free port of the command's loopback. A client that asks for `localhost` gets the
    /// command's own server, if it has one on that port.
    ///
    /// # Errors
    /// No port is free.
    pub fn serve_inside(&self, network: &Network, inside: Arc<dyn Inside>) -> io::Result<Proxy> {
        self.serve_inside_with(network, inside, ProxyOptions::default())
    }

    /// The same, with options.
    ///
    /// # Errors
    /// No port is free.
    pub fn serve_inside_with(
        &self,
        network: &Network,
        inside: Arc<dyn Inside>,
        options: ProxyOptions,
    ) -> io::Result<Proxy> {
        let listener = listen(&*inside, (Ipv4Addr::LOCALHOST, 0).into())?;
        self.start(network, listener, Some(inside), options)
    }

    fn start(
        &self,
        network: &Network,
        listener: TcpListener,
        inside: Option<Arc<dyn Inside>>,
        ProxyOptions { approver, credentials, commands_ports, may_connect }: ProxyOptions,
    ) -> io::Result<Proxy> {
        let address = listener.local_addr()?;
        let access = Arc::new(Access::new(Rules::new(network), approver));
        let credentials = credentials.map(|it| Credentials::new(it.tokens, it.authority, it.roots));
        let dialler = Arc::new(Dialler {
            access: Arc::clone(&access),
            credentials: credentials.transpose()?.map(Arc::new),
            uploads: Uploads::default(),
            resolver: Arc::clone(&self.resolver),
            upstream: Arc::clone(&self.upstream),
            inside,
            forwarded: host_ports(network),
            commands_ports,
        });
        let direct_clients = Arc::<DirectClients>::default();
        let service = Service {
            dialler: Arc::clone(&dialler),
            direct_clients: Arc::clone(&direct_clients),
            may_connect,
            room: Semaphore::new(MAX_CLIENTS).into(),
        };
        let server =
            Server::start(listener, move |client, from| service.clone().serve(client, from));
        let name_server = NameServer::new(access);
        Ok(Proxy { address, dialler, name_server, direct_clients, _server: server })
    }
}

impl Proxy {
    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The variables that make tools use it.
    pub fn variables(&self) -> Vec<(String, String)> {
        // Tools normally reach `localhost` directly, where single ports of the host are forwarded.
        // Not every port can be forwarded, though. So if the policy allows them all, `localhost` goes
        // through the proxy, which tries the command's own server first and then the host's.
        let has_all_of_localhost =
            self.dialler.access.rules.localhost_ports().any(|port| port.is_none());
        let direct =
            if has_all_of_localhost { "0.0.0.0" } else { "localhost,127.0.0.1,::1,0.0.0.0" };
        // `ALL_PROXY` gets the HTTP URL too, because some libraries fail on a `socks5://` one.
        let url = &*format!("http://{}", self.address);
        [("http_proxy", url), ("https_proxy", url), ("all_proxy", url), ("no_proxy", direct)]
            .into_iter()
            .flat_map(|(name, value)| [(name.to_owned(), value), (name.to_uppercase(), value)])
            .chain([("NODE_USE_ENV_PROXY".to_owned(), "1")])
            .map(|(name, value)| (name, value.to_owned()))
            .collect()
    }

    /// What answers the look-ups of a program that ignores those variables.
    pub fn name_server(&self) -> &NameServer {
        &self.name_server
    }

    /// Does the work of such a program's `connect`, given its TCP socket and the address that it has dialled. The
    /// socket then leads through this proxy to that address, or to the name for which it stands.
    ///
    /// # Errors
    /// It fails with the error that the call is to return. For a socket that does not block, that includes
    /// `EINPROGRESS`.
    pub fn connect(
        &self,
        socket: OwnedFd,
        to: SocketAddr,
    ) -> impl Future<Output = io::Result<()>> + Send + use<> {
        let host = self
            .name_server
            .name_of(to.ip())
            .map_or(Host::Address(to.ip().to_canonical()), Host::Name);
        let (target, proxy) = (Target { host, port: to.port() }, self.address);
        let (clients, dialler) = (Arc::clone(&self.direct_clients), Arc::clone(&self.dialler));
        async move { clients.connect(socket.into(), target, proxy, dialler).await }
    }

    /// The addresses on a loopback that also need [`connect`](Self::connect), each with its port or `None` for all.
    /// They are allowed, and [`Ports`](crate::Ports) does not forward them or a credential is for them.
    #[doc(hidden)]
    pub fn loopback_targets(&self) -> Vec<(RangeInclusive<IpAddr>, Option<u16>)> {
        let Dialler { access, credentials, .. } = &*self.dialler;
        let allowed = access.rules.allowed.iter().map(|rule| (rule, rule.port.is_some()));
        let with_credentials =
            credentials.iter().flat_map(|it| it.hosts()).map(|rule| (rule, false));
        let targets_of = |(rule, may_be_forwarded): (&Rule, bool)| {
            let (ranges, port) = (rule.ranges().into_iter(), rule.port);
            let ranges = ranges.map(|range| range.network()..=range.broadcast());
            let is_forwarded = move |range: &RangeInclusive<IpAddr>| {
                may_be_forwarded
                    && range.start() == range.end()
                    && Host::Address(*range.start()).is_localhost()
            };
            ranges.filter(move |range| !is_forwarded(range)).map(move |range| (range, port))
        };
        allowed.chain(with_credentials).flat_map(targets_of).collect()
    }

    /// The names of the credentials that have gone out in a request, in order.
    pub fn credentials_used(&self) -> Vec<String> {
        self.dialler.credentials.iter().flat_map(|it| it.used().clone()).collect()
    }

    /// From now on, a new connection must be allowed by `network` as well as by the rules that the proxy
    /// began with. This replaces an earlier call.
    #[doc(hidden)]
    pub fn restrict_to(&self, network: &Network) {
        let rules = (!network.unrestricted).then(|| Arc::new(Rules::new(network)));
        *self.dialler.access.further_rules() = rules;
    }

    /// Waits up to 2 s for the bytes that the command has sent to reach their servers. Call it once
    /// the command has ended.
    pub async fn drain(&self) {
        if let Some(note) = self.dialler.uploads.drain().await {
            self.dialler.access.log().drain_note = Some(note);
        }
    }

    /// The first 50 targets that it refused, each with its count.
    pub fn denials(&self) -> Vec<Denial> {
        self.dialler.access.log().denials.clone()
    }

    /// Notes for a person, such as why an allowed host could not be reached.
    pub fn notes(&self) -> Vec<String> {
        self.dialler.access.log().notes()
    }
}

impl Default for Egress {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Egress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Egress").finish_non_exhaustive()
    }
}

impl fmt::Debug for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Proxy").field("address", &self.address).finish_non_exhaustive()
    }
}
