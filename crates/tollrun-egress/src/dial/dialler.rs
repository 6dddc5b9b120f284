//! Turns a client's target into a connection, if the rules allow it.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::connection::{Purpose, ServerConnection};
use super::resolver::Resolver;
use super::upstream::{self, Upstream};
use crate::access::log::Log;
use crate::access::rules::{Refusal, Rules};
use crate::access::target::{Host, LOCALHOST, Target};
use crate::tcp::inside::{Inside, dial_localhost};
use crate::tcp::relay::Uploads;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// Short, because a host behind a proxy often has no name server that answers.
const LOOKUP_TIMEOUT_BEHIND_A_PROXY: Duration = Duration::from_secs(2);
/// How long one address is tried before the next is tried beside it. RFC 8305 suggests this value.
const CONNECTION_ATTEMPT_DELAY: Duration = Duration::from_millis(250);

/// What all the connections of one proxy share.
pub(crate) struct Dialler {
    pub(crate) rules: Rules,
    /// A target must pass these too, if there are any.
    further_rules: Mutex<Option<Arc<Rules>>>,
    pub(crate) uploads: Uploads,
    resolver: Arc<dyn Resolver>,
    upstream: Arc<Upstream>,
    /// The command's network, if the proxy listens in there.
    inside: Option<Arc<dyn Inside>>,
    log: Mutex<Log>,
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
    pub(crate) fn new(
        rules: Rules,
        resolver: Arc<dyn Resolver>,
        upstream: Arc<Upstream>,
        inside: Option<Arc<dyn Inside>>,
    ) -> Self {
        Self {
            rules,
            further_rules: Mutex::default(),
            uploads: Uploads::default(),
            resolver,
            upstream,
            inside,
            log: Mutex::default(),
        }
    }

    pub(crate) fn log(&self) -> MutexGuard<'_, Log> {
        self.log.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn further_rules(&self) -> MutexGuard<'_, Option<Arc<Rules>>> {
        self.further_rules.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Connects to `target`, or else records why not.
    pub(crate) async fn dial(
        &self,
        target: &Target,
        purpose: Purpose,
    ) -> Result<ServerConnection, DialError> {
        timeout(CONNECT_TIMEOUT, self.check_and_connect(target, purpose))
            .await
            .unwrap_or_else(|elapsed| Err(io::Error::from(elapsed).into()))
            .inspect_err(|error| self.record(target, error))
    }

    fn record(&self, target: &Target, error: &DialError) {
        if let DialError::Refused(refusal) = error {
            self.log().deny(target, *refusal);
        }
        // A denial names its rule, which explains these two. Anything else needs a note.
        if !matches!(error, DialError::Refused(Refusal::Denied | Refusal::Unlisted)) {
            self.log().note(format!("{target} {error}"));
        }
    }

    async fn check_and_connect(
        &self,
        target: &Target,
        purpose: Purpose,
    ) -> Result<ServerConnection, DialError> {
        // A server of the command's own needs no rule, since the connection never leaves its network.
        let is_local = target.host.is_localhost();
        if is_local
            && let Some(inside) = &self.inside
            && let Ok(stream) = dial_localhost(&**inside, target.port).await
        {
            return Ok(ServerConnection::to_target(stream));
        }

        let further = self.further_rules().clone();
        let all_rules = || [&self.rules].into_iter().chain(further.as_deref());
        all_rules().try_for_each(|rules| rules.check(target)).map_err(DialError::Refused)?;
        let check = |address: &IpAddr| {
            let check = |rules: &Rules| rules.check_address(*address, target.port);
            all_rules().try_for_each(check).map_err(DialError::Refused)
        };
        if !is_local && let Some(proxy) = self.upstream.proxy_for(target, purpose) {
            // The upstream proxy may choose any of the addresses, so all of them must pass.
            let lookup = timeout(LOOKUP_TIMEOUT_BEHIND_A_PROXY, self.resolve(target)).await;
            if let Ok(Ok(addresses)) = lookup {
                addresses.iter().try_for_each(check)?;
            }
            return upstream::connect(&proxy, target, purpose).await.map_err(DialError::Upstream);
        }

        let (allowed, refused): (Vec<IpAddr>, Vec<IpAddr>) =
            self.resolve(target).await?.into_iter().partition(|address| check(address).is_ok());
        if allowed.is_empty() {
            // Report the first refusal, rather than that there is no address.
            refused.iter().try_for_each(check)?;
        }
        Ok(ServerConnection::to_target(connect_to_any(allowed, target.port).await?))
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
