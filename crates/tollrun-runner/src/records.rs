//! Runs by their ids, whichever process started them.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;
use std::vec;

use tokio::time::Instant;
use tollrun_completion::{Completion, Reason, RunId, Status};
use tollrun_ledger::{Entry, Query, Selection};

use crate::builder::Setup;
use crate::contain::{self, LEDGER};
use crate::{Runner, StoredOutput, lost, settle};

const FIRST_PAGE: u32 = 32;
const LARGEST_PAGE: u32 = 256;

/// Why a run could not be looked up.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum LookupError {
    /// The ledger does not know the id.
    #[error("no run has the id {:?}; it never ran here, or has been forgotten", .0.as_str())]
    NotFound(RunId),
    /// The run is known, and its output has been collected.
    #[error("the output of {:?} has been removed; its completion still has the tail", .0.as_str())]
    OutputRemoved(RunId),
    /// The ledger or the store failed.
    #[error("{0}")]
    Failed(Reason),
}

impl From<Reason> for LookupError {
    fn from(reason: Reason) -> Self {
        Self::Failed(reason)
    }
}

/// These go by the id's last attempt that may have started a process, or else by its last. Each
/// settles a lost run that it meets. They fail for an id that the ledger does not know or whose record
/// is damaged, and when the ledger fails.
#[expect(clippy::missing_errors_doc, reason = "said once, above")]
impl Runner {
    /// Where the run stands.
    pub async fn status(&self, id: &RunId) -> Result<Status, LookupError> {
        Ok(sound(lost::current(&self.setup, self.last(id).await?).await?)?.status)
    }

    /// Waits until the run has settled. Dropping the future leaves the run as it is.
    pub async fn wait(&self, id: &RunId) -> Result<Completion, LookupError> {
        self.completion_of(self.last(id).await?).await
    }

    /// Cancels the run, if it still runs, and waits until it has settled.
    pub async fn kill(&self, id: &RunId) -> Result<Completion, LookupError> {
        let last = self.last(id).await?;
        let stop =
            async { self.setup.ledger.request_stop(id, last.status.details().attempt).await };
        contain::call(LEDGER, &self.setup, stop).await?;
        self.completion_of(last).await
    }

    /// The run's output.
    pub async fn output(&self, id: &RunId) -> Result<StoredOutput, LookupError> {
        Ok(StoredOutput::new(Arc::clone(&self.setup), self.last(id).await?))
    }

    /// Every attempt, from the newest.
    pub fn list(&self) -> Listing {
        let pages = Pages::new(
            self.scope
                .as_deref()
                .map_or(Selection::All, |root| Selection::InWorkspace(root.to_owned())),
            FIRST_PAGE,
        );
        Listing {
            setup: Arc::clone(&self.setup),
            pages,
            page: Vec::new().into_iter(),
            damage: Vec::new(),
        }
    }

    async fn last(&self, id: &RunId) -> Result<Entry, LookupError> {
        let mut entry = read(&self.setup, id, None).await?;
        if let Some(last) = &entry {
            entry = last_that_ran(&self.setup, last).await?.or(entry);
        }
        (entry.filter(|entry| self.scope.as_deref().is_none_or(|root| entry.workspace == root)))
            .ok_or_else(|| LookupError::NotFound(id.clone()))
    }

    async fn completion_of(&self, entry: Entry) -> Result<Completion, LookupError> {
        let (_, completion, found_lost) = settled(&self.setup, entry).await?;
        if found_lost {
            settle::announce(&self.setup, completion.clone()).await;
        }
        Ok(completion)
    }
}

/// Attempts, which are read from the ledger as they are asked for.
#[derive(Debug)]
pub struct Listing {
    setup: Arc<Setup>,
    pages: Pages,
    page: vec::IntoIter<Entry>,
    damage: Vec<Reason>,
}

impl Listing {
    /// The next older attempt, or `None` after the oldest. One whose record is damaged comes as
    /// `unknown`, with a reason that says so.
    ///
    /// # Errors
    /// The ledger failed.
    pub async fn next(&mut self) -> Result<Option<Status>, LookupError> {
        if self.page.as_slice().is_empty() {
            self.page = self.pages.next(&self.setup).await?.into_iter();
        }
        let Some(entry) = self.page.next() else { return Ok(None) };
        let entry = lost::current(&self.setup, entry).await?;
        self.damage.extend(entry.damage);
        Ok(Some(entry.status))
    }

