//! Feeds a command's standard input.

use std::future::pending;
use std::io;
use std::pin::Pin;
use std::sync::Arc;

use futures_util::TryStreamExt;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tollrun_completion::Reason;
use tollrun_input::{Attached, InputState, RunInput, Serving};
use tollrun_request::Request;
use tollrun_spawn::{Input, Output};

use super::cause::Cause;
use super::control::{Control, TreeState};
use crate::plugins::containment;

const WHO: &str = "reading the command's input";

pub(crate) type Source = Pin<Box<dyn AsyncRead + Send>>;

/// The input that the request itself holds.
pub(crate) fn of(request: &Request) -> Option<Source> {
    Some(Box::pin(io::Cursor::new(request.stdin()?.clone())))
}

/// The input of a command that can be sent input while it runs. Dropping it ends that input.
pub(crate) struct Open {
    pub(crate) serving: Serving,
    /// Whether the end of the run's own input is not to end it.
    pub(crate) outlasts_its_source: bool,
    pub(crate) _attached: Option<Attached>,
}

/// Where the run's own input goes.
pub(crate) enum Destination {
    Pipe(Input),
    Open { input: RunInput, outlasts_its_source: bool },
}

impl Open {
    pub(crate) fn destination(&self) -> Destination {
        Destination::Open {
            input: self.serving.input().clone(),
            outlasts_its_source: self.outlasts_its_source,
        }
    }

    pub(crate) fn close(self) -> InputState {
        self.serving.input().state()
    }
}

/// Shows the output to the terminal's emulator as it is read. That cannot wait for the scrubber, which may
/// hold back a question that the command is waiting on.
pub(crate) fn observe(output: Output, open: Option<&Open>, control: &Arc<Control>) -> Output {
    let Some(input) = open.map(|open| open.serving.input().clone()) else { return output };
    let control = Arc::clone(control);
    Box::pin(output.and_then(move |chunk| {
        let (input, control) = (input.clone(), Arc::clone(&control));
        async move {
            tokio::select! {
                biased;
                // Nothing is answered any more, and slow emulation must not delay the end.
                () = control.reaches(TreeState::Gone) => {}
                () = input.observe(&chunk.bytes) => {}
            }
            Ok(chunk)
        }
    }))
}

/// Copies the source to the command's standard input. It never returns: the run's end drops it.
pub(crate) async fn feed<Never>(
    source: Option<Source>,
    destination: Option<Destination>,
    control: &Control,
) -> Never {
    if let Some((mut source, mut destination)) = source.zip(destination) {
        let copied = containment::unwinding(WHO, copy(&mut source, &mut destination)).await;
        if let Err(reason) = copied.flatten() {
            control.stop(Cause::Failed(reason));
            // The pipe stays open, since end-of-file would say that the input is whole.
            return pending().await;
        }
    }
    pending().await
}

/// Fails if reading does, or if a terminal would cut a line. A command is free to leave its input unread.
async fn copy(source: &mut Source, destination: &mut Destination) -> Result<(), Reason> {
    let mut buffer = vec![0; 64 << 10];
    loop {
        let count = source.read(&mut buffer).await.map_err(|it| containment::failure(WHO, it))?;
        let is_taken = match destination {
            Destination::Pipe(pipe) => pipe.write_all(&buffer[..count]).await.is_ok(),
            Destination::Open { input, outlasts_its_source } => {
                let part = tollrun_input::Input::text(&buffer[..count]);
                match input.feed(part.with_eof(count == 0 && !*outlasts_its_source)).await {
                    Err(reason) if !input.has_ended() => return Err(reason),
                    fed => fed.is_ok(),
                }
            }
        };
        if count == 0 || !is_taken {
            return Ok(());
        }
    }
}
