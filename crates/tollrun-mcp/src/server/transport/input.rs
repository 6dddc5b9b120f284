//! Reads the client's lines, no faster than it reads the replies.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::os::fd::AsFd;
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use rmcp::ErrorData;
use rmcp::model::{
    ClientJsonRpcMessage, ClientRequest, ErrorCode, GetExtensions, JsonRpcMessage, JsonRpcRequest,
    RequestId,
};
use tokio::sync::{OwnedSemaphorePermit, mpsc};

use super::blocking::blocking;
use super::output::Outbox;
use super::parse::{Line, parse};
use crate::server::limits::{MESSAGE_BYTES, Quota, REQUESTS, Weight};

/// Some clients write the id last, so this much of a line that is too long is searched for it.
const SEARCHED_BYTES: usize = 8 * MESSAGE_BYTES;
/// A client may close its end and only then read, so a shorter stall does not end the session.
const LONG_STALL: Duration = Duration::from_secs(1);
const LOOK_AGAIN_AFTER: Duration = Duration::from_millis(10);
/// From the range that JSON-RPC leaves to servers.
const BUSY: ErrorCode = ErrorCode(-32000);

pub(super) struct Reader {
    messages: mpsc::Sender<ClientJsonRpcMessage>,
    outbox: Outbox,
    requests: Quota,
    /// The tool calls that are still being handled. Each holds its permit until it is done, so a
    /// dead reference here means that its id is free again.
    open: HashMap<RequestId, Weak<OwnedSemaphorePermit>>,
}

impl Reader {
    pub(super) fn new(messages: mpsc::Sender<ClientJsonRpcMessage>, outbox: Outbox) -> Self {
        Self { messages, outbox, requests: Quota::new(REQUESTS), open: HashMap::new() }
    }

    pub(super) fn read_stdin(mut self) {
        // Whatever ends the input, the session ends the same way.
        drop(self.read(BufReader::with_capacity(64 << 10, RawStdin)));
    }

    fn read(&mut self, mut input: impl BufRead) -> io::Result<()> {
        loop {
            let mut line = Vec::new();
            if input.by_ref().take(SEARCHED_BYTES as u64).read_until(b'\n', &mut line)? == 0 {
                return Ok(());
            }
            self.handle(parse(&line))?;
            if line.len() == SEARCHED_BYTES && !line.ends_with(b"\n") {
                input.skip_until(b'\n')?;
            }
        }
    }

    fn handle(&mut self, line: Line) -> io::Result<()> {
        match line {
            Line::Ignored => Ok(()),
            Line::Message(JsonRpcMessage::Request(mut request), weight) => {
                self.wait_for_room()?;
                match self.admit(&request, weight) {
                    Ok(permit) => {
                        request.request.extensions_mut().insert(permit);
                        request.request.extensions_mut().insert(weight);
                        self.pass_on(JsonRpcMessage::Request(request))
                    }
                    Err(error) => self.refuse(error, Some(request.id)),
                }
            }
            // A cancellation or an answer adds no output of its own, so it need not wait.
            Line::Message(message, _) => self.pass_on(message),
            Line::Bad(error, id) => self.refuse(error, id),
            Line::BadResponse(error, id) => {
                // The question that it was meant for must not stay open.
                self.pass_on(JsonRpcMessage::error(error.clone(), id))?;
                self.refuse(error, None)
            }
        }
    }

    fn admit(
        &mut self,
        request: &JsonRpcRequest<ClientRequest>,
        weight: Weight,
    ) -> Result<Arc<OwnedSemaphorePermit>, ErrorData> {
        self.open.retain(|_, permit| permit.strong_count() > 0);
        // Of two calls with one id, a cancellation would reach only the second.
        if self.open.contains_key(&request.id) {
            let why = "a request with this id is still open; give each request its own id";
            return Err(ErrorData::invalid_request(why, None));
        }
        let permit = Arc::new(self.requests.take(weight).ok_or_else(|| {
            let why = format!(
                "too many requests are open: the limit is {REQUESTS}, and fewer if they are large; \
                wait for a reply, or cancel one"
            );
            ErrorData::new(BUSY, why, None)
        })?);
        if matches!(request.request, ClientRequest::CallToolRequest(_)) {
            self.open.insert(request.id.clone(), Arc::downgrade(&permit));
        }
        Ok(permit)
    }

    fn pass_on(&self, message: ClientJsonRpcMessage) -> io::Result<()> {
        self.messages.blocking_send(message).map_err(|_| ErrorKind::BrokenPipe.into())
    }

    fn refuse(&self, error: ErrorData, id: Option<RequestId>) -> io::Result<()> {
        self.wait_for_room()?;
        self.outbox.push(&JsonRpcMessage::error(error, id));
        Ok(())
    }

    /// Waits until the client has read enough replies. Nothing is read meanwhile, so the end of the
    /// input would go unseen. The kernel is asked instead whether the client has hung up.
    fn wait_for_room(&self) -> io::Result<()> {
        let began = Instant::now();
        while self.outbox.is_full() {
            if self.messages.is_closed() || began.elapsed() > LONG_STALL && has_hung_up() {
                return Err(ErrorKind::BrokenPipe.into());
            }
            thread::sleep(LOOK_AGAIN_AFTER);
        }
        Ok(())
    }
}

fn has_hung_up() -> bool {
    // Node gives a child sockets, and ends its input by shutting down one direction.
    #[cfg(target_os = "linux")]
    let events = PollFlags::from_bits_retain(nix::libc::POLLRDHUP);
    #[cfg(not(target_os = "linux"))]
    let events = PollFlags::POLLHUP;
    poll(&mut [PollFd::new(io::stdin().as_fd(), events)], PollTimeout::ZERO) == Ok(1)
}

struct RawStdin;

impl Read for RawStdin {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        blocking(io::stdin(), PollFlags::POLLIN, || nix::unistd::read(io::stdin(), buffer))
    }
}
