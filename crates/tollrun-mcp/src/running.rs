//! The tools that start, follow and stop runs, and end sessions.

use std::time::Duration;

use serde_json::json;
use tokio::time::timeout;
use tollrun::artifact::{Narrator, Query};
use tollrun::spawn::parse_signal;
use tollrun::{RunId, Status};

use crate::arguments::Arguments;
use crate::reading::arguments_for;
use crate::reply::{CallError, record};
use crate::request::TAIL_CHARACTERS;
use crate::tools::Context;
use crate::{Reply, Tools};

/// A background command is watched this long, so that one which fails at once, as after a typing
/// mistake, is not reported as running. So is one that was sent a signal.
const BACKGROUND_WAIT: Duration = Duration::from_millis(500);

impl Tools {
    pub(crate) async fn run(
        &self,
        arguments: &Arguments,
        context: Context,
    ) -> Result<Reply, CallError> {
        let session = self.defaults.session(arguments)?;
        let request = self.defaults.request(arguments, session.is_some())?;
        let options = self.defaults.options(&self.runner, context.options).await;
        let mut run = match session {
            Some(name) => self.sessions.start(&name, request, options),
            None => self.runner.start_with(request, options),
        };
        let mut status = run.started().await;
        if let Status::Running(_) = status {
            let longest =
                if arguments.flag("background") { BACKGROUND_WAIT } else { Duration::MAX };
            context.awaited.send_replace(Some(run.id().clone()));
            if let Ok(completion) = timeout(self.max_wait.min(longest), run.wait()).await {
                status = Status::Settled(completion);
            }
        }
        // Dropping `run` kills its command. It is detached only when the reply is ready, so that a
        // cancelled call never leaves a command behind whose id the model has not seen.
        let reply = self.reply_about(&status).await;
        if !status.details().replayed {
            if let Status::Running(_) = status {
                self.notices.follow(&self.runner, run.id());
            }
            run.detach();
        }
        Ok(reply)
    }

    pub(crate) async fn wait(
        &self,
        arguments: &Arguments,
        context: Context,
    ) -> Result<Reply, CallError> {
        let id = arguments.id()?;
        let max_wait =
            self.max_wait.min(arguments.seconds("wait_seconds").unwrap_or(Duration::MAX));
        context.awaited.send_replace(Some(id.clone()));
        Ok(self.reply_about(&self.status_within(max_wait, &id).await?).await)
    }

    pub(crate) async fn kill(&self, arguments: &Arguments) -> Result<Reply, CallError> {
        let id = arguments.id()?;
        let status = match arguments.text("signal").map(parse_signal) {
            None => Status::Settled(self.runner.kill(&id).await?),
            Some(signal) => {
                self.runner
                    .signal(&id, &signal.map_err(|error| format!("`signal`: {error}"))?)
                    .await?;
                self.status_within(BACKGROUND_WAIT, &id).await?
            }
        };
        Ok(Reply { is_error: false, ..self.reply_about(&status).await })
    }

    pub(crate) async fn end_session(&self, arguments: &Arguments) -> Result<Reply, CallError> {
        let name = self.defaults.session(arguments)?.ok_or("the argument `session` is missing")?;
        self.sessions.end(&name).await?;
        let text = format!("The session {name} has ended, with all that ran in it.\n");
        Ok(Reply { text, structured: Some(json!({"ended": name})), is_error: false })
    }

    async fn status_within(&self, max_wait: Duration, id: &RunId) -> Result<Status, CallError> {
        // The sessions' runner would also find the runs of other workspaces.
        self.runner.status(id).await?;
        Ok(match timeout(max_wait, self.sessions.wait(id)).await {
            Ok(completion) => Status::Settled(completion?),
            Err(_) => self.runner.status(id).await?,
        })
    }

    /// Describes a run. If its output cannot be read, the tail is shown instead, so that a failing
    /// store does not hide the outcome.
    async fn reply_about(&self, status: &Status) -> Reply {
        if let Status::Settled(completion) = status {
            self.notices.forget_those_in(completion);
            if let Some(job) = &completion.details().background {
                self.notices.follow(&self.runner, job);
            }
        }
        let details = status.details();
        let is_empty = matches!(status, Status::Settled(_)) && details.output_bytes == 0;
        let open = async { self.runner.output(&details.id).await.ok()?.artifact().await.ok()? };
        let mut output = if is_empty { None } else { open.await };

        let way_to_read = |query: &Query| {
            format!(
                "search them with grep_output, or call read_output with {}",
                arguments_for(query)
            )
        };
        let narrator = (self.budget.map_or_else(Narrator::default, Narrator::new))
            .with_way_to_read(way_to_read)
            .with_way_to_wait("wait_command waits for its end, or with wait_seconds 0 only looks; kill_command stops it");
        let narration = match narrator.narrate(status, output.as_mut()).await {
            Ok(narration) => narration,
            Err(_) => narrator.narrate(status, None).await.unwrap_or_default(),
        };
        let mut record = record(status);
        // Some clients show their model nothing but the record.
        if matches!(status, Status::Running(_)) || details.tail.chars().count() >= TAIL_CHARACTERS {
            record["narration"] = narration.as_str().into();
        }
        Reply {
            text: format!("id {}: {narration}", details.id),
            structured: Some(record),
            is_error: matches!(status, Status::Settled(completion) if completion.failed()),
        }
    }
}
