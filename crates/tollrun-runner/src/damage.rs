//! Looks for damage in the ledger and the store.

use std::sync::Arc;

use tollrun_completion::{Reason, Status};
use tollrun_ledger::{Depth, Entry, Selection};

use crate::contain::{self, LEDGER};
use crate::records::{self, Pages};
use crate::{LookupError, Runner, StoredOutput};

/// So many damaged outputs are named. More mean that the whole store is gone or down.
const MOST_NAMED: usize = 20;

impl Runner {
    /// What is damaged in the ledger, each with the way out. [`Depth::Thorough`] reads all of it.
    ///
    /// # Errors
    /// The ledger cannot be used at all.
    pub async fn find_damage(&self, depth: Depth) -> Result<Vec<Reason>, LookupError> {
        // It is not bounded in time, since a large ledger takes as long as it takes.
        let find = async { self.setup.ledger.find_damage(depth).await };
        Ok(contain::unwinding(LEDGER, find).await?.map_err(|it| contain::failure(LEDGER, it))?)
    }

    /// Reads the stored output of every settled run, and says what is wrong with each that cannot be
    /// read. It stops after 20.
    ///
    /// # Errors
    /// The ledger failed.
    pub async fn find_damaged_output(&self) -> Result<Vec<Reason>, LookupError> {
        let (mut pages, mut found) = (Pages::new(Selection::WithOutput, 32), Vec::new());
        while let page = pages.next(&self.setup).await?
            && !page.is_empty()
        {
            for entry in page.into_iter().filter(|it| matches!(it.status, Status::Settled(_))) {
                found.extend(self.damage_in_the_output_of(&entry).await);
                if found.len() >= MOST_NAMED {
                    found.push("the remaining runs' output was not checked".into());
                    return Ok(found);
                }
            }
        }
        Ok(found)
    }

    async fn damage_in_the_output_of(&self, entry: &Entry) -> Option<Reason> {
        let mut output = StoredOutput::new(Arc::clone(&self.setup), entry.clone());
        let error = loop {
            match output.next_chunk().await {
                Ok(Some(_)) => {}
                Ok(None) => return None,
                Err(error) => break error,
            }
        };
        // A collection may have removed the output meanwhile.
        records::read_again(&self.setup, entry).await.ok()?.output?;
        Some(format!("the run {:?}: {error}", entry.status.details().id.as_str()).into())
    }
}