    /// What is wrong with each damaged record among the attempts so far. Records that are gone
    /// altogether show only to [`Runner::find_damage`].
    pub fn damage(&self) -> &[Reason] {
        &self.damage
    }
}

/// Walks a selection. The pages grow, since most walks end early.
#[derive(Debug)]
pub(crate) struct Pages(Option<Query>);

impl Pages {
    pub(crate) fn new(selection: Selection, first: u32) -> Self {
        Self(Some(Query::new(selection, first)))
    }

    /// Empty at the end.
    pub(crate) async fn next(&mut self, setup: &Setup) -> Result<Vec<Entry>, Reason> {
        let Some(mut query) = self.0.clone() else { return Ok(Vec::new()) };
        let page =
            contain::call(LEDGER, setup, async { setup.ledger.list(query.clone()).await }).await?;
        let is_full = page.len() >= query.limit as usize;
        query.after = page.last().map(|entry| entry.sequence);
        query.limit = LARGEST_PAGE.min(query.limit * 8);
        self.0 = is_full.then_some(query);
        Ok(page)
    }
}

/// Paces the looks at a run that someone else owns.
#[derive(Debug, Default)]
pub(crate) struct Pause(Duration);

impl Pause {
    pub(crate) async fn take(&mut self) {
        self.0 = (self.0 * 3 / 2).clamp(Duration::from_millis(2), Duration::from_millis(100));
        tokio::time::sleep(self.0).await;
    }
}

/// Nothing may be decided from a damaged entry, so that is an error.
pub(crate) fn sound(mut entry: Entry) -> Result<Entry, Reason> {
    entry.damage.take().map_or(Ok(entry), Err)
}

pub(crate) async fn read(
    setup: &Setup,
    id: &RunId,
    attempt: Option<NonZeroU32>,
) -> Result<Option<Entry>, Reason> {
    read_even_if_damaged(setup, id, attempt).await?.map(sound).transpose()
}

async fn read_even_if_damaged(
    setup: &Setup,
    id: &RunId,
    attempt: Option<NonZeroU32>,
) -> Result<Option<Entry>, Reason> {
    contain::call(LEDGER, setup, async { setup.ledger.read(id, attempt).await }).await
}

/// The entry may be damaged by now.
pub(crate) async fn read_again(setup: &Setup, entry: &Entry) -> Result<Entry, Reason> {
    let details = entry.status.details();
    the_same(read_even_if_damaged(setup, &details.id, Some(details.attempt)).await?, entry)
}

fn the_same(again: Option<Entry>, entry: &Entry) -> Result<Entry, Reason> {
    (again.filter(|again| again.sequence == entry.sequence || again.damage.is_some()))
        .ok_or_else(|| "the run was removed from the ledger meanwhile".into())
}

/// Waits until the attempt has settled. Also says whether it was lost, and this call settled it.
pub(crate) async fn settled(
    setup: &Setup,
    mut entry: Entry,
) -> Result<(Entry, Completion, bool), Reason> {
    let mut pause = Pause::default();
    loop {
        let (now, found_lost) = lost::resolve(setup, entry).await?;
        let now = sound(now)?;
        if let Status::Settled(completion) = now.status.clone() {
            return Ok((now, completion, found_lost));
        }
        // An outage of the ledger does not end the run, so a short one does not end the wait.
        let (details, began) = (now.status.details(), Instant::now());
        entry = loop {
            pause.take().await;
            match read_even_if_damaged(setup, &details.id, Some(details.attempt)).await {
                Err(_) if began.elapsed() < setup.plugin_timeout => {}
                again => break the_same(again?, &now)?,
            }
        };
    }
}

/// The attempt that speaks for an id: one that started no process changes nothing about what the id
/// has done. An unsettled one counts.
pub(crate) async fn last_that_ran(setup: &Setup, last: &Entry) -> Result<Option<Entry>, Reason> {
    let mut entry = Some(last.clone());
    while let Some(Status::Settled(completion)) = entry.as_ref().map(|entry| &entry.status)
        && !completion.outcome().spawned()
    {
        entry = match NonZeroU32::new(completion.details().attempt.get() - 1) {
            Some(earlier) => read(setup, completion.id(), Some(earlier)).await?,
            None => None,
        };
    }
    Ok(entry)
}
