//! What the proxy answers an HTTP client with, and the limits on the headers of both sides.

use std::error::Error;

use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Bytes};
use hyper::ext::ReasonPhrase;
use hyper::header::{self, HeaderValue};
use hyper::{Response, StatusCode, client, server};
use hyper_util::rt::TokioTimer;
use tollrun_credentials::{Redactor, UnreadableResponse};

use crate::protocol::REQUEST_TIMEOUT;

pub(super) const MAX_HEADER_BYTES: u32 = 128 << 10;
const MAX_HEADERS: usize = 500;

pub(super) type BoxError = Box<dyn Error + Send + Sync>;
pub(super) type ProxyResponse = Response<UnsyncBoxBody<Bytes, BoxError>>;

/// A response that the proxy makes itself, for a request that it cannot serve.
#[derive(Clone)]
pub(super) struct ErrorResponse {
    pub(super) status: StatusCode,
    pub(super) message: String,
}

pub(super) fn http1_server() -> server::conn::http1::Builder {
    let mut builder = server::conn::http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(REQUEST_TIMEOUT);
    builder.max_buf_size(MAX_HEADER_BYTES as usize).half_close(true);
    builder.preserve_header_case(true).auto_date_header(false);
    builder
}

pub(super) fn http1_client() -> client::conn::http1::Builder {
    let mut builder = client::conn::http1::Builder::new();
    builder.preserve_header_case(true).title_case_headers(true).max_headers(MAX_HEADERS);
    builder
}

pub(super) fn boxed(
    response: Response<impl Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static>,
) -> ProxyResponse {
    response.map(|body| body.map_err(Into::into).boxed_unsync())
}

pub(super) fn redacted(
    mut response: Response<impl Body<Data = Bytes, Error: Into<BoxError>> + Unpin + Send + 'static>,
    redactor: &Redactor,
) -> Result<ProxyResponse, UnreadableResponse> {
    let phrase = response.extensions_mut().remove::<ReasonPhrase>();
    if let Some(Ok(phrase)) =
        phrase.map(|it| ReasonPhrase::try_from(redactor.redact_whole(it.as_bytes())))
    {
        response.extensions_mut().insert(phrase);
    }
    redactor.redact(response).map(boxed)
}

impl ErrorResponse {
    pub(super) fn bad_gateway(message: String) -> Self {
        Self { status: StatusCode::BAD_GATEWAY, message }
    }

    /// Most clients show only the status line of a refused CONNECT, so the message goes there too.
    pub(super) fn into_response(self) -> ProxyResponse {
        let text = format!("tollrun: {}", self.message);
        let mut response = Response::new(Full::from(format!("{text}\n")));
        *response.status_mut() = self.status;
        response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
        response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("text/plain"));
        if let Ok(phrase) = ReasonPhrase::try_from(text) {
            response.extensions_mut().insert(phrase);
        }
        boxed(response)
    }
}
