//! Gets bytes into a command whole, or says how far they came.

use std::time::Duration;

use tokio::time::{sleep, timeout};
use tollrun_completion::Reason;
use tollrun_spawn::OpenInput;

pub(crate) const END_OF_FILE: u8 = 0x04;
/// These hand a line to the command, or discard it: Ctrl-C, Ctrl-D, Ctrl-U and the two line ends.
const LINE_ENDS: &[u8] = b"\x03\x04\x15\r\n";
/// No terminal's line is too short for this many bytes.
const SHORT_LINE: usize = 255;
const LOOK_AGAIN: Duration = Duration::from_millis(2);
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
    /// that on and off, so a long line waits until those before it are dealt with, and is checked then.
    pub(crate) async fn write_lines(
        &mut self,
        device: &dyn OpenInput,
        bytes: &[u8],
        patience: Duration,
    ) -> Result<(), Reason> {
        let lines = || bytes.split_inclusive(|byte| LINE_ENDS.contains(byte));
        let mut unfinished = self.unfinished_line;
        for line in lines() {
            check_length(device, unfinished, line).map_err(|why| stopped(&why, 0, bytes))?;
            unfinished = 0;
        }
        let mut written = 0;
        for line in lines() {
            if written > 0 && line.len() > SHORT_LINE && device.longest_line().is_none() {
                let ready = async {
                    while !device.is_awaited().await {
                        sleep(LOOK_AGAIN).await;
                    }
                };
                // If that cannot be told, the check goes by the terminal as it is.
                let _ = timeout(READY_WITHIN, ready).await;
                check_length(device, 0, line).map_err(|why| stopped(&why, written, bytes))?;
            }
            self.write_part(device, bytes, written..written + line.len(), patience).await?;
            written += line.len();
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
                Err(_) => format!("the command has not read for {patience:?}; wait until it does"),
            };
            return Err(stopped(&why, part.start, bytes));
        }
        Ok(())
    }

    fn note(&mut self, device: &dyn OpenInput, written: &[u8]) {
        let since_an_end = written.iter().rev().position(|byte| LINE_ENDS.contains(byte));
        let unfinished = since_an_end.unwrap_or(self.unfinished_line + written.len());
        self.unfinished_line = device.longest_line().map_or(0, |_| unfinished);
    }
}

fn check_length(device: &dyn OpenInput, unfinished: usize, line: &[u8]) -> Result<(), String> {
    let length = unfinished + line.iter().filter(|byte| !LINE_ENDS.contains(byte)).count();
    match (length > SHORT_LINE).then(|| device.longest_line()).flatten() {
        Some(longest) if length > longest => Err(format!(
            "a line has {length} bytes, and the terminal now takes {longest}; send shorter lines, or \
             use a file"
        )),
        _ => Ok(()),
    }
}

fn stopped(why: &str, written: usize, bytes: &[u8]) -> Reason {
    match written {
        0 => format!("nothing was sent, because {why}").into(),
        _ => format!("only the first {written} of {} bytes were sent, because {why}", bytes.len())
            .into(),
    }
}
