//! Passes the requests of one connection on to a credential's host, with the credential, and their responses back
//! without it.
//!
//! Each connection of a client has one to the server, in the same version of HTTP, and ends with it. The proxy follows
//! no redirect: the client does, with its placeholder, so the next host is judged afresh.

use std::error::Error;
use std::io;
use std::pin::pin;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError};

use hyper::body::{Body, Incoming};
use hyper::client::conn::{http1, http2};
use hyper::header::{CONTENT_LENGTH, HOST, TRANSFER_ENCODING, UPGRADE};
use hyper::http::uri::Authority;
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, Response, StatusCode, Version, server};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::Notify;
use tokio::task::JoinSet;

use super::client::Client;
use super::response::{
    BoxError, ErrorResponse, MAX_HEADER_BYTES, ProxyResponse, http1_client, http1_server, redacted,
};
use super::upload::Upload;
use crate::access::target::Target;
use crate::credentials::Credentials;
use crate::dial::dialler::Dialler;
use crate::tcp::ending::{Ending, EndsLikeTheServer};
use crate::tcp::lenient::Lenient;

const MAX_STREAMS: u32 = 200;
/// How much of one HTTP/2 stream, and of all in a connection, may wait to be read. So a client can leave 31 responses
/// unread, and still get the next.
const STREAM_WINDOW: u32 = 1 << 20;
const CONNECTION_WINDOW: u32 = 32 << 20;
const ANOTHER_HOST: &str = "got no credential in a request that named another host or port";

pub(super) trait Stream: AsyncRead + AsyncWrite + Unpin + Send + 'static {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send + 'static> Stream for T {}

pub(super) struct Interception {
    pub(super) target: Target,
    pub(super) credentials: Arc<Credentials>,
    pub(super) dialler: Arc<Dialler>,
}

/// Where a client's requests go.
enum Server {
    Http1(tokio::sync::Mutex<http1::SendRequest<Upload>>),
    Http2(http2::SendRequest<Upload>),
    /// Each request gets this answer, which tells a person more than a failed handshake would.
    Unreachable(ErrorResponse),
}

/// What the requests of one connection share.
struct Forwarder {
    interception: Interception,
    server: Server,
    /// The client's and the server's end of a WebSocket, once that has been agreed.
    upgrades: Mutex<Option<[OnUpgrade; 2]>>,
    /// This is notified when an HTTP/2 server takes no further requests.
    server_is_leaving: Notify,
    ending: Arc<Ending>,
}

impl Interception {
    pub(super) async fn serve(
        self,
        stream: impl Stream,
        server: Result<impl Stream, ErrorResponse>,
        is_http2: bool,
        client: &Client,
    ) -> io::Result<()> {
        // hyper needs a task to drive the connection. A `JoinSet` aborts that task when it is dropped.
        let mut driver = JoinSet::new();
        let ending = Arc::<Ending>::default();
        let server = server.map(|server| Lenient::recording(server, Arc::clone(&ending)));
        let server = match server.map(TokioIo::new) {
            Err(error) => Server::Unreachable(error),
            Ok(server) if is_http2 => {
                let mut builder = http2::Builder::new(TokioExecutor::new());
                builder
                    .initial_stream_window_size(STREAM_WINDOW)
                    .initial_connection_window_size(CONNECTION_WINDOW);
                let handshake = builder.max_header_list_size(MAX_HEADER_BYTES).handshake(server);
                let (sender, connection) = handshake.await.map_err(io::Error::other)?;
                driver.spawn(connection);
                Server::Http2(sender)
            }
            Ok(server) => {
                let (sender, connection) =
                    http1_client().handshake(server).await.map_err(io::Error::other)?;
                driver.spawn(connection.with_upgrades());
                Server::Http1(sender.into())
            }
        };
        let forwarder = Arc::new(Forwarder {
            interception: self,
            server,
            upgrades: Mutex::default(),
            server_is_leaving: Notify::new(),
            ending,
        });
        let ending = tokio::select! {
            ending = Arc::clone(&forwarder).serve(stream, is_http2, &mut driver) => ending,
            error = client.abandoned() => return Err(error),
        };
        ending.map_err(io::Error::other)?;
        forwarder.join_websocket().await
    }
}

