//! The part of a run in which there is a child.

use std::future::pending;
use std::pin::pin;
use std::sync::Arc;

use tollrun_artifact::{ArtifactWriter, Summary};
use tollrun_completion::{Details, Exit, Outcome, Reason, Stopped};
use tollrun_policy::Policy;
use tollrun_request::Timeout;
use tollrun_spawn::Child;

use crate::cause::{self, Cause};
use crate::contain;
use crate::control::Stage;
use crate::input::{self, Source};
use crate::live::LiveSender;
use crate::pipeline::{Pipeline, SPAWNER};
use crate::reading::Reading;
use crate::spooling::Spooling;

/// The caller's ends of the command's input and output.
pub(crate) struct Streams {
    pub(crate) stdin: Option<Source>,
    pub(crate) live: Option<LiveSender>,
}

impl Pipeline {
    /// Follows a child until all of its tree is gone and all of its output is stored.
    pub(crate) async fn follow(
        &self,
        mut child: Child,
        writer: ArtifactWriter,
        streams: Streams,
        policy: &Policy,
        details: &mut Details,
    ) -> Outcome {
        self.control.attach(child.stopper());

        let (setup, control) = (Arc::clone(&self.setup), Arc::clone(&self.control));
        let output = child.take_output();
        let reading = Reading::new(
            setup.clone(),
            control.clone(),
            output,
            &self.secrecy.secrets,
            policy.output_limit(),
        );
        let summary = Summary::new(self.request.tail());
        let spooling = Spooling { setup, control, writer, live: streams.live, summary };
        // A task of its own, so that no store can keep the deadline from being seen.
        let spooling = tokio::spawn(spooling.run(reading));

        // It outlives the tree, so that no leftover takes a part of its input for the whole.
        let feed = pin!(input::feed(streams.stdin.zip(child.take_stdin()), &self.control));
        let exit = tokio::select! {
            biased;
            exit = self.wait(&mut child, self.timeout(policy, details)) => exit,
            never = feed => never,
        };
        if child.timed_out() {
            self.control.note_enforced_timeout();
        }
        let stopped = Stopped::new(child.signal_sent(), exit);

        self.control.advance(Stage::Ending);
        let report = contain::bounded(SPAWNER, &self.setup, child.finish()).await;
        self.control.advance(Stage::Gone);
        if let Some(report) = self.or_stop(report) {
            details.usage = report.usage;
            details.denials = report.denials;
            details.diagnostics.extend(report.diagnostics);
        }

        let summary = spooling.await.map_err(|error| contain::failure("spooling", error));
        if let Some((summary, checksum)) = self.or_stop(summary) {
            details.output_checksum = checksum;
            details.output_bytes = summary.bytes();
            details.output_lines = summary.lines();
            details.tail = summary.into_tail();
        }
        cause::decide(self.control.causes(), stopped, &mut details.diagnostics)
    }

    fn timeout(&self, policy: &Policy, details: &mut Details) -> Timeout {
        let timeout = policy.timeout_for(self.request.timeout());
        if let Some(asked) = self.request.timeout().filter(|&asked| asked != timeout) {
            let note = format!("limits.max_timeout cut the timeout from {asked} to {timeout}");
            details.diagnostics.push(note);
        }
        timeout
    }

    async fn wait(&self, child: &mut Child, timeout: Timeout) -> Option<Exit> {
        let stop_at_the_deadline = async {
            if let Timeout::After(duration) = timeout {
                tokio::time::sleep(duration).await;
                self.control.stop(Cause::Timeout);
            }
            pending().await
        };
        let over_limit = contain::unwinding(SPAWNER, child.over_limit());
        let kill_over_a_limit = async {
            // No grace: a command that is eating the host would go on doing so.
            if let Some(limit) = self.or_stop(over_limit.await) {
                self.control.kill(Cause::OverLimit(limit));
            }
            pending().await
        };
        let waited = tokio::select! {
            biased;
            waited = contain::unwinding(SPAWNER, child.wait()) => waited,
            never = stop_at_the_deadline => never,
            never = kill_over_a_limit => never,
        };
        let exit = self.or_stop(waited)?;
        self.or_stop(exit.map_err(|error| contain::failure("waiting for the command", error)))
    }

    fn or_stop<T>(&self, result: Result<T, Reason>) -> Option<T> {
        result.map_err(|reason| self.control.stop(Cause::Failed(reason))).ok()
    }
}
