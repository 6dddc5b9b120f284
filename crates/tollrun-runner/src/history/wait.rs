//! Waits for a run that another call, or another process, owns.

use std::time::Duration;

use tokio::time::Instant;
use tollrun_completion::{Completion, Details, Reason, Status};
use tollrun_ledger::Entry;

use super::lost::{self, Resolved};
use super::read;
use crate::config::Config;
use crate::plugins::{LEDGER, containment};

/// The pause between two looks at the ledger, which grows from 2 ms to 100 ms.
#[derive(Debug, Default)]
pub(crate) struct Backoff(Duration);

impl Backoff {
    pub(crate) async fn sleep(&mut self) {
        self.0 = (self.0 * 3 / 2).clamp(Duration::from_millis(2), Duration::from_millis(100));
        tokio::time::sleep(self.0).await;
    }
}

/// The pause before the next look at an attempt that has not settled.
#[derive(Debug, Default)]
pub(crate) struct Pause {
    backoff: Backoff,
    /// Whether the ledger has said that the attempt has no owner any more.
    was_released: bool,
}

impl Pause {
    /// Waits until the attempt is released. If the ledger cannot announce that, or has done so already,
    /// it only sleeps for a moment.
    pub(crate) async fn until_released(&mut self, config: &Config, entry: &Entry) {
        let Details { id, attempt, .. } = entry.status.details();
        let release = async { config.ledger.wait_for_release(id, *attempt).await };
        if !self.was_released && containment::unwinding(LEDGER, release).await == Ok(true) {
            self.was_released = true;
        } else {
            self.backoff.sleep().await;
        }
    }
}

pub(crate) struct Settled {
    pub(crate) entry: Entry,
    pub(crate) completion: Completion,
    /// Whether its host had died, so that this wait settled it. The hook has not been told then.
    pub(crate) was_settled_here: bool,
}

pub(crate) async fn until_settled(config: &Config, mut entry: Entry) -> Result<Settled, Reason> {
    let mut pause = Pause::default();
    loop {
        let Resolved { entry: now, was_settled_here } = lost::resolve(config, entry).await?;
        let now = read::undamaged(now)?;
        if let Status::Settled(completion) = now.status.clone() {
            return Ok(Settled { entry: now, completion, was_settled_here });
        }
        pause.until_released(config, &now).await;
        // An outage of the ledger does not end the run, so a short one does not end the wait.
        let (details, began) = (now.status.details(), Instant::now());
        entry = loop {
            match read::even_if_damaged(config, &details.id, Some(details.attempt)).await {
                Err(_) if began.elapsed() < config.plugin_timeout => pause.backoff.sleep().await,
                again => break read::the_same(again?, &now)?,
            }
        };
    }
}
