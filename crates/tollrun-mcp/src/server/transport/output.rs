//! The messages that wait to be written to the client.

use std::io;
use std::sync::mpsc;
use std::time::Duration;

use nix::poll::PollFlags;
use rmcp::model::ServerJsonRpcMessage;
use tokio::sync::watch;

use super::blocking::blocking;
use crate::server::limits::UNSENT_BYTES;

/// How long a client that has hung up has to read its last replies.
const TIME_TO_READ: Duration = Duration::from_secs(5);

/// The queue of replies. Pushing never fails or waits. The queue stays bounded because no further
/// request is read while it is full.
#[derive(Clone)]
pub(in crate::server) struct Outbox {
    lines: mpsc::Sender<Vec<u8>>,
    state: watch::Sender<State>,
}

/// The writing thread's end of an [`Outbox`].
pub(super) struct Unsent {
    lines: mpsc::Receiver<Vec<u8>>,
    state: watch::Sender<State>,
}

#[derive(Default)]
struct State {
    unsent_bytes: usize,
    is_client_gone: bool,
}

impl Outbox {
    pub(super) fn new() -> (Self, Unsent) {
        let ((sender, receiver), state) = (mpsc::channel(), watch::Sender::default());
        (Self { lines: sender, state: state.clone() }, Unsent { lines: receiver, state })
    }

    pub(super) fn push(&self, message: &ServerJsonRpcMessage) {
        let Ok(mut line) = serde_json::to_vec(message) else { return };
        line.push(b'\n');
        line.shrink_to_fit();
        self.state.send_if_modified(|state| {
            state.unsent_bytes += line.len();
            // Nobody waits for the outbox to fill.
            false
        });
        drop(self.lines.send(line));
    }

    pub(super) fn is_full(&self) -> bool {
        self.state.borrow().unsent_bytes >= UNSENT_BYTES
    }

    pub(super) fn is_half_full(&self) -> bool {
        self.state.borrow().unsent_bytes >= UNSENT_BYTES / 2
    }

    pub(super) fn note_hang_up(&self) {
        self.state.send_modify(|state| state.is_client_gone = true);
    }

    /// Returns once the client has closed either stream.
    pub(in crate::server) async fn client_gone(&self) {
        drop(self.state.subscribe().wait_for(|state| state.is_client_gone).await);
    }

    pub(in crate::server) async fn flush(&self) {
        let mut state = self.state.subscribe();
        drop(tokio::time::timeout(TIME_TO_READ, state.wait_for(|it| it.unsent_bytes == 0)).await);
    }
}

impl Unsent {
    pub(super) fn write_to_stdout(self) {
        let mut has_failed = false;
        for line in self.lines {
            has_failed = has_failed || write_all(&line).is_err();
            self.state.send_if_modified(|state| {
                state.unsent_bytes -= line.len();
                state.is_client_gone |= has_failed;
                // Only the end of a session waits for a change.
                state.is_client_gone
            });
        }
    }
}

/// Writes to the descriptor directly. With `Stdout`, a stalled write would still hold its lock when
/// the process tries to exit.
fn write_all(mut bytes: &[u8]) -> io::Result<()> {
    let stdout = io::stdout();
    while !bytes.is_empty() {
        let count = blocking(&stdout, PollFlags::POLLOUT, || nix::unistd::write(&stdout, bytes))?;
        bytes = &bytes[count..];
    }
    Ok(())
}
