//! Turns bytes into messages, and back. A message is a line of JSON, and then as many raw bytes as its `bytes` says.
//!
//! Each direction has a thread, so that the streams may be of any kind, and a slow client holds up no run.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::thread;

use serde::Deserialize;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};

use crate::params::Params;

/// Linux takes 2 MiB of arguments and variables, and JSON's escapes can make them longer.
const MAX_LINE_BYTES: u64 = 8 << 20;
const MAX_PAYLOAD_BYTES: u64 = 256 << 20;
/// With this many messages waiting for the client, calls wait too.
const MAX_UNSENT: usize = 16;

#[derive(Deserialize)]
pub(crate) struct Incoming {
    pub(crate) call: u64,
    pub(crate) method: String,
    pub(crate) params: Option<Params>,
    bytes: Option<u64>,
    #[serde(skip)]
    pub(crate) payload: Option<Vec<u8>>,
}

/// The way to the client. Once that has gone, messages are dropped.
#[derive(Clone)]
pub(crate) struct Outbox(mpsc::Sender<Vec<u8>>);

/// The channel closes when the input ends. An error is the last item, since nothing after it can be understood.
pub(crate) fn read_in_a_thread(
    input: impl Read + Send + 'static,
) -> io::Result<mpsc::Receiver<io::Result<Incoming>>> {
    let ((sender, receiver), mut input) = (mpsc::channel(1), BufReader::new(input));
    thread::Builder::new().spawn(move || {
        while let Some(message) = read(&mut input).transpose() {
            let is_last = message.is_err();
            if sender.blocking_send(message).is_err() || is_last {
                return;
            }
        }
    })?;
    Ok(receiver)
}

/// A message that is cut short counts as the end of the input, since that is how a killed client leaves it.
fn read(input: &mut impl BufRead) -> io::Result<Option<Incoming>> {
    let mut line = Vec::new();
    while line.trim_ascii().is_empty() {
        line.clear();
        match input.take(MAX_LINE_BYTES).read_until(b'\n', &mut line) {
            Ok(_) if line.ends_with(b"\n") => {}
            Ok(length) if length as u64 == MAX_LINE_BYTES => {
                return Err(io::Error::other("a message's line is over 8 MiB; send less at once"));
            }
            // A socket gives this error if its other end was closed before all was read there.
            Err(error) if error.kind() != io::ErrorKind::ConnectionReset => {
                return Err(io::Error::other(format!("the input cannot be read: {error}")));
            }
            _ => return Ok(None),
        }
    }
    let json = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
    // The parser's own message could quote a secret.
    let mut message: Incoming = serde_json::from_slice(json).map_err(|error| {
        io::Error::other(format!(
            "a line is no JSON object with a number as `call` and text as `method`; see its column {}",
            error.column()
        ))
    })?;
    if let Some(length) = message.bytes {
        if length > MAX_PAYLOAD_BYTES {
            return Err(io::Error::other("a message has over 256 MiB; put that in a file"));
        }
        if !input
            .take(length)
            .read_to_end(message.payload.insert(Vec::new()))
            .is_ok_and(|read| read as u64 == length)
        {
            return Ok(None);
        }
    }
    Ok(Some(message))
}

impl Outbox {
    /// The receiver resolves when every outbox is dropped and all is written, or when the client has gone.
    pub(crate) fn new(
        mut output: impl Write + Send + 'static,
    ) -> io::Result<(Self, oneshot::Receiver<()>)> {
        let (sender, mut unsent) = mpsc::channel::<Vec<u8>>(MAX_UNSENT);
        let (writing, written) = oneshot::channel();
        thread::Builder::new().spawn(move || {
            while let Some(message) = unsent.blocking_recv()
                && output.write_all(&message).and_then(|()| output.flush()).is_ok()
            {}
            drop(writing);
        })?;
        Ok((Self(sender), written))
    }

    pub(crate) async fn send(&self, line: Value, payload: &[u8]) {
        let message = [line.to_string().as_bytes(), b"\n", payload].concat();
        let _ = self.0.send(message).await;
    }
}
