//! The tools that list a run's changes, and undo them.

use std::path::Path;

use serde_json::json;
use tokio::task::spawn_blocking;
use tollrun::artifact::Narrator;
use tollrun::changes::{Change, ChangesError};
use tollrun::completion::visible;
use tollrun::{ChangeSet, Status, UndoOptions};

use crate::arguments::Arguments;
use crate::reply::{CallError, clip, record};
use crate::{Reply, Tools};

/// A longer list tells a model no more than its start and its count do.
const MOST_LISTED: usize = 200;
/// Room for the line that says what was left out.
const RESERVED_CHARACTERS: usize = 80;

impl Tools {
    pub(crate) async fn list_changes(&self, arguments: &Arguments) -> Result<Reply, CallError> {
        let changes = self.runner.changes(&arguments.id()?).await?;
        let top = self.workspace.join(arguments.text("path").unwrap_or_default());
        let (workspace, is_whole) = (self.workspace.clone(), arguments.text("path").is_none());
        let is_chosen =
            move |change: &Change| is_whole || workspace.join(&change.path).starts_with(&top);
        let summary = changes.summary();
        let headline = summary.changes.map_or("none".to_owned(), |changes| changes.to_string());
        let notes = [format!("Changes: {headline}")].into_iter().chain(summary.notes);

        let budget = self.budget.unwrap_or(Narrator::DEFAULT_BUDGET);
        let mut reply = listing(notes, changes.iter().filter(&is_chosen), budget);
        if arguments.flag("diff") {
            let diff = spawn_blocking(move || diff(&changes, is_chosen, budget)).await;
            reply.text = diff.map_err(|error| error.to_string())??;
            reply.structured.iter_mut().for_each(|it| it["diff"] = reply.text.clone().into());
        }
        Ok(reply)
    }

    pub(crate) async fn undo(&self, arguments: &Arguments) -> Result<Reply, CallError> {
        let (id, options) =
            (arguments.id()?, UndoOptions::new().with_force(arguments.flag("force")));
        if arguments.words("paths").iter().any(String::is_empty) {
            return Err(
                "`paths` has an empty path; leave the argument out to undo everything".into()
            );
        }
        let options =
            arguments.words("paths").iter().map(Path::new).fold(options, UndoOptions::with_path);
        let budget = self.budget.unwrap_or(Narrator::DEFAULT_BUDGET);
        if arguments.flag("dry_run") {
            let changes = self.runner.changes(&id).await?;
            let rehearse = move || {
                let plan = changes.plan_undo(&options)?;
                let notes = ["Nothing was changed. An undo would do this:".to_owned()].into_iter();
                Ok::<Reply, ChangesError>(listing(notes.chain(plan.notes()), plan.iter(), budget))
            };
            return Ok(spawn_blocking(rehearse).await.map_err(|error| error.to_string())??);
        }
        let completion = self.runner.undo(&id, options).await?;
        let (is_error, own_id) = (completion.failed(), completion.id().clone());
        let advice = match &completion.details().changes {
            Some(changes) if changes.undoable => {
                format!("To take this back, undo the id {own_id}.\n")
            }
            None if !is_error && completion.diagnostics().is_empty() => {
                "There was nothing to put back.\n".to_owned()
            }
            _ => String::new(),
        };
        let status = Status::Settled(completion);
        let text = Narrator::new(budget).outcome_and_notes(&status) + &advice;
        Ok(Reply { text, structured: Some(record(&status)), is_error })
    }
}

impl From<ChangesError> for CallError {
    fn from(error: ChangesError) -> Self {
        error.to_string().into()
    }
}

fn listing(
    notes: impl Iterator<Item = String>,
    changes: impl Iterator<Item = Change>,
    budget: usize,
) -> Reply {
    let mut text: String = notes.map(|note| clip(&visible(&note), budget / 8) + "\n").collect();
    let (mut listed, mut more) = (Vec::new(), 0);
    for change in changes {
        let line = format!("{} {}\n", change.kind, visible(&change.path.to_string_lossy()));
        if more > 0
            || listed.len() >= MOST_LISTED
            || text.len() + line.len() + RESERVED_CHARACTERS > budget
        {
            more += 1;
        } else {
            text += &line;
            listed.push(change);
        }
    }
    if more > 0 {
        text = format!("{text}[… {more} more; name a path to see those in it …]\n");
    }
    Reply { text, structured: Some(json!({"changes": listed, "more": more})), is_error: false }
}

/// It blocks.
fn diff(
    changes: &ChangeSet,
    is_chosen: impl Fn(&Change) -> bool,
    budget: usize,
) -> Result<String, ChangesError> {
    let mut text = String::new();
    for (_, patch) in changes.iter().zip(changes.diff()?).filter(|(change, _)| is_chosen(change)) {
        text += &String::from_utf8_lossy(&patch);
        if text.len() > budget {
            return Ok(clip(&text, budget - RESERVED_CHARACTERS)
                + "\n[… cut short; name a path to see less …]\n");
        }
    }
    Ok(if text.is_empty() { "No file or link has changed there.\n".to_owned() } else { text })
}
