//! Turns a client's target into a connection, if the rules allow it.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::connection::{Peer, Purpose, ServerConnection};
use super::resolver::Resolver;
use super::upstream::Upstream;
use crate::access::rules::Refusal;
use crate::access::target::{Host, LOCALHOST, Target};
use crate::access::{Access, Permit};
use crate::credentials::Credentials;
use crate::tcp::inside::{Inside, dial_localhost};
use crate::tcp::relay::Uploads;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// Short, because a host behind a proxy often has no name server that answers.
const LOOKUP_TIMEOUT_BEHIND_A_PROXY: Duration = Duration::from_secs(2);
/// How long one address is tried before the next is tried beside it. RFC 8305 suggests this value.
const CONNECTION_ATTEMPT_DELAY: Duration = Duration::from_millis(250);

/// Says whether a port of the host's loopback may lead to the command itself.
pub(crate) type CommandsPorts = dyn Fn(u16) -> bool + Send + Sync;

/// What all the connections of one proxy share.
pub(crate) struct Dialler {
    pub(crate) access: Arc<Access>,
    pub(crate) credentials: Option<Arc<Credentials>>,
    pub(crate) uploads: Uploads,
    pub(crate) resolver: Arc<dyn Resolver>,
    pub(crate) upstream: Arc<Upstream>,
    /// The command's network, if the proxy listens in there.
    pub(crate) inside: Option<Arc<dyn Inside>>,
    /// The ports of `localhost` in there that are forwarded to the host.
    pub(crate) forwarded: BTreeSet<u16>,
    pub(crate) commands_ports: Option<Arc<CommandsPorts>>,
}

/// Why a client gets no connection. The message is written to follow the target's name.
#[derive(Debug, thiserror::Error)]
pub(crate) enum DialError {
    #[error("{0}")]
    Refused(Refusal),
    #[error("cannot be reached: {0}")]
    Unreachable(#[from] io::Error),
    #[error("cannot be reached: the host's proxy: {0}")]
    Upstream(#[source] io::Error),
}

impl Dialler {
    /// Connects to `target`, or else records why not.
    pub(crate) async fn dial(
        &self,
        target: &Target,
        purpose: Purpose,
    ) -> Result<ServerConnection, DialError> {
        // A server of the command's own needs no rule, since the connection never leaves its network.
        if let Ok(Some(stream)) = timeout(CONNECT_TIMEOUT, self.dial_inside(target)).await {
            return Ok(ServerConnection::new(stream, Peer::Command));
        }
        let dial = async {
            // This may wait for a person, so it is not timed here.
            let permit = self.access.permit(target).await.map_err(DialError::Refused)?;
            let connected = timeout(CONNECT_TIMEOUT, self.connect(target, purpose, &permit)).await;
            connected.map_err(io::Error::from)?
        };
        dial.await.inspect_err(|error| self.record(target, error))
    }

    /// The credentials, if some are for this target and `server` is not the command itself.
    pub(crate) fn credentials_for(
        &self,
        target: &Target,
        server: &ServerConnection,
    ) -> Option<Arc<Credentials>> {
        self.credentials.clone().filter(|it| it.are_for(target) && server.peer != Peer::Command)
    }

    pub(crate) fn note(&self, target: &Target, what: impl std::fmt::Display) {
        self.access.log().note(format!("{target} {what}"));
    }

    fn record(&self, target: &Target, error: &DialError) {
        match error {
            DialError::Refused(refusal) => self.access.log().deny(target, *refusal),
            // Programs poll their own server while it starts.
            DialError::Unreachable(_) if target.host.is_localhost() => return,
            _ => {}
        }
        // A denial names its rule, which explains these two. Anything else needs a note.
        if !matches!(error, DialError::Refused(Refusal::Denied | Refusal::Unlisted)) {
            self.note(target, error);
        }
    }

    async fn dial_inside(&self, target: &Target) -> Option<TcpStream> {
        let inside = self.inside.as_deref()?;
        match target.host {
            // A forwarded port would lead to the host's server too, but without the credential.
            _ if self.forwarded.contains(&target.port)
                && self.credentials.as_ref().is_some_and(|it| it.are_for(target)) =>
            {
                None
            }
            ref host if host.is_localhost() => dial_localhost(inside, target.port).await.ok(),
            Host::Address(ip) if ip.is_loopback() => {
                inside.socket_for(ip).ok()?.connect((ip, target.port).into()).await.ok()
            }
            _ => None,
        }
    }

    async fn connect(
        &self,
        target: &Target,
        purpose: Purpose,
        permit: &Permit,
    ) -> Result<ServerConnection, DialError> {
        let check = |address: &IpAddr| permit.check(*address).map_err(DialError::Refused);
        if let Some(proxy) = self.upstream.proxy_for(target, purpose) {
            // The upstream proxy may choose any of the addresses, so all of them must pass.
            let lookup = timeout(LOOKUP_TIMEOUT_BEHIND_A_PROXY, self.resolve(target)).await;
            if let Ok(Ok(addresses)) = lookup {
                addresses.iter().try_for_each(check)?;
            }
            return self
                .upstream
                .connect(&proxy, target, purpose)
                .await
                .map_err(DialError::Upstream);
        }

        let (allowed, refused): (Vec<IpAddr>, Vec<IpAddr>) =
            self.resolve(target).await?.into_iter().partition(|address| check(address).is_ok());
        if allowed.is_empty() {
            // Report the first refusal, rather than that there is no address.
            refused.iter().try_for_each(check)?;
        }
        let stream = connect_to_any(allowed, target.port).await?;
        stream.set_nodelay(true)?;
        // This is asked only now, so that the command cannot take the port in between.
        let peer = match stream.peer_addr().map(|peer| peer.ip().to_canonical().is_loopback()) {
            Ok(true) if self.commands_ports.as_ref().is_some_and(|has| has(target.port)) => {
                Peer::Command
            }
            Ok(true) => Peer::Loopback,
            _ => Peer::Remote,
        };
        Ok(ServerConnection::new(stream, peer))
    }

    async fn resolve(&self, target: &Target) -> io::Result<Vec<IpAddr>> {
        match &target.host {
            Host::Address(address) => Ok(vec![*address]),
            host if host.is_localhost() => Ok(LOCALHOST.into()),
            Host::Name(name) => self.resolver.resolve(name).await,
        }
    }
}

/// Connects by "Happy Eyeballs" (RFC 8305), so that one dead address costs no whole timeout. The
/// next attempt starts when one fails or is slow, and the first to succeed wins.
async fn connect_to_any(addresses: Vec<IpAddr>, port: u16) -> io::Result<TcpStream> {
    let mut untried = addresses.into_iter();
    let mut attempts = JoinSet::new();
    let mut last_error = io::Error::new(ErrorKind::NotFound, "it has no address");
    loop {
        if let Some(address) = untried.next() {
            attempts.spawn(TcpStream::connect(SocketAddr::new(address, port)));
        }
        match timeout(CONNECTION_ATTEMPT_DELAY, attempts.join_next()).await {
            Ok(None) => return Err(last_error),
            Ok(Some(attempt)) => match attempt? {
                Ok(stream) => return Ok(stream),
                Err(error) => last_error = error,
            },
            Err(_still_connecting) => {}
        }
    }
}
