//! Connects through an upstream proxy: one that the host itself has to use.

use std::io::{self, ErrorKind};

use http_body_util::Empty;
use hyper::Request;
use hyper::body::Bytes;
use hyper::header::{HOST, PROXY_AUTHORIZATION};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::task::JoinSet;

use super::connection::{Peer, Purpose, ServerConnection};
use crate::access::target::Target;
use crate::protocol::http::{Upgraded, upgraded};
use crate::protocol::socks::{self, Login};

const HTTP_PORT: u16 = 80;
const SOCKS_PORT: u16 = 1080;

/// Knows which upstream proxy, if any, serves each target.
pub(crate) struct Upstream {
    matcher: Matcher,
}

impl Upstream {
    /// Follows this process's `HTTP_PROXY`, `HTTPS_PROXY`, `ALL_PROXY` and `NO_PROXY`.
    pub(crate) fn from_variables() -> Self {
        Self { matcher: Matcher::from_env() }
    }

    /// Uses the proxy at `url` for every target, or none at all.
    pub(crate) fn from_url(url: Option<&str>) -> Self {
        Self { matcher: Matcher::builder().all(url.unwrap_or_default().to_owned()).build() }
    }

    /// A tunnel mostly carries TLS, so it goes where `HTTPS_PROXY` says.
    pub(super) fn proxy_for(&self, target: &Target, purpose: Purpose) -> Option<Intercept> {
        let scheme = if purpose == Purpose::Tunnel { "https" } else { "http" };
        self.matcher.intercept(&format!("{scheme}://{target}").parse().ok()?)
    }
}

pub(super) async fn connect(
    proxy: &Intercept,
    target: &Target,
    purpose: Purpose,
) -> io::Result<ServerConnection> {
    match (proxy.uri().scheme_str(), purpose) {
        (Some("http"), Purpose::PlainHttp) => {
            let peer = Peer::HttpProxy { authorization: proxy.basic_auth().cloned() };
            let stream = open(proxy, HTTP_PORT).await?;
            Ok(ServerConnection { stream, buffered: Bytes::new(), peer })
        }
        (Some("http"), Purpose::Tunnel) => {
            let Upgraded { stream, buffered } = http_tunnel(proxy, target).await?;
            Ok(ServerConnection { stream, buffered, peer: Peer::Target })
        }
        (Some("socks5" | "socks5h"), _) => {
            let login = proxy.raw_auth().map(|(username, password)| Login { username, password });
            let mut stream = open(proxy, SOCKS_PORT).await?;
            socks::connect(&mut stream, target, login).await?;
            Ok(ServerConnection::to_target(stream))
        }
        _ => Err(io::Error::new(ErrorKind::Unsupported, "only http and socks5 ones work")),
    }
}

async fn open(proxy: &Intercept, default_port: u16) -> io::Result<TcpStream> {
    let host = proxy.uri().host().unwrap_or_default().trim_matches(['[', ']']);
    TcpStream::connect((host, proxy.uri().port_u16().unwrap_or(default_port))).await
}

async fn http_tunnel(proxy: &Intercept, target: &Target) -> io::Result<Upgraded> {
    let stream = open(proxy, HTTP_PORT).await?;
    let mut request = Request::connect(target.to_string()).header(HOST, target.to_string());
    if let Some(credentials) = proxy.basic_auth() {
        request = request.header(PROXY_AUTHORIZATION, credentials);
    }
    let request = request.body(Empty::<Bytes>::new()).map_err(io::Error::other)?;
    let handshake = hyper::client::conn::http1::handshake(TokioIo::new(stream));
    let (mut sender, connection) = handshake.await.map_err(io::Error::other)?;
    // hyper needs a task to drive the connection. A `JoinSet` aborts that task when it is dropped.
    let mut driver = JoinSet::new();
    driver.spawn(connection.with_upgrades());
    let response = sender.send_request(request).await.map_err(io::Error::other)?;
    if !response.status().is_success() {
        return Err(io::Error::other(format!("it answered {}", response.status())));
    }
    upgraded(hyper::upgrade::on(response)).await
}
