//! The tool that lists runs and sessions.

use serde_json::{Value, json};
use tollrun::Status;
use tollrun::completion::visible;
use tollrun::ledger::Depth;

use crate::arguments::Arguments;
use crate::reply::{CallError, clip, command_of, record};
use crate::{Reply, Tools};

const DEFAULT_LISTED: usize = 10;
const MOST_LISTED: usize = 50;
const LISTED_COMMAND_CHARACTERS: usize = 80;

impl Tools {
    pub(crate) async fn list(&self, arguments: &Arguments) -> Result<Reply, CallError> {
        let asked = arguments.count("limit").map(|it| it.try_into().unwrap_or(usize::MAX));
        let (limit, only_running) =
            (asked.unwrap_or(DEFAULT_LISTED).min(MOST_LISTED), arguments.flag("running"));
        let statuses = self.newest(limit + 1, only_running).await?;
        let runs: Vec<Value> = statuses.iter().take(limit).map(summary).collect();
        let mut lines: Vec<String> = runs.iter().map(line).collect();
        if runs.is_empty() {
            let verb = if only_running { "is running" } else { "has run" };
            lines.push(format!("No command {verb} in this workspace.\n"));
        } else if statuses.len() > limit {
            lines.push("[… there are older runs; `limit` shows up to 50 …]\n".to_owned());
        }
        // A damaged record may no longer name its workspace, and so be missing above.
        if !self.runner.find_damage(Depth::Quick).await?.is_empty() {
            lines.push("[The record is damaged; `tollrun doctor` says what is hurt.]\n".to_owned());
        }

        let mut structured = json!({"runs": runs});
        // A holder that does not answer must not hide the runs.
        let sessions = self.sessions.list().await.unwrap_or_default().into_iter().flatten();
        let sessions = sessions.filter(|it| it.workspace == self.workspace.to_string_lossy());
        let names: Vec<String> = sessions.map(|session| session.name.to_string()).collect();
        if !names.is_empty() {
            lines.push(format!("Sessions: {}\n", names.join(", ")));
            structured["sessions"] = names.into();
        }
        Ok(Reply { text: lines.concat(), structured: Some(structured), is_error: false })
    }

    async fn newest(&self, count: usize, only_running: bool) -> Result<Vec<Status>, CallError> {
        if only_running {
            return Ok(self
                .runner
                .running()
                .await?
                .into_iter()
                .take(count)
                .map(Status::Running)
                .collect());
        }
        let (mut listing, mut statuses) = (self.runner.list(), Vec::new());
        while statuses.len() < count
            && let Some(status) = listing.next().await?
        {
            statuses.push(status);
        }
        Ok(statuses)
    }
}

fn line(run: &Value) -> String {
    let [id, outcome, command] =
        ["id", "outcome", "command"].map(|it| run[it].as_str().unwrap_or_default());
    let code = run["exitCode"].as_u64().map(|code| format!(" {code}")).unwrap_or_default();
    let parent = run["backgroundOf"].as_str().map(|_| "(job) ").unwrap_or_default();
    format!("{id}  {outcome}{code}  {parent}{command}\n")
}

fn summary(status: &Status) -> Value {
    let command = &command_of(status.details());
    let mut summary = record(status);
    if let Value::Object(keys) = &mut summary {
        let listed = ["id", "outcome", "exitCode", "startedAt", "session", "backgroundOf"];
        keys.retain(|key, _| listed.contains(&key.as_str()));
        keys.insert(
            "command".to_owned(),
            visible(&clip(command, LISTED_COMMAND_CHARACTERS)).into(),
        );
    }
    summary
}
