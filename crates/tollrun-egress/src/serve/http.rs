//! Serves an HTTP client: opens a tunnel for CONNECT, and checks and forwards each plain request.

use std::convert::Infallible;
use std::future::pending;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use http_body_util::Empty;
use hyper::body::{Body, Incoming};
use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, Response, StatusCode, Uri};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_util::either::Either;
use tollrun_credentials::{Redactor, Token};

use super::client::Client;
use super::download::{Download, ToServer};
use super::response::{ErrorResponse, ProxyResponse, boxed, http1_client, http1_server, redacted};
use super::tunnel::{NOT_IN_THE_CLEAR, Tunnel};
use crate::access::target::Target;
use crate::dial::connection::{Peer, Purpose, ServerConnection, ServerStream};
use crate::dial::dialler::{DialError, Dialler};
use crate::protocol::http::{Upgraded, upgraded};
use crate::tcp::lenient::Lenient;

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

/// What remains to be done once the head of a response has been sent.
enum AfterResponse {
    Tunnel(OnUpgrade, Box<Tunnel>),
    /// The body is still streaming from the server. Dropping the set aborts the task that reads it.
    Body {
        _connection: JoinSet<hyper::Result<()>>,
    },
}

enum Answer {
    Response(ProxyResponse, Option<AfterResponse>),
    Download(Download),
}

pub(super) async fn serve(stream: TcpStream, dialler: &Arc<Dialler>) -> io::Result<()> {
    let (mut client, after_response) = (Client::of(&stream)?, Mutex::new(None));
    let (is_the_first, (downloads, mut download)) = (AtomicBool::new(true), mpsc::channel(1));
    let service = service_fn(|request| async {
        // After the first request, hyper may still hold a part of an earlier response.
        let may_leave_hyper = is_the_first.swap(false, Relaxed);
        let answer = respond(request, dialler, may_leave_hyper).await;
        match answer.unwrap_or_else(|error| Answer::Response(error.into_response(), None)) {
            Answer::Response(response, next) => {
                *after_response.lock().unwrap_or_else(PoisonError::into_inner) = next;
                Ok::<ProxyResponse, Infallible>(response)
            }
            Answer::Download(download) => {
                drop(downloads.try_send(download));
                pending().await
            }
        }
    });
    let connection = http1_server().serve_connection(TokioIo::new(stream), service);
    let served = tokio::select! {
        served = connection.with_upgrades() => served.map_err(io::Error::other),
        error = client.abandoned() => Err(error),
        Some(download) = download.recv() => download.deliver(&mut client.0).await,
    };
    match after_response.into_inner().unwrap_or_else(PoisonError::into_inner) {
        Some(AfterResponse::Tunnel(upgrade, tunnel)) if served.is_ok() => {
            drop(client);
            let Upgraded { stream, buffered } = upgraded(upgrade).await?;
            tunnel.serve(stream, buffered, dialler).await
        }
        after_response => {
            drop(after_response);
            client.close(served).await
        }
    }
}

async fn respond(
    request: Request<Incoming>,
    dialler: &Dialler,
    may_leave_hyper: bool,
) -> Result<Answer, ErrorResponse> {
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
        let tunnel = Tunnel { target, server, upload: dialler.uploads.begin() };
        let next = AfterResponse::Tunnel(hyper::upgrade::on(request), tunnel.into());
        return Ok(Answer::Response(boxed(Response::new(Empty::new())), Some(next)));
    }

    if request.method() == Method::TRACE
        && matches!(server.peer, Peer::HttpProxy { authorization: Some(_) })
    {
        let message = "TRACE could show the login for the host's proxy, and is refused".to_owned();
        return Err(ErrorResponse { status: StatusCode::FORBIDDEN, message });
    }

    let mut request = addressed_to(&server, request);
    let credentials = dialler.credentials_for(&target, &server);
    if let Some(credentials) = &credentials {
        credentials.redactor.prepare(request.headers_mut());
        if server.peer == Peer::Loopback {
            credentials.insert_into(request.headers_mut(), &target);
        } else {
            dialler.note(&target, NOT_IN_THE_CLEAR);
        }
    }
    let may_leave_hyper = may_leave_hyper
        && credentials.is_none()
        && request.body().is_end_stream()
        && matches!(server.stream, Either::Left(_));
    let sent = send(request, server.stream).await;
    let (response, connection) = sent.map_err(|error| failed(io::Error::other(error).into()))?;
    let mut driver = JoinSet::new();
    match connection {
        Some(connection) if may_leave_hyper && Download::is_worth_it(&response) => {
            return Ok(Answer::Download(Download::take_over(response, connection)));
        }
        connection => drop(connection.map(|connection| driver.spawn(connection))),
    }
    let mut redactors = Vec::from_iter(credentials.map(|it| it.redactor.clone()));
    if let Peer::HttpProxy { authorization: Some(login) } = &server.peer
        && may_be_a_proxys_error_page(&response)
    {
        redactors.push(redactor_for(login).map_err(|error| failed(DialError::Upstream(error)))?);
    }
    let response = redactors.iter().try_fold(boxed(response), redacted).map_err(|why| {
        dialler.note(&target, why);
        ErrorResponse::bad_gateway(format!("{target} {why}"))
    })?;
    Ok(Answer::Response(response, Some(AfterResponse::Body { _connection: driver })))
}

