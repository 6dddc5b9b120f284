//! Configures and starts a proxy, and reports what it refused.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::{fmt, io};

use tokio::net::TcpListener;
use tollrun_completion::Denial;
use tollrun_policy::Network;

use crate::access::rules::Rules;
use crate::dial::dialler::Dialler;
use crate::dial::resolver::{Resolver, SystemResolver};
use crate::dial::upstream::Upstream;
use crate::serve::serve;
use crate::tcp::inside::{Inside, listen};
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
    _server: Server,
}

impl Egress {
    /// With the system's resolver, and the proxy that this process's `HTTP_PROXY`, `HTTPS_PROXY`,
    /// `ALL_PROXY` and `NO_PROXY` name.
    pub fn new() -> Self {
        Self { resolver: Arc::new(SystemResolver), upstream: Arc::new(Upstream::from_variables()) }
    }

    /// Finds addresses with `resolver`.
    pub fn with_resolver(self, resolver: impl Resolver) -> Self {
        Self { resolver: Arc::new(resolver), ..self }
    }

    /// Goes through the proxy at this `http://` or `socks5://` URL, or through none, whatever the
    /// variables say.
    pub fn with_upstream(self, url: Option<&str>) -> Self {
        Self { upstream: Arc::new(Upstream::from_url(url)), ..self }
    }

    /// Serves whoever connects to `listener`. Call it within a tokio runtime.
    ///
    /// # Errors
    /// The listener has no address.
    pub fn serve(&self, network: &Network, listener: TcpListener) -> io::Result<Proxy> {
        self.start(network, listener, None)
    }

    /// Serves on a free port of the command's loopback. A client that asks for `localhost` gets the
    /// command's own server, if it has one on that port.
    ///
    /// # Errors
    /// No port is free.
    pub fn serve_inside(&self, network: &Network, inside: Arc<dyn Inside>) -> io::Result<Proxy> {
        self.start(network, listen(&*inside, (Ipv4Addr::LOCALHOST, 0).into())?, Some(inside))
    }

    fn start(
        &self,
        network: &Network,
        listener: TcpListener,
        inside: Option<Arc<dyn Inside>>,
    ) -> io::Result<Proxy> {
        let address = listener.local_addr()?;
        let Self { resolver, upstream } = self.clone();
        let dialler = Arc::new(Dialler::new(Rules::new(network), resolver, upstream, inside));
        let shared = Arc::clone(&dialler);
        let server = Server::start(listener, move |client| serve(client, Arc::clone(&shared)));
        Ok(Proxy { address, dialler, _server: server })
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
        let has_all_of_localhost = self.dialler.rules.localhost_ports().any(|port| port.is_none());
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

    /// From now on, a new connection must be allowed by `network` as well as by the rules that the proxy
    /// began with. This replaces an earlier call.
    pub fn restrict_to(&self, network: &Network) {
        let rules = (!network.unrestricted).then(|| Arc::new(Rules::new(network)));
        *self.dialler.further_rules() = rules;
    }

    /// Waits up to 2 s for the bytes that the command has sent to reach their servers. Call it once
    /// the command has ended.
    pub async fn drain(&self) {
        if let Some(note) = self.dialler.uploads.drain().await {
            self.dialler.log().drain_note = Some(note);
        }
    }

    /// The first 50 targets that it refused, each with its count.
    pub fn denials(&self) -> Vec<Denial> {
        self.dialler.log().denials.clone()
    }

    /// Notes for a person, such as why an allowed host could not be reached.
    pub fn notes(&self) -> Vec<String> {
        self.dialler.log().notes()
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
