//! Redacts what a WebSocket's server sends (RFC 6455).
//!
//! A message can come in several frames, and a token can span them. So their payloads are one stream. Bytes
//! that are held back move to the next frame, and a very long frame is passed on as several. A client
//! sees the same messages either way.

use std::io;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::stream::RedactedStream;

/// A frame's first byte has this bit if it is the last of its message.
const FINAL: u8 = 0x80;
/// Only extensions use these bits.
const RESERVED: u8 = 0x70;
/// The rest is the opcode. With this bit it is a ping, a pong or a close, and without any a continuation.
const CONTROL: u8 = 0x08;
/// The second byte is the length, or says that 2 or 8 bytes with the length follow.
const MOST_IN_ONE_BYTE: u8 = 125;
const IN_TWO_BYTES: u8 = 126;
const IN_EIGHT_BYTES: u8 = 127;

const MOST_PAYLOAD_BYTES: u64 = 1 << 20;

pub(super) async fn copy(
    mut server: impl AsyncRead + Unpin,
    mut client: impl AsyncWrite + Unpin,
    mut message: RedactedStream,
) -> io::Result<()> {
    let mut first = [0];
    while server.read(&mut first).await? > 0 {
        let [mut kind] = first;
        let is_control = kind & CONTROL != 0;
        let mut left = match server.read_u8().await? {
            _ if kind & RESERVED != 0 => return Err(io::Error::other("a frame is compressed")),
            length @ ..=MOST_IN_ONE_BYTE => length.into(),
            IN_TWO_BYTES if !is_control => server.read_u16().await?.into(),
            IN_EIGHT_BYTES if !is_control => server.read_u64().await?,
            _ => return Err(io::Error::other("a frame is masked, or too long for its kind")),
        };
        loop {
            let length = left.min(MOST_PAYLOAD_BYTES);
            let mut payload = vec![0; length.try_into().map_err(io::Error::other)?];
            server.read_exact(&mut payload).await?;
            left -= length;
            let head = if left == 0 { kind } else { kind & !FINAL };
            let payload = match () {
                // Such a frame can come in the middle of a message, and is no part of it.
                () if is_control => message.forms.redact_whole(&payload),
                () if head & FINAL != 0 => {
                    [message.push(payload.into()), message.finish()].concat()
                }
                () => message.push(payload.into()).into(),
            };
            client.write_all(&frame(head, &payload)).await?;
            client.flush().await?;
            if left == 0 {
                break;
            }
            kind &= FINAL;
        }
    }
    client.shutdown().await
}

fn frame(head: u8, payload: &[u8]) -> Vec<u8> {
    let length = match (u8::try_from(payload.len()), u16::try_from(payload.len())) {
        (Ok(length @ ..=MOST_IN_ONE_BYTE), _) => vec![length],
        (_, Ok(length)) => [&[IN_TWO_BYTES][..], &length.to_be_bytes()].concat(),
        _ => [&[IN_EIGHT_BYTES][..], &(payload.len() as u64).to_be_bytes()].concat(),
    };
    [&[head][..], &length, payload].concat()
}
