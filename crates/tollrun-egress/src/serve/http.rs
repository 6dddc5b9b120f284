//! Serves an HTTP client: opens a tunnel for CONNECT, and checks and forwards each plain request.

use std::convert::Infallible;
use std::io;
use std::os::fd::AsFd;
use std::sync::{Mutex, PoisonError};

use http_body_util::{Either, Full};
use hyper::body::{Bytes, Incoming};
use hyper::ext::ReasonPhrase;
use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, Response, StatusCode, Uri, client, server};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncWriteExt, Interest};
use tokio::net::TcpStream;
use tokio::task::JoinSet;

use crate::access::target::Target;
use crate::dial::connection::{Peer, Purpose, ServerConnection};
use crate::dial::dialler::{DialError, Dialler};
use crate::protocol::REQUEST_TIMEOUT;
use crate::protocol::http::{Upgraded, upgraded};

const MAX_HEADER_BYTES: usize = 128 << 10;
const MAX_HEADERS: usize = 500;
/// Headers that describe one connection, and that a proxy must therefore not forward.
const HOP_BY_HOP: [&str; 7] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "upgrade",
];

type ProxyResponse = Response<Either<Incoming, Full<Bytes>>>;

/// What remains to be done once the head of a response has been sent.
enum AfterResponse {
    Tunnel(OnUpgrade, ServerConnection),
    /// The body is still streaming from the server. Dropping the set aborts the task that reads it.
    Body {
        _connection: JoinSet<hyper::Result<()>>,
    },
}

/// A response that the proxy makes itself, for a request that it cannot serve.
struct ErrorResponse {
    status: StatusCode,
    message: String,
}

pub(super) async fn serve(client: TcpStream, dialler: &Dialler) -> io::Result<()> {
    client.set_nodelay(true)?;
    // hyper takes the socket. A second descriptor lets this function watch it and reset it.
    let duplicate = TcpStream::from_std(client.as_fd().try_clone_to_owned()?.into())?;
    let after_response = Mutex::new(None);
    let service = service_fn(|request| async {
        let (response, next) = match respond(request, dialler).await {
            Ok((response, next)) => (response, Some(next)),
            Err(error) => (error.into_response(), None),
        };
        *after_response.lock().unwrap_or_else(PoisonError::into_inner) = next;
        Ok::<ProxyResponse, Infallible>(response)
    });
    let connection = server::conn::http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(REQUEST_TIMEOUT)
        .max_buf_size(MAX_HEADER_BYTES)
        .half_close(true)
        .preserve_header_case(true)
        .auto_date_header(false)
        .serve_connection(TokioIo::new(client), service);
    let ending = tokio::select! {
        served = connection.with_upgrades() => served.map_err(io::Error::other),
        error = abandoned(&duplicate) => Err(error),
    };
    // Reset the connection, because a normal close would make a truncated response look complete.
    ending.inspect_err(|_| drop(duplicate.set_zero_linger()))?;
    drop(duplicate);

    let after_response = after_response.into_inner().unwrap_or_else(PoisonError::into_inner);
    let Some(AfterResponse::Tunnel(upgrade, mut server)) = after_response else { return Ok(()) };
    let Upgraded { stream: client, buffered } = upgraded(upgrade).await?;
    server.stream.write_all(&buffered).await?;
    server.relay(client, dialler.uploads.begin()).await
}

/// Returns some time after the client has closed its half of the connection.
///
/// A client that is gone cannot be told from one that has only finished sending and still waits for
/// its response. So the request gets a limited time to finish.
async fn abandoned(client: &TcpStream) -> io::Error {
    while client.ready(Interest::READABLE).await.is_ok_and(|ready| !ready.is_read_closed()) {
        // The bytes are for hyper to read. This only clears the readiness, so that the loop waits.
        drop(client.try_io(Interest::READABLE, || Err::<(), _>(io::ErrorKind::WouldBlock.into())));
    }
    tokio::time::sleep(REQUEST_TIMEOUT).await;
    io::ErrorKind::TimedOut.into()
}

