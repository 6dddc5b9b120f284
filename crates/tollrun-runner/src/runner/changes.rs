//! Reads what a run has changed, and undoes it.

use std::ffi::OsString;
use std::sync::Arc;
use std::time::Duration;

use tollrun_changes::{ChangeSet, ChangesError, UndoOptions};
use tollrun_completion::{Changes, Completion, Reason, RunId, Sandbox, Status};
use tollrun_ledger::Entry;
use tollrun_request::Request;

use super::options::StartOptions;
use super::start::Runner;
use crate::config::with_changes;
use crate::history::LookupError;
use crate::pipeline::Undo;

/// A completion's times are rounded, and a directory's come from a coarse clock.
const CLOCK_SLACK: Duration = Duration::from_millis(20);

impl Runner {
    /// All that a settled run has changed. Its completion has only the counts and the first paths.
    ///
    /// # Errors
    /// The id is unknown, the run has not settled, or its changes were not tracked or have been removed.
    pub async fn changes(&self, id: &RunId) -> Result<ChangeSet, LookupError> {
        self.changes_of(&self.current(id).await?).await
    }

    /// Puts back what a settled run has changed.
    ///
    /// The undo is a run of its own, with changes that can be undone in turn. It is `denied`, and changes
    /// nothing, if a path has changed since. To see what it would do, use [`ChangeSet::plan_undo`].
    ///
    /// # Errors
    /// As for [`changes`](Self::changes).
    pub async fn undo(&self, id: &RunId, options: UndoOptions) -> Result<Completion, LookupError> {
        let entry = self.current(id).await?;
        let changes = self.changes_of(&entry).await?;
        let mut words = Vec::from(["tollrun", "undo", id.as_str()].map(OsString::from));
        words.extend(options.paths().flat_map(|path| ["--path".into(), path.into()]));
        words.extend(options.force().then(|| "--force".into()));

        let mut start = StartOptions::new().with_workspace(&entry.workspace);
        start.overrides.undo = Some(Arc::new(Undo { changes, options }));
        Ok(self.start_with(Request::argv(words), start).wait().await)
    }

    async fn changes_of(&self, entry: &Entry) -> Result<ChangeSet, LookupError> {
        let details = entry.status.details();
        let failure =
            |why: &str| Reason::from(format!("the changes of {:?} {why}", details.id.as_str()));
        let Status::Settled(completion) = &entry.status else {
            return Err(failure("are not known while it runs; wait for it, or kill it").into());
        };
        let Some(key) = details.artifact_ref.clone().filter(|_| completion.outcome().spawned())
        else {
            return Ok(ChangeSet::default());
        };
        let untracked = || {
            let why = if details.sandbox == Sandbox::None {
                "that takes a sandbox"
            } else {
                "sandbox.report_denials was off, or its notes say why"
            };
            failure(&format!("were not tracked, so anything may have changed; {why}"))
        };
        let is_unknown = details.changes.as_ref().is_some_and(Changes::is_unknown);
        let store = self.config.changes.clone().ok_or_else(untracked)?;
        if details.changes.is_none() {
            // The record of an earlier release has no changes either.
            let settled = details.started_at + details.duration + CLOCK_SLACK;
            let was_tracked = with_changes(move || store.existed_at(settled)).await?;
            return if was_tracked { Ok(ChangeSet::default()) } else { Err(untracked().into()) };
        }
        with_changes(move || store.open(&key)).await?.map_err(|error| match error {
            ChangesError::NotFound if is_unknown => untracked().into(),
            ChangesError::NotFound => {
                failure("have been removed, or are on the machine where it ran").into()
            }
            error => failure(&format!("cannot be read: {error}")).with_source(error).into(),
        })
    }
}
