//! Looks for damage in the stored output.

use std::sync::Arc;

use tollrun_completion::{Outcome, Reason, Status};
use tollrun_ledger::{Entry, Selection};

use super::StoredOutput;
use super::read::{self, Pages};
use crate::config::Config;

/// So many damaged outputs are named. More mean that the whole store is gone or down.
const MOST_NAMED: usize = 20;

pub(crate) async fn in_all_output(config: &Arc<Config>) -> Result<Vec<Reason>, Reason> {
    let (mut pages, mut found) = (Pages::new(Selection::WithOutput, 32), Vec::new());
    while let page = pages.next(config).await?
        && !page.is_empty()
    {
        let promises_output =
            |it: &Entry| matches!(it.status, Status::Settled(_)) && !it.may_have_lost_writes;
        for entry in page.into_iter().filter(promises_output) {
            found.extend(in_the_output_of(config, &entry).await);
            if found.len() >= MOST_NAMED {
                found.push("the remaining runs' output was not checked".into());
                return Ok(found);
            }
        }
    }
    Ok(found)
}

async fn in_the_output_of(config: &Arc<Config>, entry: &Entry) -> Option<Reason> {
    // Output is not synced until its run ends, so a power cut before that can take the whole file. The record then
    // promises none.
    if matches!(&entry.status, Status::Settled(it) if matches!(it.outcome(), Outcome::Unknown { .. }))
        && entry.status.details().output_bytes == 0
    {
        return None;
    }
    let mut output = StoredOutput::new(Arc::clone(config), entry.clone());
    let error = loop {
        match output.next_chunk().await {
            Ok(Some(_)) => {}
            Ok(None) => return None,
            Err(error) => break error,
        }
    };
    // A collection may have removed the output meanwhile, and that is no damage.
    read::again(config, entry).await.ok()?.output?;
    Some(format!("the run {:?}: {error}", entry.status.details().id.as_str()).into())
}
