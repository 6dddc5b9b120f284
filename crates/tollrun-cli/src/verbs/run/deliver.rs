//! Hands a settled run to whoever called tollrun: the rest of its output, its record, the notes
//! and the exit status.

use std::io::{self, ErrorKind};
use std::time::Duration;

use anyhow::Context;
use nix::sys::signal::Signal;
use tokio::task::JoinHandle;
use tollrun::completion::{NeverSpawned, Reason};
use tollrun::{CommandOutput, Completion, Outcome, Stream};

use super::json_file::JsonFile;
use crate::args::Format;
use crate::print::{notes, text};
use crate::process::signals::Signals;
use crate::process::{exit_status, stdio};

/// How long a stalled reader can keep tollrun from exiting, after a timeout or a signal.
const STALL_GRACE: Duration = Duration::from_secs(1);

/// A line of JSON. The `command-output` format has none for a command that was never spawned.
type Record = Result<String, NeverSpawned>;

/// What came of passing live output on.
pub(crate) struct Relayed {
    pub(crate) bytes: u64,
    /// Why a replayed run's output could not be read to its end.
    pub(crate) failure: Option<Reason>,
}

pub(crate) struct Delivery {
    pub(crate) completion: Completion,
    pub(crate) format: Format,
    /// With `--narrate`, this is printed in place of the record.
    pub(crate) narration: Option<String>,
    pub(crate) json_file: Option<JsonFile>,
    /// The task that passes live output on, and counts it. Without one, stdout is for the record.
    pub(crate) relay: Option<JoinHandle<io::Result<Relayed>>>,
    /// The signal that cancelled the run.
    pub(crate) received: Option<Signal>,
    pub(crate) signals: Signals,
}

impl Delivery {
    /// A failure in one part does not keep the others from being delivered.
    pub(crate) async fn run(mut self) -> anyhow::Result<u8> {
        let record = self.record()?;
        let own_file = self.json_file.take_if(|file| !file.is_the_callers_stream());
        let file_written = self.write_file(own_file, &record).await;
        let status = if let Some(relay) = self.relay.take() {
            self.finish_live(relay).await?
        } else {
            let text = self.narration.take().map_or_else(|| record.clone(), Ok);
            self.print(text).await?
        };
        // A `--json-file` such as `/dev/stdout` may also carry the live output, so it is written
        // last.
        let stream = self.json_file.take();
        file_written.and(self.write_file(stream, &record).await).map(|()| status)
    }

    async fn write_file(&mut self, file: Option<JsonFile>, record: &Record) -> anyhow::Result<()> {
        let (Some(file), Ok(json)) = (file, record.clone()) else {
            return Ok(());
        };
        let write = tokio::task::spawn_blocking(move || file.write(&json));
        self.wait_unless_signalled(write).await.context("gave up on the --json-file")??
    }

    fn record(&self) -> serde_json::Result<Record> {
        let json = match self.format {
            Format::Completion => text::json_line(&self.completion)?,
            Format::CommandOutput => match CommandOutput::try_from(&self.completion) {
                Ok(view) => text::json_line(&view)?,
                Err(never_spawned) => return Ok(Err(never_spawned)),
            },
        };
        Ok(Ok(json))
    }

    async fn print(&mut self, record: Record) -> anyhow::Result<u8> {
        let (stream, text) = match record {
            Ok(json) => (Stream::Stdout, json),
            Err(never_spawned) => (Stream::Stderr, notes::line(&never_spawned.to_string())),
        };
        let printed = self.wait_unless_signalled(stdio::write(stream, text)).await;
        let outcome = self.completion.outcome();
        (printed.unwrap_or_else(|| Err(ErrorKind::Interrupted.into())))
            .with_context(|| format!("cannot print the completion ({outcome})"))?;
        Ok(exit_status::of(outcome, self.received))
    }

    async fn finish_live(&mut self, relay: JoinHandle<io::Result<Relayed>>) -> anyhow::Result<u8> {
        let relayed = self.wait_unless_stopped(relay).await.transpose()?;
        let outcome = self.completion.outcome();
        let mut status = exit_status::of(outcome, self.received);
        let mut notes = notes::about(&self.completion);
        match relayed {
            Some(Ok(Relayed { bytes, failure })) => {
                let written = self.completion.details().output_bytes;
                if bytes < written {
                    notes += &notes::line(&format!(
                        "only {bytes} of its {written} bytes of output are left"
                    ));
                }
                if let Some(failure) = failure {
                    notes += &notes::line(failure.as_str());
                    status = exit_status::FAILED;
                }
            }
            Some(Err(error)) if error.kind() == ErrorKind::BrokenPipe => {
                if self.received.is_none() && matches!(outcome, Outcome::Cancelled { .. }) {
                    return Ok(exit_status::signalled(Signal::SIGPIPE as i32));
                }
            }
            Some(Err(error)) => {
                notes += &notes::undelivered(&self.completion, &error.to_string());
                status = exit_status::FAILED;
            }
            None => {
                notes += &notes::undelivered(&self.completion, "its reader stalled");
                status =
                    self.received.map_or(status, |signal| exit_status::signalled(signal as i32));
            }
        }
        // If stderr fails, there is nowhere to say so.
        self.wait_unless_stopped(stdio::write(Stream::Stderr, notes)).await;
        Ok(status)
    }

    /// Waits as long as the reader takes, unless the run timed out or tollrun was signalled.
    async fn wait_unless_stopped<T>(&mut self, write: impl Future<Output = T>) -> Option<T> {
        if matches!(self.completion.outcome(), Outcome::Timeout { .. }) {
            tokio::time::timeout(STALL_GRACE, write).await.ok()
        } else {
            self.wait_unless_signalled(write).await
        }
    }

    /// Waits as long as the reader takes, unless tollrun is signalled, before or meanwhile.
    async fn wait_unless_signalled<T>(&mut self, write: impl Future<Output = T>) -> Option<T> {
        let give_up = async {
            if self.received.is_none() {
                self.received = Some(self.signals.next().await);
            }
            tokio::time::sleep(STALL_GRACE).await;
        };
        tokio::select! {
            written = write => Some(written),
            () = give_up => None,
        }
    }
}