impl Forwarder {
    /// When the server closes its connection, the client's is closed too, after any response that is under way.
    async fn serve(
        self: Arc<Self>,
        stream: impl Stream,
        is_http2: bool,
        driver: &mut JoinSet<hyper::Result<()>>,
    ) -> hyper::Result<()> {
        let stream = EndsLikeTheServer { stream, ending: Arc::clone(&self.ending) };
        let (stream, this) = (TokioIo::new(stream), Arc::clone(&self));
        let service = service_fn(move |request| Arc::clone(&this).forward(request));
        if is_http2 {
            let mut builder = server::conn::http2::Builder::new(TokioExecutor::new());
            builder.max_header_list_size(MAX_HEADER_BYTES).max_concurrent_streams(MAX_STREAMS);
            builder
                .initial_stream_window_size(STREAM_WINDOW)
                .initial_connection_window_size(CONNECTION_WINDOW);
            let mut connection =
                pin!(builder.auto_date_header(false).serve_connection(stream, service));
            tokio::select! {
                ending = &mut connection => return ending,
                Some(_) = driver.join_next() => {}
                () = self.server_is_leaving.notified() => {}
            }
            connection.as_mut().graceful_shutdown();
            return connection.await;
        }
        // How long an idle connection lasts is for the server to say.
        let connection = http1_server().header_read_timeout(None).serve_connection(stream, service);
        let mut connection = pin!(connection.with_upgrades());
        tokio::select! {
            ending = &mut connection => return ending,
            Some(_) = driver.join_next() => {}
        }
        // The driver also ends with an upgrade, whose response this must see first.
        tokio::select! {
            biased;
            ending = &mut connection => return ending,
            () = self.wait_for_the_response() => {}
        }
        if self.upgrades.lock().unwrap_or_else(PoisonError::into_inner).is_none() {
            connection.as_mut().graceful_shutdown();
        }
        connection.await
    }

    async fn wait_for_the_response(&self) {
        if let Server::Http1(sender) = &self.server {
            drop(sender.lock().await);
        }
    }

    /// An error closes the connection or the stream, as the server has done.
    async fn forward(
        self: Arc<Self>,
        mut request: Request<Incoming>,
    ) -> Result<ProxyResponse, BoxError> {
        let Interception { target, credentials, dialler } = &self.interception;
        if request.method() == Method::CONNECT {
            let message = format!("{target} has a credential, and cannot be used as a proxy");
            return Ok(ErrorResponse { status: StatusCode::FORBIDDEN, message }.into_response());
        }
        credentials.redactor.prepare(request.headers_mut());
        let clients_end =
            request.headers().contains_key(UPGRADE).then(|| hyper::upgrade::on(&mut request));
        let mut response = match &self.server {
            Server::Unreachable(error) => return Ok(error.clone().into_response()),
            Server::Http2(sender) => self.send_by_http2(sender.clone(), request).await?,
            Server::Http1(sender) => {
                let mut sender = sender.lock().await;
                sender.ready().await?;
                let mut response = sender.send_request(self.with_credentials(request)).await?;
                self.note_an_upgrade(clients_end, &mut response);
                self.note_a_body_without_a_length(&mut response);
                response
            }
        };
        response.extensions_mut().remove::<OnUpgrade>();
        Ok(redacted(response, &credentials.redactor).unwrap_or_else(|why| {
            self.upgrades.lock().unwrap_or_else(PoisonError::into_inner).take();
            dialler.note(target, why);
            ErrorResponse::bad_gateway(format!("{target} {why}")).into_response()
        }))
    }