/// An upstream proxy's error page may quote the request, with the login in it. A page in an encoding that cannot be
/// searched is taken for the server's own, and the server never sees the login.
fn may_be_a_proxys_error_page(response: &Response<Incoming>) -> bool {
    let encoding = response.headers().get(header::CONTENT_ENCODING);
    // Servers send two formats as `deflate`, and only one of those could be searched.
    let searchable: [&[u8]; 3] = [b"identity", b"gzip", b"x-gzip"];
    response.status() >= StatusCode::BAD_REQUEST
        && encoding.is_none_or(|it| searchable.contains(&&*it.as_bytes().to_ascii_lowercase()))
}

/// Finds the value of a `Proxy-Authorization` header. A very short login is a token only with its scheme.
fn redactor_for(login: &HeaderValue) -> io::Result<Redactor> {
    let whole = login.to_str().map_err(io::Error::other)?;
    let encoded = whole.trim_start_matches("Basic ").trim_end_matches('=');
    // The last form is that of a URL in which a slash is escaped and a plus is not.
    let forms = [whole, encoded, &encoded.replace('/', "%2F")];
    let tokens = forms.map(|form| Token::new("login", form.as_bytes(), &[0; 32]));
    Redactor::new(tokens.iter().flatten())
}

/// The port of an `http://` URL. hyper takes a port that is no number for none at all, and lets other text follow the
/// host. A server or an upstream proxy could read either in another way, so both are refused.
fn http_port(uri: &Uri) -> Option<u16> {
    match uri.authority()?.as_str().rsplit('@').next()?.strip_prefix(uri.host()?)? {
        "" => Some(80),
        rest => rest
            .strip_prefix(':')
            .filter(|it| it.bytes().all(|byte| byte.is_ascii_digit()))?
            .parse()
            .ok(),
    }
}

/// Turns a request to this proxy into one to `server`.
fn addressed_to(server: &ServerConnection, mut request: Request<Incoming>) -> Request<Incoming> {
    let uri = request.uri().clone();
    remove_hop_by_hop(request.headers_mut());
    // Replace the client's Host header, which could name another site on the same server.
    let host = uri.authority().and_then(|it| it.as_str().rsplit('@').next()?.parse().ok());
    request.headers_mut().insert(header::HOST, host.unwrap_or(HeaderValue::from_static("")));
    if let Peer::HttpProxy { authorization } = &server.peer {
        request
            .headers_mut()
            .extend(authorization.clone().map(|it| (header::PROXY_AUTHORIZATION, it)));
    } else {
        *request.uri_mut() = uri.path_and_query().cloned().map(Uri::from).unwrap_or_default();
    }
    request
}

/// Gives the response, and the connection on which its body is to come, unless that has all come.
async fn send(
    request: Request<Incoming>,
    server: ServerStream,
) -> hyper::Result<(Response<Incoming>, Option<ToServer>)> {
    let (mut sender, mut connection) =
        http1_client().handshake(TokioIo::new(Lenient::new(server))).await?;
    let mut response = std::pin::pin!(sender.send_request(request));
    let (mut response, connection) = tokio::select! {
        response = &mut response => (response?, Some(connection)),
        _ = &mut connection => {
            drop(connection);
            (response.await?, None)
        }
    };
    remove_hop_by_hop(response.headers_mut());
    Ok((response, connection))
}

fn remove_hop_by_hop(headers: &mut HeaderMap) {
    let lists = headers.get_all(header::CONNECTION).iter().filter_map(|it| it.to_str().ok());
    let names = lists.flat_map(|list| list.split(',')).chain(HOP_BY_HOP);
    let names: Vec<HeaderName> = names.filter_map(|name| name.trim().parse().ok()).collect();
    for name in names {
        headers.remove(name);
    }
}
