//! Feeds a command's standard input.

use std::future::pending;
use std::io;
use std::pin::Pin;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tollrun_request::Request;
use tollrun_spawn::Input;

use super::cause::Cause;
use super::control::Control;
use crate::plugins::containment;

const WHO: &str = "reading the command's input";

pub(crate) type Source = Pin<Box<dyn AsyncRead + Send>>;

/// The input that the request itself holds.
pub(crate) fn of(request: &Request) -> Option<Source> {
    Some(Box::pin(io::Cursor::new(request.stdin()?.clone())))
}

/// Copies the source to the command's standard input. It never returns: the run's end drops it.
pub(crate) async fn feed<Never>(streams: Option<(Source, Input)>, control: &Control) -> Never {
    if let Some((mut source, mut stdin)) = streams {
        let copied = containment::unwinding(WHO, copy(&mut source, &mut stdin)).await;
        if let Err(reason) = copied.and_then(|done| done.map_err(|e| containment::failure(WHO, e)))
        {
            control.stop(Cause::Failed(reason));
            // The pipe stays open, since end-of-file would say that the input is whole.
            return pending().await;
        }
    }
    pending().await
}

/// Fails only if reading does. A command is free to leave its input unread.
async fn copy(source: &mut Source, stdin: &mut Input) -> io::Result<()> {
    let mut buffer = vec![0; 64 << 10];
    loop {
        let count = source.read(&mut buffer).await?;
        if count == 0 || stdin.write_all(&buffer[..count]).await.is_err() {
            return Ok(());
        }
    }
}
