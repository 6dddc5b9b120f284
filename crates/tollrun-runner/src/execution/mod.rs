//! Follows a command, from its spawn until all of its tree is gone and all of its output is stored.
//!
//! Output goes from the [`reading`] of the child, which scrubs and limits it, through [`spooling`] to
//! the store and the [`live`] reader. Whatever stops the command goes through the [`control`], and
//! [`cause`] then decides the outcome.

pub(crate) mod cause;
pub(crate) mod control;
pub(crate) mod input;
pub(crate) mod live;
mod reading;
mod spooling;

use std::future::pending;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tollrun_artifact::{ArtifactWriter, Summary};
use tollrun_completion::{Exit, Outcome, Reason, Stopped};
use tollrun_input::InputState;
use tollrun_scrub::Secrets;
use tollrun_spawn::{Child, Report};

use crate::config::Config;
use crate::plugins::{SPAWNER, containment};
use cause::Cause;
use control::{Control, TreeState};
use input::{Destination, Open, Source};
pub use live::LiveOutput;
use live::LiveSender;
use reading::OutputReader;
use spooling::Spooler;

/// The caller's ends of the command's input and output.
#[derive(Default)]
pub(crate) struct Streams {
    pub(crate) stdin: Option<Source>,
    pub(crate) live: Option<LiveSender>,
    /// This is set once a command that takes input has started.
    pub(crate) open: Option<Open>,
}

/// The terms on which one command runs.
pub(crate) struct Execution<'a> {
    pub(crate) config: &'a Arc<Config>,
    pub(crate) control: &'a Arc<Control>,
    pub(crate) secrets: &'a Secrets,
    pub(crate) timeout: Option<Duration>,
    pub(crate) output_limit: u64,
    /// How many characters of the output's end to keep.
    pub(crate) tail: usize,
    /// Whether the output must survive a loss of power.
    pub(crate) syncs: bool,
}

/// What became of a command. A part is missing if a plug-in failed to give it.
pub(crate) struct Executed {
    pub(crate) outcome: Outcome,
    pub(crate) report: Option<Report>,
    pub(crate) summary: Option<Summary>,
    pub(crate) checksum: Option<String>,
    pub(crate) input: InputState,
    /// Failures that came too late to decide the outcome.
    pub(crate) notes: Vec<String>,
}

impl Execution<'_> {
    /// `finish` gets the child once its first process has ended, with whether that exited by itself.
    pub(crate) async fn follow<Finished: Future<Output = Result<Report, Reason>>>(
        &self,
        mut child: Child,
        writer: ArtifactWriter,
        streams: Streams,
        finish: impl FnOnce(Child, bool) -> Finished,
    ) -> Executed {
        self.control.attach(child.stopper());

        let (config, control) = (Arc::clone(self.config), Arc::clone(self.control));
        let output = input::observe(child.take_output(), streams.open.as_ref(), self.control);
        let limit = self.output_limit;
        let reader =
            OutputReader::new(config.clone(), control.clone(), output, self.secrets, limit);
        let summary = Summary::new(self.tail);
        let spooler =
            Spooler { config, control, writer, live: streams.live, summary, syncs: self.syncs };
        // It gets a task of its own, so that no store can keep the timeout from being seen.
        let spooling = tokio::spawn(spooler.run(reader));

        // The input stays open until every process is gone. Closing it sooner would make input that was
        // cut short look complete.
        let open = streams.open;
        let destination = match &open {
            Some(open) => Some(open.destination()),
            None => child.take_stdin().map(Destination::Pipe),
        };
        let feed = pin!(input::feed(streams.stdin, destination, self.control));
        let exit = tokio::select! {
            biased;
            exit = self.wait(&mut child) => exit,
            never = feed => never,
        };
        if child.timed_out() {
            self.control.note_enforced_timeout();
        }
        let stopped = Stopped::new(child.signal_sent(), exit);

        self.control.advance(TreeState::Ending);
        let exited_by_itself = matches!(stopped.exit, Some(Exit::Code(_)))
            && stopped.signal_sent.is_none()
            && self.control.causes().is_empty();
        let report = finish(child, exited_by_itself).await;
        self.control.advance(TreeState::Gone);
        let input = open.map(Open::close).unwrap_or_default();
        let report = self.or_stop(report);

        let stored = spooling.await.map_err(|error| containment::failure("spooling", error));
        let (summary, checksum) = self.or_stop(stored).unzip();
        let (outcome, notes) = cause::decide(self.control.causes(), stopped);
        Executed { outcome, report, summary, checksum: checksum.flatten(), input, notes }
    }

    /// Waits for the first process to end, and stops it at the timeout or over a limit.
    async fn wait(&self, child: &mut Child) -> Option<Exit> {
        let stop_at_the_deadline = async {
            if let Some(duration) = self.timeout {
                tokio::time::sleep(duration).await;
                self.control.stop(Cause::Timeout);
            }
            pending().await
        };
        let over_limit = containment::unwinding(SPAWNER, child.over_limit());
        let kill_over_a_limit = async {
            // It gets no grace, in which it would go on using up the host's memory.
            if let Some(limit) = self.or_stop(over_limit.await) {
                self.control.kill(Cause::OverLimit(limit));
            }
            pending().await
        };
        let waited = tokio::select! {
            biased;
            waited = containment::unwinding(SPAWNER, child.wait()) => waited,
            never = stop_at_the_deadline => never,
            never = kill_over_a_limit => never,
        };
        let exit = self.or_stop(waited)?;
        self.or_stop(exit.map_err(|error| containment::failure("waiting for the command", error)))
    }

    /// Makes a failure a cause to stop the run.
    fn or_stop<T>(&self, result: Result<T, Reason>) -> Option<T> {
        result.map_err(|reason| self.control.stop(Cause::Failed(reason))).ok()
    }
}
