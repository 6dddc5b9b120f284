//! The tools that start, follow and stop runs.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::timeout;
use tollrun::artifact::{Narrator, Query};
use tollrun::completion::{RecordedCommand, visible};
use tollrun::ledger::Depth;
use tollrun::{Request, Status};

use crate::arguments::Arguments;
use crate::reading::arguments_for;
use crate::reply::{CallError, clip, record};
use crate::tools::Context;
use crate::{Reply, Tools};

const NARRATION_CHARACTERS: usize = 4000;
const TAIL_CHARACTERS: usize = 1000;
/// A background command is watched this long, so that one which fails at once, as after a typing
/// mistake, is not reported as running.
const BACKGROUND_WAIT: Duration = Duration::from_millis(500);
const DEFAULT_LISTED: u64 = 10;
const MOST_LISTED: u64 = 50;
const LISTED_COMMAND_CHARACTERS: usize = 80;

impl Tools {
    pub(crate) async fn run(
        &self,
        arguments: &Arguments,
        context: Context,
    ) -> Result<Reply, CallError> {
        let mut run = self.runner.start_with(request(arguments)?, context.options);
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
        let status = match timeout(max_wait, self.runner.wait(&id)).await {
            Ok(completion) => Status::Settled(completion?),
            Err(_) => self.runner.status(&id).await?,
        };
        Ok(self.reply_about(&status).await)
    }

    pub(crate) async fn kill(&self, arguments: &Arguments) -> Result<Reply, CallError> {
        let status = Status::Settled(self.runner.kill(&arguments.id()?).await?);
        Ok(Reply { is_error: false, ..self.reply_about(&status).await })
    }

    pub(crate) async fn list(&self, arguments: &Arguments) -> Result<Reply, CallError> {
        let (mut listing, mut lines, mut runs) = (self.runner.list(), Vec::new(), Vec::new());
        for _ in 0..arguments.count("limit").unwrap_or(DEFAULT_LISTED).min(MOST_LISTED) {
            let Some(status) = listing.next().await? else { break };
            let run = summary(&status);
            let [id, outcome, command] =
                ["id", "outcome", "command"].map(|it| run[it].as_str().unwrap_or_default());
            let code = run["exitCode"].as_u64().map(|code| format!(" {code}")).unwrap_or_default();
            lines.push(format!("{id}  {outcome}{code}  {command}\n"));
            runs.push(run);
        }
        if runs.is_empty() {
            lines.push("No command has run in this workspace.\n".to_owned());
        } else if listing.next().await?.is_some() {
            lines.push("[… there are older runs; `limit` shows up to 50 …]\n".to_owned());
        }
        // A damaged record may no longer name its workspace, and so be missing above.
        if !self.runner.find_damage(Depth::Quick).await?.is_empty() {
            lines.push("[The record is damaged; `tollrun doctor` says what is hurt.]\n".to_owned());
        }
        Ok(Reply { text: lines.concat(), structured: Some(json!({"runs": runs})), is_error: false })
    }

    /// Describes a run. If its output cannot be read, the tail is shown instead, so that a failing
    /// store does not hide the outcome.
    async fn reply_about(&self, status: &Status) -> Reply {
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
        let narrator = Narrator::new(NARRATION_CHARACTERS)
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

fn request(arguments: &Arguments) -> Result<Request, CallError> {
    let mut request = Request::shell(arguments.text("command").unwrap_or_default())
        .with_cwd(arguments.text("cwd").unwrap_or_default())
        .with_tail(TAIL_CHARACTERS);
    match arguments.seconds("timeout_seconds") {
        Some(Duration::ZERO) => return Err("`timeout_seconds` must be above 0, or left out".into()),
        Some(seconds) => request = request.with_timeout(seconds),
        None => {}
    }
    if arguments.text("id").is_some() {
        request = request.with_id(arguments.id()?);
    }
    Ok(request)
}

fn summary(status: &Status) -> Value {
    let command = match &status.details().command {
        RecordedCommand::Shell(text) => text,
        RecordedCommand::Argv(words) => &words.join(" "),
        _ => "",
    };
    let mut summary = record(status);
    if let Value::Object(keys) = &mut summary {
        keys.retain(|key, _| ["id", "outcome", "exitCode", "startedAt"].contains(&key.as_str()));
        keys.insert(
            "command".to_owned(),
            visible(&clip(command, LISTED_COMMAND_CHARACTERS)).into(),
        );
    }
    summary
}
