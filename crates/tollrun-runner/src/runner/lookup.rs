//! Finds runs by their ids, whichever process started them.

use std::sync::Arc;

use tollrun_completion::{Completion, Reason, RunId, Running, Signal, Status};
use tollrun_ledger::{Entry, Selection};
use tollrun_spawn::parse_signal;

use super::start::Runner;
use crate::history::read::{self, Pages, last_that_ran, undamaged};
use crate::history::{Listing, LookupError, StoredOutput, input, lost, wait};
use crate::plugins::LEDGER;

/// These go by the id's last attempt that may have started a process, or else by its last. Each
/// settles a lost run that it meets. They fail for an id that the ledger does not know or whose record
/// is damaged, and when the ledger fails.
#[expect(clippy::missing_errors_doc, reason = "said once, above")]
impl Runner {
    /// Where the run stands.
    pub async fn status(&self, id: &RunId) -> Result<Status, LookupError> {
        Ok(input::examined(&self.config, self.current(id).await?.status).await)
    }

    /// Waits until the run has settled. Dropping the future leaves the run as it is.
    pub async fn wait(&self, id: &RunId) -> Result<Completion, LookupError> {
        self.completion_of(self.last(id).await?).await
    }

    /// Cancels the run, if it still runs, and waits until it has settled.
    pub async fn kill(&self, id: &RunId) -> Result<Completion, LookupError> {
        let last = self.last(id).await?;
        let stop =
            async { self.config.ledger.request_stop(id, last.status.details().attempt).await };
        self.config.call_plugin(LEDGER, stop).await?;
        self.completion_of(last).await
    }

    /// Sends a signal to all of the run's processes, if it still runs. Unlike [`kill`](Self::kill), it
    /// does not wait, and the outcome is whatever the command makes of that signal.
    pub async fn signal(&self, id: &RunId, signal: &Signal) -> Result<(), LookupError> {
        parse_signal(signal.as_str()).map_err(|unknown| Reason::from_error(&unknown))?;
        let attempt = self.last(id).await?.status.details().attempt;
        let send = async { self.config.ledger.request_signal(id, attempt, signal).await };
        Ok(self.config.call_plugin(LEDGER, send).await?)
    }

    /// The run's output.
    pub async fn output(&self, id: &RunId) -> Result<StoredOutput, LookupError> {
        Ok(StoredOutput::new(Arc::clone(&self.config), self.last(id).await?))
    }

    /// Every attempt, from the newest.
    pub fn list(&self) -> Listing {
        let in_scope = self.scope.as_deref().map(|root| Selection::InWorkspace(root.to_owned()));
        Listing::new(Arc::clone(&self.config), in_scope.unwrap_or(Selection::All))
    }

    /// Every attempt that has not settled, from the newest.
    pub async fn running(&self) -> Result<Vec<Running>, LookupError> {
        let (mut pages, mut all) = (Pages::new(Selection::Unsettled, 256), Vec::new());
        while let page = pages.next(&self.config).await?
            && !page.is_empty()
        {
            for entry in page.into_iter().filter(|entry| self.is_in_scope(entry)) {
                let status = lost::current(&self.config, entry).await?.status;
                if let Status::Running(running) = input::examined(&self.config, status).await {
                    all.push(running);
                }
            }
        }
        all.reverse();
        Ok(all)
    }

    fn is_in_scope(&self, entry: &Entry) -> bool {
        self.scope.as_deref().is_none_or(|root| entry.workspace == root)
    }

    pub(super) async fn current(&self, id: &RunId) -> Result<Entry, LookupError> {
        Ok(undamaged(lost::current(&self.config, self.last(id).await?).await?)?)
    }

    async fn last(&self, id: &RunId) -> Result<Entry, LookupError> {
        let mut entry = read::entry(&self.config, id, None).await?;
        if let Some(last) = &entry {
            entry = last_that_ran(&self.config, last).await?.or(entry);
        }
        entry
            .filter(|entry| self.is_in_scope(entry))
            .ok_or_else(|| LookupError::NotFound(id.clone()))
    }

    async fn completion_of(&self, entry: Entry) -> Result<Completion, LookupError> {
        let settled = wait::until_settled(&self.config, entry).await?;
        if settled.was_settled_here {
            lost::tell_hook(&self.config, &settled.entry).await;
        }
        Ok(settled.completion)
    }
}
