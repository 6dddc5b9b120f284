//! The ledger under test as several hosts see it, and the records that the rules give it.

use std::fmt::Debug;
use std::time::{Duration, SystemTime};

use tokio::task::yield_now;
use tokio::time::sleep;
use tollrun_completion::{Completion, Details, RecordedCommand, RunId, Running};

use crate::{Claim, Entry, Expiry, Lease, Ledger};

/// The result of a check. An error describes what was seen in place of the right behaviour.
pub(super) type Checked<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// How often a rule repeats its race.
pub(super) const RACES: usize = 10;
pub(super) const SHORT_WAIT: Duration = Duration::from_millis(20);

/// Several handles to one ledger. Each stands for a host.
pub(super) struct Hosts {
    pub(super) all: Vec<Box<dyn Ledger>>,
}

impl Hosts {
    /// The host that writes, where a rule needs only one.
    pub(super) fn writer(&self) -> &dyn Ledger {
        &*self.all[0]
    }

    /// Another host, which must see what the writer wrote.
    pub(super) fn reader(&self) -> &dyn Ledger {
        &*self.all[1]
    }

    pub(super) async fn claim(&self, details: &Details) -> Checked<Box<dyn Lease>> {
        Ok(self.writer().claim(claim(details)).await?.ok_or("a claim that was due was refused")?)
    }

    /// Claims and settles an attempt, and reads its entry back.
    pub(super) async fn settled(&self, details: &Details) -> Checked<Entry> {
        self.claim(details).await?.settle(&completion(details, "over")).await?;
        self.entry(details).await
    }

    pub(super) async fn entry(&self, details: &Details) -> Checked<Entry> {
        Ok(self
            .reader()
            .read(&details.id, Some(details.attempt))
            .await?
            .ok_or("an attempt is missing")?)
    }

    /// Settles an attempt that [`early_expiry`] expires, and gives its lease.
    pub(super) async fn expired(&self, details: &Details) -> Checked<Box<dyn Lease>> {
        let lease = self.writer().claim(Claim { output: None, ..claim(details) }).await?;
        let lease = lease.ok_or("a claim that was due was refused")?;
        let mut details = details.clone();
        details.started_at = hour(1);
        lease.settle(&completion(&details, "over")).await?;
        Ok(lease)
    }

    /// Drops the lease, and waits until the ledger reports the attempt as lost.
    pub(super) async fn lose(&self, details: &Details, lease: Box<dyn Lease>) -> Checked {
        drop(lease);
        while !self.entry(details).await?.lost {
            sleep(SHORT_WAIT).await;
        }
        Ok(())
    }
}

/// The details of a new id. The command and the size are ones that a careless backend mangles: a
/// NUL, quotes, a letter outside ASCII, and more than 32 bits.
pub(super) fn new_details() -> Details {
    let mut details =
        Details::new(RunId::generate(), RecordedCommand::Shell("'\0é\"\\".to_owned()));
    details.output_bytes = 5 << 32;
    details
}

pub(super) fn next_attempt(details: &Details) -> Details {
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

pub(super) fn expect_eq<T: Debug + PartialEq>(what: &str, seen: &T, expected: &T) -> Checked {
    if seen == expected {
        Ok(())
    } else {
        Err(format!("{what}: {seen:?}, and should be {expected:?}").into())
    }
}

/// An hour of the first day of 1970.
pub(super) fn hour(number: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_hours(number)
}

/// Expires named ids that settled before hour 2, and generated ones before hour 4.
pub(super) fn early_expiry() -> Expiry {
    Expiry::new(hour(2), hour(4), 1000)
}

/// Starts `call` after yielding so many times, which staggers calls that race within one task.
pub(super) async fn after_yields<T>(yields: usize, call: impl Future<Output = T>) -> T {
    for _ in 0..yields {
        yield_now().await;
    }
    call.await
}
