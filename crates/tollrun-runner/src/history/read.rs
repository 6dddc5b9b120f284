//! Reads entries from the ledger.

use std::num::NonZeroU32;

use tollrun_completion::{Reason, RunId, Status};
use tollrun_ledger::{Entry, Query, Selection};

use crate::config::Config;
use crate::plugins::LEDGER;

const LARGEST_PAGE: u32 = 256;

/// Walks a selection. The pages grow, since most walks end early.
#[derive(Debug)]
pub(crate) struct Pages(Option<Query>);

impl Pages {
    pub(crate) fn new(selection: Selection, first: u32) -> Self {
        Self(Some(Query::new(selection, first)))
    }

    /// The next page, which is empty at the end.
    pub(crate) async fn next(&mut self, config: &Config) -> Result<Vec<Entry>, Reason> {
        let Some(mut query) = self.0.clone() else { return Ok(Vec::new()) };
        let page =
            config.call_plugin(LEDGER, async { config.ledger.list(query.clone()).await }).await?;
        let is_full = page.len() >= query.limit as usize;
        query.after = page.last().map(|entry| entry.sequence);
        query.limit = LARGEST_PAGE.min(query.limit * 8);
        self.0 = is_full.then_some(query);
        Ok(page)
    }
}

/// Nothing may be decided from a damaged entry, so that is an error.
pub(crate) fn undamaged(mut entry: Entry) -> Result<Entry, Reason> {
    entry.damage.take().map_or(Ok(entry), Err)
}

/// Reads this attempt, or else the id's last.
pub(crate) async fn entry(
    config: &Config,
    id: &RunId,
    attempt: Option<NonZeroU32>,
) -> Result<Option<Entry>, Reason> {
    even_if_damaged(config, id, attempt).await?.map(undamaged).transpose()
}

pub(super) async fn even_if_damaged(
    config: &Config,
    id: &RunId,
    attempt: Option<NonZeroU32>,
) -> Result<Option<Entry>, Reason> {
    config.call_plugin(LEDGER, async { config.ledger.read(id, attempt).await }).await
}

/// Reads an attempt again. It may be damaged by now.
pub(crate) async fn again(config: &Config, entry: &Entry) -> Result<Entry, Reason> {
    let details = entry.status.details();
    the_same(even_if_damaged(config, &details.id, Some(details.attempt)).await?, entry)
}

/// Checks that a second read has found the same attempt, and not a later run that reuses its id.
pub(super) fn the_same(again: Option<Entry>, entry: &Entry) -> Result<Entry, Reason> {
    (again.filter(|again| again.sequence == entry.sequence || again.damage.is_some()))
        .ok_or_else(|| "the run was removed from the ledger meanwhile".into())
}

/// The id's last attempt that may have started a process. One that started none changes nothing about
/// what the id has done, so it is passed over. One that has not settled counts.
pub(crate) async fn last_that_ran(config: &Config, last: &Entry) -> Result<Option<Entry>, Reason> {
    let mut entry = Some(last.clone());
    while let Some(Status::Settled(completion)) = entry.as_ref().map(|entry| &entry.status)
        && !completion.outcome().spawned()
    {
        entry = match NonZeroU32::new(completion.details().attempt.get() - 1) {
            Some(earlier) => self::entry(config, completion.id(), Some(earlier)).await?,
            None => None,
        };
    }
    Ok(entry)
}
