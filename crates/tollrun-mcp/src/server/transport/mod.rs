//! JSON-RPC on the standard streams, one message to a line.
//!
//! rmcp's own transport takes requests however many replies are unsent, and ignores a line that is
//! not JSON. Here one thread reads and parses, and another writes, so that nothing a client does
//! holds up the thread that watches the runs.

mod blocking;
mod input;
mod output;
mod parse;

use std::future::ready;
use std::{fmt, io, thread};

use rmcp::RoleServer;
use rmcp::model::{ClientJsonRpcMessage, JsonRpcMessage, ServerJsonRpcMessage, ServerNotification};
use rmcp::transport::Transport;
use tokio::sync::mpsc;

pub(super) use output::Outbox;

pub(super) struct Stdio {
    incoming: mpsc::Receiver<ClientJsonRpcMessage>,
    outbox: Outbox,
    has_sent_a_request: bool,
}

impl Stdio {
    pub(super) fn open() -> io::Result<Self> {
        let (outbox, unsent) = Outbox::new();
        let (messages, incoming) = mpsc::channel(1);
        let reader = input::Reader::new(messages, outbox.clone());
        start_thread("tollrun-mcp-out", move || unsent.write_to_stdout())?;
        start_thread("tollrun-mcp-in", move || reader.read_stdin())?;
        Ok(Self { incoming, outbox, has_sent_a_request: false })
    }

    pub(super) fn outbox(&self) -> Outbox {
        self.outbox.clone()
    }
}

impl Transport<RoleServer> for Stdio {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        self.has_sent_a_request |= matches!(message, JsonRpcMessage::Request(_));
        let is_progress = matches!(&message, JsonRpcMessage::Notification(it)
            if matches!(it.notification, ServerNotification::ProgressNotification(_)));
        // Progress would pile up for as long as a call lasts, and the next one replaces it anyway.
        if !(is_progress && self.outbox.is_half_full()) {
            self.outbox.push(&message);
        }
        ready(Ok(()))
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            // rmcp starts a task for each message. Yielding lets those tasks run before more are
            // started.
            tokio::task::yield_now().await;
            let message = tokio::select! {
                message = self.incoming.recv() => message,
                () = self.outbox.client_gone() => None,
            };
            match message {
                // rmcp would end the session over a stray response before the handshake.
                Some(JsonRpcMessage::Response(_) | JsonRpcMessage::Error(_))
                    if !self.has_sent_a_request => {}
                Some(message) => return Some(message),
                None => {
                    self.outbox.note_hang_up();
                    return None;
                }
            }
        }
    }

    fn close(&mut self) -> impl Future<Output = io::Result<()>> + Send {
        ready(Ok(()))
    }
}

impl Drop for Stdio {
    fn drop(&mut self) {
        self.outbox.note_hang_up();
    }
}

fn start_thread(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    thread::Builder::new()
        .name(name.to_owned())
        .spawn(work)
        .map(drop)
        .map_err(|source| io::Error::new(source.kind(), NoThread { source }))
}

#[derive(Debug)]
struct NoThread {
    source: io::Error,
}

impl fmt::Display for NoThread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "cannot start a thread: {}; end some processes, or raise `ulimit -u`",
            self.source
        )
    }
}

impl std::error::Error for NoThread {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&self.source)
    }
}
