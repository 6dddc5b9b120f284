//! Lists attempts, a page at a time.

use std::sync::Arc;
use std::vec;

use tollrun_completion::{Reason, Status};
use tollrun_ledger::{Entry, Selection};

use super::read::Pages;
use super::{LookupError, input, lost};
use crate::config::Config;

const FIRST_PAGE: u32 = 32;

/// Attempts, which are read from the ledger as they are asked for.
#[derive(Debug)]
pub struct Listing {
    config: Arc<Config>,
    pages: Pages,
    page: vec::IntoIter<Entry>,
    damage: Vec<Reason>,
}

impl Listing {
    pub(crate) fn new(config: Arc<Config>, selection: Selection) -> Self {
        let (pages, page) = (Pages::new(selection, FIRST_PAGE), Vec::new().into_iter());
        Self { config, pages, page, damage: Vec::new() }
    }

    /// The next older attempt, or `None` after the oldest. One whose record is damaged comes as
    /// `unknown`, with a reason that says so.
    ///
    /// # Errors
    /// The ledger failed.
    pub async fn next(&mut self) -> Result<Option<Status>, LookupError> {
        if self.page.as_slice().is_empty() {
            self.page = self.pages.next(&self.config).await?.into_iter();
        }
        let Some(entry) = self.page.next() else { return Ok(None) };
        let entry = lost::current(&self.config, entry).await?;
        self.damage.extend(entry.damage);
        Ok(Some(input::examined(&self.config, entry.status).await))
    }

    /// What is wrong with each damaged record among the attempts so far. Records that are gone
    /// altogether show only to [`Runner::find_damage`](crate::Runner::find_damage).
    pub fn damage(&self) -> &[Reason] {
        &self.damage
    }
}
