//! Passes a large plain-HTTP response on without reading it, which is as quick as a tunnel.
//!
//! That takes both connections away from hyper. So the head is written here, and the client's connection ends
//! with the response.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use hyper::Response;
use hyper::body::{Body, Incoming};
use hyper::client::conn::http1::Connection;
use hyper_util::rt::TokioIo;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio_util::either::Either;

use crate::dial::connection::ServerStream;
use crate::tcp::lenient::Lenient;
use crate::tcp::relay::copy_up_to;

/// A smaller response gains less than a new connection costs.
const FEWEST_BYTES: u64 = 4 << 20;

pub(super) type ToServer = Connection<TokioIo<Lenient<ServerStream>>, Incoming>;

pub(super) struct Download {
    /// The head, and as much of the body as hyper has read.
    start: Vec<u8>,
    server: ServerStream,
    bytes_left: u64,
}

impl Download {
    pub(super) fn is_worth_it(response: &Response<Incoming>) -> bool {
        response.status().is_success() && response.body().size_hint().exact() >= Some(FEWEST_BYTES)
    }

    /// `connection` must not have been driven since it gave the response.
    pub(super) fn take_over(response: Response<Incoming>, connection: ToServer) -> Self {
        let (head, mut body) = response.into_parts();
        let (length, mut read) = (body.size_hint().lower(), Vec::new());
        while let Poll::Ready(Some(Ok(frame))) =
            Pin::new(&mut body).poll_frame(&mut Context::from_waker(Waker::noop()))
        {
            read.extend(frame.into_data().unwrap_or_default());
        }
        let parts = connection.into_parts();
        read.extend(parts.read_buf);
        read.truncate(length.try_into().unwrap_or(usize::MAX));

        let mut start = format!("HTTP/1.1 {}\r\nconnection: close\r\n", head.status).into_bytes();
        for (name, value) in &head.headers {
            start.extend([name.as_str().as_bytes(), b": ", value.as_bytes(), b"\r\n"].concat());
        }
        start.extend([b"\r\n", &read[..]].concat());
        Self { start, server: parts.io.into_inner().stream, bytes_left: length - read.len() as u64 }
    }

    pub(super) async fn deliver(self, client: &mut TcpStream) -> io::Result<()> {
        client.write_all(&self.start).await?;
        let Either::Left(server) = &self.server else {
            return Err(io::ErrorKind::Unsupported.into());
        };
        match copy_up_to(server, client, self.bytes_left).await {
            Ok(copied) if copied == self.bytes_left => Ok(()),
            _ => Err(io::ErrorKind::UnexpectedEof.into()),
        }
    }
}