    /// A request that the server has not taken is refused in the way that tells a client to send it again.
    async fn send_by_http2(
        &self,
        mut sender: http2::SendRequest<Upload>,
        request: Request<Incoming>,
    ) -> Result<Response<Incoming>, BoxError> {
        sender.try_send_request(self.with_credentials(request)).await.map_err(|mut failure| {
            let (is_unsent, error) = (failure.take_message().is_some(), failure.into_error());
            let cause = error.source().and_then(|it| it.downcast_ref::<h2::Error>());
            if is_unsent
                || cause
                    .is_some_and(|it| it.is_go_away() && it.reason() == Some(h2::Reason::NO_ERROR))
            {
                self.server_is_leaving.notify_one();
                return h2::Error::from(h2::Reason::REFUSED_STREAM).into();
            }
            error.into()
        })
    }

    /// A server that has many sites picks one by the request's own host, so that must be the target too.
    fn with_credentials(&self, mut request: Request<Incoming>) -> Request<Upload> {
        let Interception { target, credentials, dialler } = &self.interception;
        let in_headers =
            request.headers().get_all(HOST).iter().map(|it| it.as_bytes().try_into().ok());
        let named: Vec<Option<Authority>> =
            in_headers.chain(request.uri().authority().cloned().map(Some)).collect();
        if !named.is_empty()
            && named.iter().all(|it| it.as_ref().is_some_and(|it| names(it, target)))
        {
            credentials.insert_into(request.headers_mut(), target);
        } else {
            dialler.note(target, ANOTHER_HOST);
        }
        request.map(|body| Upload::new(body, dialler.uploads.begin()))
    }

    fn note_an_upgrade(&self, clients_end: Option<OnUpgrade>, response: &mut Response<Incoming>) {
        if response.status() == StatusCode::SWITCHING_PROTOCOLS {
            let ends = clients_end.map(|clients_end| [clients_end, hyper::upgrade::on(response)]);
            *self.upgrades.lock().unwrap_or_else(PoisonError::into_inner) = ends;
        }
    }

    /// In HTTP/1.1, hyper would send such a body in chunks, and the last chunk would vouch for its being whole.
    fn note_a_body_without_a_length(&self, response: &mut Response<Incoming>) {
        let has = |name| response.headers().contains_key(name);
        if !has(CONTENT_LENGTH) && !has(TRANSFER_ENCODING) && !response.body().is_end_stream() {
            *response.version_mut() = Version::HTTP_10;
            self.ending.ends_a_body.store(true, Relaxed);
        }
    }

    async fn join_websocket(&self) -> io::Result<()> {
        let upgrades = self.upgrades.lock().unwrap_or_else(PoisonError::into_inner).take();
        let Some([client, server]) = upgrades else { return Ok(()) };
        let (client, server) = tokio::try_join!(client, server).map_err(io::Error::other)?;
        let [(mut from_client, to_client), (from_server, mut to_server)] =
            [client, server].map(|end| tokio::io::split(TokioIo::new(end)));
        let send = async {
            drop(tokio::io::copy(&mut from_client, &mut to_server).await);
            drop(to_server.shutdown().await);
            // The server's last frames may still be on their way.
            tokio::time::sleep(crate::protocol::REQUEST_TIMEOUT).await;
        };
        let redactor = &self.interception.credentials.redactor;
        tokio::select! {
            received = redactor.copy_websocket(BufReader::new(from_server), to_client) => received,
            () = send => Ok(()),
        }
    }
}

/// It must be just the host and the port. Servers disagree on what anything more would mean. Without a port it means the
/// usual one, to which a proxy on another port would pass the request on.
fn names(authority: &Authority, target: &Target) -> bool {
    let rest = authority.as_str().strip_prefix(authority.host());
    target.host.is(authority.host())
        && rest.is_some_and(|it| {
            it == format!(":{}", target.port) || it.is_empty() && [80, 443].contains(&target.port)
        })
}
