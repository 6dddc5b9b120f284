//! The body of a request on its way to a credential's host.

use std::pin::Pin;
use std::task::{Context, Poll};

use http_body_util::BodyExt;
use hyper::body::{Body, Bytes, Frame, Incoming, SizeHint};
use tokio::runtime::Handle;
use tokio::time::timeout;

use super::client::LINGER;
use crate::tcp::relay::UploadGuard;

pub(super) struct Upload {
    /// This is `None` only while `self` is being dropped.
    body: Option<Incoming>,
    _counted_until_sent: UploadGuard,
}

impl Upload {
    pub(super) fn new(body: Incoming, guard: UploadGuard) -> Self {
        Self { body: Some(body), _counted_until_sent: guard }
    }
}

impl Body for Upload {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        self.body.as_mut().map_or(Poll::Ready(None), |body| Pin::new(body).poll_frame(context))
    }

    fn is_end_stream(&self) -> bool {
        self.body.as_ref().is_none_or(Body::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        self.body.as_ref().map(Body::size_hint).unwrap_or_default()
    }
}

/// If the server has answered early, the rest is taken for a while. The client's stream would otherwise be reset
/// along with that answer, and curl then reports only the reset.
impl Drop for Upload {
    fn drop(&mut self) {
        if let (Some(mut body), Ok(runtime)) =
            (self.body.take_if(|it| !it.is_end_stream()), Handle::try_current())
        {
            runtime.spawn(async move {
                timeout(LINGER, async { while let Some(Ok(_)) = body.frame().await {} }).await
            });
        }
    }
}
