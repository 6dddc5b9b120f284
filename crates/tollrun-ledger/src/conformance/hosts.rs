//! The ledger under test as several hosts see it, and the records that the rules give it.

use std::fmt::Debug;
use std::time::{Duration, SystemTime};

use tokio::task::yield_now;
use tokio::time::sleep;
use tollrun_completion::{Completion, Details, RecordedCommand, RunId, Running};

use crate::{Claim, Entry, Expiry, Lease, Ledger};

/// An error is what was seen instead of the right behaviour.
pub(super) type Finding<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

pub(super) const RACES: usize = 10;
pub(super) const MOMENT: Duration = Duration::from_millis(20);

pub(super) struct Hosts(pub(super) Vec<Box<dyn Ledger>>);

/// The first host writes, and the second reads.
impl Hosts {
    pub(super) async fn claim(&self, details: &Details) -> Finding<Box<dyn Lease>> {
        Ok(self.0[0].claim(claim(details)).await?.ok_or("a claim that was due was refused")?)
    }

    pub(super) async fn settled(&self, details: &Details) -> Finding<Entry> {
        self.claim(details).await?.settle(&completion(details, "over")).await?;
        self.entry(details).await
    }

    pub(super) async fn entry(&self, details: &Details) -> Finding<Entry> {
        Ok(self.0[1]
            .read(&details.id, Some(details.attempt))
            .await?
            .ok_or("an attempt is missing")?)
    }

    /// Settles an attempt that [`first_hours`] expires, and gives its lease.
    pub(super) async fn expired(&self, details: &Details) -> Finding<Box<dyn Lease>> {
        let lease = self.0[0].claim(Claim { output: None, ..claim(details) }).await?;
        let lease = lease.ok_or("a claim that was due was refused")?;
        let mut details = details.clone();
        details.started_at = hour(1);
        lease.settle(&completion(&details, "over")).await?;
        Ok(lease)
    }

    pub(super) async fn lose(&self, details: &Details, lease: Box<dyn Lease>) -> Finding {
        drop(lease);
        while !self.entry(details).await?.lost {
            sleep(MOMENT).await;
        }
        Ok(())
    }
}

pub(super) fn fresh() -> Details {
    let mut details =
        Details::new(RunId::generate(), RecordedCommand::Shell("'\0é\"\\".to_owned()));
    details.output_bytes = 5 << 32;
    details
}

pub(super) fn next(details: &Details) -> Details {
    let mut next = details.clone();
    next.attempt = details.attempt.saturating_add(1);
    next
}

pub(super) fn claim(details: &Details) -> Claim {
    let claim = Claim::new(Running::new(details), "print");
    Claim { workspace: "/space".to_owned(), output: Some("key".to_owned()), ..claim }
}

pub(super) fn completion(details: &Details, reason: &str) -> Completion {
    Completion::unknown(reason, details.clone())
}

pub(super) fn same<T: Debug + PartialEq>(what: &str, seen: &T, right: &T) -> Finding {
    if seen == right {
        Ok(())
    } else {
        Err(format!("{what}: {seen:?}, and should be {right:?}").into())
    }
}

/// An hour of the first day of 1970.
pub(super) fn hour(number: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_hours(number)
}

/// Expires named ids that settled before hour 2, and generated ones before hour 4.
pub(super) fn first_hours() -> Expiry {
    Expiry::new(hour(2), hour(4), 1000)
}

/// Starts `call` after other calls of this task have had some turns.
pub(super) async fn after_turns<T>(turns: usize, call: impl Future<Output = T>) -> T {
    for _ in 0..turns {
        yield_now().await;
    }
    call.await
}
