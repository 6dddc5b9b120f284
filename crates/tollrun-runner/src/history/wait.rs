//! Waits for a run that another call, or another process, owns.

use std::time::Duration;

use tokio::time::Instant;
use tollrun_completion::{Completion, Reason, Status};
use tollrun_ledger::Entry;

use super::lost::{self, Resolved};
use super::read;
use crate::config::Config;

/// The pause between two looks at the ledger, which grows from 2 ms to 100 ms.
#[derive(Debug, Default)]
pub(crate) struct Backoff(Duration);

impl Backoff {
    pub(crate) async fn sleep(&mut self) {
        self.0 = (self.0 * 3 / 2).clamp(Duration::from_millis(2), Duration::from_millis(100));
        tokio::time::sleep(self.0).await;
    }
}

pub(crate) struct Settled {
    pub(crate) entry: Entry,
    pub(crate) completion: Completion,
    /// Whether its host had died, so that this wait settled it. The hook has not been told then.
    pub(crate) was_settled_here: bool,
}

pub(crate) async fn until_settled(config: &Config, mut entry: Entry) -> Result<Settled, Reason> {
    let mut backoff = Backoff::default();
    loop {
        let Resolved { entry: now, was_settled_here } = lost::resolve(config, entry).await?;
        let now = read::undamaged(now)?;
        if let Status::Settled(completion) = now.status.clone() {
            return Ok(Settled { entry: now, completion, was_settled_here });
        }
        // An outage of the ledger does not end the run, so a short one does not end the wait.
        let (details, began) = (now.status.details(), Instant::now());
        entry = loop {
            backoff.sleep().await;
            match read::even_if_damaged(config, &details.id, Some(details.attempt)).await {
                Err(_) if began.elapsed() < config.plugin_timeout => {}
                again => break read::the_same(again?, &now)?,
            }
        };
    }
}
