//! Gets bytes into a command whole, or says how far they came.

use std::future::ready;
use std::time::Duration;

use tokio::time::{sleep, timeout};
use tollrun_completion::Reason;
use tollrun_spawn::OpenInput;

pub(crate) const END_OF_FILE: u8 = 0x04;
const BACKSPACE: u8 = 0x7f;
/// A terminal's line has room for this many bytes. A longer one is written in such pieces.
const PIECE: usize = if cfg!(target_os = "linux") { 4000 } else { 1000 };
const LOOK_AGAIN: Duration = Duration::from_millis(1);
/// How long a long line waits for the command to be ready for it.
const READY_WITHIN: Duration = Duration::from_secs(1);

/// What one write leaves for the next to know.
#[derive(Debug, Default)]
pub(crate) struct Writer {
    /// How many bytes the terminal holds of a line that has no end yet.
    pub(crate) unfinished_line: usize,
}

impl Writer {
    /// Writes to a terminal, which cuts a long line while it is the one that edits lines. Programs turn
    /// that on and off, so each piece of a long line waits until the one before has been read, and is
    /// checked then.
    pub(crate) async fn write_lines(
        &mut self,
        device: &dyn OpenInput,
        bytes: &[u8],
        patience: Duration,
    ) -> Result<(), Reason> {
        let ends = device.line_ends();
        let lines = || bytes.split_inclusive(|byte| ends.contains(byte));
        let length = |line: &[u8]| line.iter().filter(|byte| !ends.contains(byte)).count();
        let mut unfinished = self.unfinished_line;
        for line in lines() {
            check_length(device, unfinished + length(line))
                .map_err(|why| stopped(&why, 0, bytes))?;
            unfinished = 0;
        }
        let mut written = 0;
        for line in lines() {
            if written > 0 && line.len() > PIECE && device.longest_line().is_none() {
                // If it cannot be told whether the command waits, the terminal counts as it is.
                let _ = timeout(READY_WITHIN, until(|| device.is_awaited())).await;
            }
            let line_length = length(line);
            for (nth, piece) in line.chunks(PIECE).enumerate() {
                let is_ready = nth == 0
                    || device.longest_line().is_some()
                    || timeout(patience, until(|| ready(!device.has_unread()))).await.is_ok();
                let fits = if is_ready {
                    check_length(device, line_length)
                } else {
                    Err(not_read(patience))
                };
                fits.map_err(|why| stopped(&why, written, bytes))?;
                self.write_part(device, bytes, written..written + piece.len(), patience).await?;
                written += piece.len();
            }
        }
        Ok(())
    }

    /// Writes without looking at lines.
    pub(crate) async fn write(
        &mut self,
        device: &dyn OpenInput,
        bytes: &[u8],
        patience: Duration,
    ) -> Result<(), Reason> {
        self.write_part(device, bytes, 0..bytes.len(), patience).await
    }

    async fn write_part(
        &mut self,
        device: &dyn OpenInput,
        bytes: &[u8],
        mut part: std::ops::Range<usize>,
        patience: Duration,
    ) -> Result<(), Reason> {
        while !part.is_empty() {
            let rest = &bytes[part.clone()];
            let why = match timeout(patience, device.write(rest)).await {
                Ok(Ok(count @ 1..)) => {
                    self.note(device, &rest[..count.min(rest.len())]);
                    part.start += count;
                    continue;
                }
                Ok(Ok(0)) => "the command's input takes no more".to_owned(),
                Ok(Err(error)) => format!("the command's input has failed: {error}"),
                Err(_) => not_read(patience),
            };
            return Err(stopped(&why, part.start, bytes));
        }
        Ok(())
    }

    fn note(&mut self, device: &dyn OpenInput, written: &[u8]) {
        if device.longest_line().is_none() {
            self.unfinished_line = 0;
            return;
        }
        let ends = device.line_ends();
        self.unfinished_line =
            written.iter().fold(self.unfinished_line, |length, byte| match byte {
                _ if ends.contains(byte) => 0,
                &BACKSPACE => length.saturating_sub(1),
                _ => length + 1,
            });
    }
}

async fn until<Answer: Future<Output = bool>>(condition: impl Fn() -> Answer) {
    while !condition().await {
        sleep(LOOK_AGAIN).await;
    }
}

fn check_length(device: &dyn OpenInput, length: usize) -> Result<(), String> {
    match (length > PIECE).then(|| device.longest_line()).flatten() {
        Some(longest) if length > longest => Err(format!(
            "a line has {length} bytes, and the terminal now takes {longest}; send shorter lines, or \
             use a file"
        )),
        _ => Ok(()),
    }
}

fn not_read(patience: Duration) -> String {
    format!("the command has not read for {patience:?}; wait until it does, or kill it")
}

fn stopped(why: &str, written: usize, bytes: &[u8]) -> Reason {
    match written {
        0 => format!("nothing was sent, because {why}").into(),
        _ => format!("only the first {written} of {} bytes were sent, because {why}", bytes.len())
            .into(),
    }
}