async fn respond(
    request: Request<Incoming>,
    dialler: &Dialler,
) -> Result<(ProxyResponse, AfterResponse), ErrorResponse> {
    let uri = request.uri();
    let (purpose, port) = match uri.scheme_str() {
        None if request.method() == Method::CONNECT => (Purpose::Tunnel, uri.port_u16()),
        Some("http") if request.method() != Method::CONNECT => (Purpose::PlainHttp, http_port(uri)),
        _ => (Purpose::Tunnel, None),
    };
    let target = uri.host().zip(port).and_then(|(host, port)| Target::new(host, port));
    let target = target.ok_or_else(|| {
        let advice = "this is a proxy; ask for an http:// URL, or CONNECT to a host and a port";
        ErrorResponse { status: StatusCode::BAD_REQUEST, message: advice.to_owned() }
    })?;
    let failed = |error: DialError| {
        let status = match error {
            DialError::Refused(_) => StatusCode::FORBIDDEN,
            DialError::Unreachable(_) | DialError::Upstream(_) => StatusCode::BAD_GATEWAY,
        };
        ErrorResponse { status, message: format!("{target} {error}") }
    };
    let server = dialler.dial(&target, purpose).await.map_err(failed)?;
    if purpose == Purpose::Tunnel {
        let established = Response::new(Either::Right(Full::default()));
        return Ok((established, AfterResponse::Tunnel(hyper::upgrade::on(request), server)));
    }
    forward(request, server).await.map_err(|error| failed(io::Error::other(error).into()))
}

/// The port of an `http://` URL. hyper reports a port that is out of range as no port at all, so
/// this checks that none was written before it assumes 80.
fn http_port(uri: &Uri) -> Option<u16> {
    uri.port_u16().or(uri.authority()?.as_str().ends_with(uri.host()?).then_some(80))
}

/// Sends a plain request on to the server, and returns its response.
async fn forward(
    mut request: Request<Incoming>,
    server: ServerConnection,
) -> hyper::Result<(ProxyResponse, AfterResponse)> {
    let uri = request.uri().clone();
    remove_hop_by_hop(request.headers_mut());
    // Replace the client's Host header, which could name another site on the same server.
    let host = uri.authority().and_then(|it| it.as_str().rsplit('@').next()?.parse().ok());
    request.headers_mut().insert(header::HOST, host.unwrap_or(HeaderValue::from_static("")));
    match server.peer {
        Peer::HttpProxy { authorization } => {
            request.headers_mut().extend(authorization.map(|it| (header::PROXY_AUTHORIZATION, it)));
        }
        Peer::Target => {
            *request.uri_mut() = uri.path_and_query().cloned().map(Uri::from).unwrap_or_default();
        }
    }

    let mut builder = client::conn::http1::Builder::new();
    builder.preserve_header_case(true).title_case_headers(true).max_headers(MAX_HEADERS);
    let (mut sender, connection) = builder.handshake(TokioIo::new(server.stream)).await?;
    let mut driver = JoinSet::new();
    driver.spawn(connection);
    let mut response = sender.send_request(request).await?;
    remove_hop_by_hop(response.headers_mut());
    Ok((response.map(Either::Left), AfterResponse::Body { _connection: driver }))
}

fn remove_hop_by_hop(headers: &mut HeaderMap) {
    let lists = headers.get_all(header::CONNECTION).iter().filter_map(|it| it.to_str().ok());
    let names = lists.flat_map(|list| list.split(',')).chain(HOP_BY_HOP);
    let names: Vec<HeaderName> = names.filter_map(|name| name.trim().parse().ok()).collect();
    for name in names {
        headers.remove(name);
    }
}

impl ErrorResponse {
    /// Most clients show only the status line of a refused CONNECT, so the message goes there too.
    fn into_response(self) -> ProxyResponse {
        let text = format!("tollrun: {}", self.message);
        let mut response = Response::new(Either::Right(Full::from(format!("{text}\n"))));
        *response.status_mut() = self.status;
        response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
        response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("text/plain"));
        if let Ok(phrase) = ReasonPhrase::try_from(text) {
            response.extensions_mut().insert(phrase);
        }
        response
    }
}
