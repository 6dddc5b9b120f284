//! Messages on a stream. A frame has two lengths, each of four bytes with the highest first. The message
//! follows as JSON, and then the raw bytes that go with it.

use std::future::pending;
use std::io;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc;

/// A request with its input, and a policy, are the largest.
const MAX_FRAME_BYTES: usize = 64 << 20;

/// Queues frames for the other side. The protocol bounds how many can wait.
#[derive(Clone, Debug)]
pub struct Outbox(mpsc::UnboundedSender<Vec<u8>>);

/// Makes the frame of a message and its bytes.
///
/// # Errors
/// The message cannot be written as JSON, or the frame would be over 64 MiB.
pub fn encode(message: &impl Serialize, bytes: &[u8]) -> io::Result<Vec<u8>> {
    let json = serde_json::to_vec(message)?;
    let length = |part: &[u8]| u32::try_from(part.len()).unwrap_or(u32::MAX).to_be_bytes();
    check_size(json.len(), bytes.len())?;
    Ok([&length(&json)[..], &length(bytes), &json, bytes].concat())
}

/// Writes a message that has no bytes.
///
/// # Errors
/// As for [`encode`], or the stream failed.
pub async fn write(
    stream: &mut (impl AsyncWrite + Unpin),
    message: &impl Serialize,
) -> io::Result<()> {
    stream.write_all(&encode(message, &[])?).await
}

/// Reads a message and its bytes.
///
/// # Errors
/// The stream ended or failed. A frame that cannot be understood gives [`io::ErrorKind::InvalidData`].
pub async fn read<Message: DeserializeOwned>(
    stream: &mut (impl AsyncRead + Unpin),
) -> io::Result<(Message, Vec<u8>)> {
    let (json_length, length) =
        (stream.read_u32().await? as usize, stream.read_u32().await? as usize);
    check_size(json_length, length)?;
    let (mut json, mut bytes) = (vec![0; json_length], vec![0; length]);
    stream.read_exact(&mut json).await?;
    stream.read_exact(&mut bytes).await?;
    let message = serde_json::from_slice(&json);
    Ok((message.map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))?, bytes))
}

fn check_size(json: usize, bytes: usize) -> io::Result<()> {
    if json.saturating_add(bytes) <= MAX_FRAME_BYTES {
        return Ok(());
    }
    let why = format!("a message is over {} MiB; stream large input", MAX_FRAME_BYTES >> 20);
    Err(io::Error::new(io::ErrorKind::InvalidData, why))
}

impl Outbox {
    /// Also gives the future that writes the frames. That ends once every clone of the outbox
    /// has been dropped, and not if a write fails: the reading side notices that by itself.
    pub fn new(mut stream: impl AsyncWrite + Unpin) -> (Self, impl Future<Output = ()>) {
        let (sender, mut frames) = mpsc::unbounded_channel::<Vec<u8>>();
        let write = async move {
            while let Some(frame) = frames.recv().await.filter(|frame| !frame.is_empty()) {
                if stream.write_all(&frame).await.is_err() {
                    frames.close();
                    pending::<()>().await;
                }
            }
        };
        (Self(sender), write)
    }

    /// Queues a message that has no bytes.
    pub fn send(&self, message: &impl Serialize) {
        self.send_with(message, &[]);
    }

    /// Queues a message with bytes. One that cannot be encoded ends the writing, so that nobody waits for it for ever.
    pub fn send_with(&self, message: &impl Serialize, bytes: &[u8]) {
        drop(self.0.send(encode(message, bytes).unwrap_or_default()));
    }
}
