//! Keeps the ledger and the store from growing without bound.

use std::time::{Duration, SystemTime};

use tokio::sync::Mutex;
use tokio::time::Instant;
use tollrun_completion::Reason;
use tollrun_ledger::{Expiry, Selection};
use tollrun_spawn::TrimOptions;

use crate::builder::Setup;
use crate::contain::{self, LEDGER};
use crate::pipeline::SPAWNER;
use crate::records::Pages;
use crate::spooling::STORE;
use crate::{LookupError, Runner, lost, orphans};

const DAY: Duration = Duration::from_hours(24);
/// Ids forgotten in one transaction, which holds up every other writer.
const BATCH: u32 = 256;
/// So many failures mean that the whole store is down.
const MOST_FAILURES: usize = 8;
/// How often a busy runner tidies.
const TIDY_EVERY: Duration = Duration::from_secs(1);

/// What to keep of runs that have settled. [`Duration::MAX`] and [`u64::MAX`] keep everything.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Retention {
    output_age: Duration,
    output_bytes: u64,
    id_age: Duration,
}

/// Output for 7 days and up to 10 GiB, and ids for 90 days.
impl Default for Retention {
    fn default() -> Self {
        Self { output_age: 7 * DAY, output_bytes: 10 << 30, id_age: 90 * DAY }
    }
}

impl Retention {
    /// Removes output this long after its run settled. With it go the records of runs that the
    /// caller did not name, and the spawner's caches that have not been used since.
    pub fn with_output_age(self, output_age: Duration) -> Self {
        Self { output_age, ..self }
    }

    /// Removes the oldest output while there is more than this in all.
    ///
    /// [`Runner::gc`] also counts output that no record names, and the spawner's caches. Those go
    /// first, in that order.
    pub fn with_output_bytes(self, output_bytes: u64) -> Self {
        Self { output_bytes, ..self }
    }

    /// Forgets a caller's id this long after its last attempt settled, once its output is gone.
    /// The id can then run again.
    pub fn with_id_age(self, id_age: Duration) -> Self {
        Self { id_age, ..self }
    }
}

/// What a collection removed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Freed {
    /// How many outputs were removed, those that no record named included.
    pub outputs: u64,
    /// The size of that output.
    pub bytes: u64,
    /// How many ids were forgotten.
    pub ids: u64,
    /// How many of the things that the spawner keeps were removed, such as one workspace's caches.
    pub caches: u64,
    /// Their size.
    pub cache_bytes: u64,
}

impl Runner {
    /// Settles every lost run, and removes all that `retention` does not keep. It never touches a
    /// run that is running.
    ///
    /// # Errors
    /// The ledger or the store failed. What is left is removed next time.
    pub async fn gc(&self, retention: Retention) -> Result<Freed, LookupError> {
        let mut unsettled = Pages::new(Selection::Unsettled, BATCH);
        while let page = unsettled.next(&self.setup).await?
            && !page.is_empty()
        {
            for entry in page {
                lost::current(&self.setup, entry).await?;
            }
        }
        let mut freed = Freed::default();
        // A failure here must not keep the recorded output from being collected.
        let unrecorded = remove_unrecorded(&self.setup, retention, &mut freed).await;
        let recorded = collect(&self.setup, retention, || false).await?;
        unrecorded?;
        let (outputs, bytes) = (freed.outputs + recorded.outputs, freed.bytes + recorded.bytes);
        Ok(Freed { outputs, bytes, ids: recorded.ids, ..freed })
    }
}

fn before(age: Duration) -> SystemTime {
    SystemTime::now().checked_sub(age).unwrap_or(SystemTime::UNIX_EPOCH)
}

/// Removes orphaned output, and then caches. Finding their sizes takes a look at everything that is
/// stored, so no run does this by itself.
async fn remove_unrecorded(
    setup: &Setup,
    retention: Retention,
    freed: &mut Freed,
) -> Result<(), Reason> {
    let cut_off = before(retention.output_age);
    let trim = async |most_bytes: u64, freed: &mut Freed| {
        let trim = async { setup.spawner.trim(TrimOptions::new(cut_off, most_bytes)).await };
        let trimmed = contain::unwinding(SPAWNER, trim).await?;
        freed.caches += trimmed.removed;
        freed.cache_bytes += trimmed.removed_bytes;
        Ok::<u64, Reason>(trimmed.kept_bytes)
    };
    let cached = trim(u64::MAX, freed).await?;
    let recorded =
        contain::call(LEDGER, setup, async { setup.ledger.output_bytes().await }).await?;
    let room = retention.output_bytes.saturating_sub(recorded);

    let orphans = orphans::find(setup).await;
    let mut orphaned: u64 = orphans.iter().flatten().map(|orphan| orphan.bytes).sum();
    let mut failures = Vec::from_iter(orphans.as_ref().err().cloned());
    for orphan in orphans.iter().flatten() {
        let is_due = orphan.modified < cut_off || orphaned.saturating_add(cached) > room;
        if !is_due || failures.len() >= MOST_FAILURES {
            break;
        }
        orphaned -= orphan.bytes;
        let delete = tollrun_artifact::delete(&*setup.store, &orphan.artifact_ref);
        match contain::call(STORE, setup, delete).await {
            Ok(()) => {
                (freed.outputs, freed.bytes) = (freed.outputs + 1, freed.bytes + orphan.bytes)
            }
            Err(reason) => failures.push(reason),
        }
    }
    if cached > room {
        trim(room, freed).await?;
    }
    failures.into_iter().next().map_or(Ok(()), Err)
}

/// When a runner last applied its retention by itself.
#[derive(Default)]
pub(crate) struct Tidying(Mutex<Option<Instant>>);

/// With `in_a_hurry`, it does a batch: more than any one run adds.
pub(crate) async fn tidy(setup: &Setup, in_a_hurry: impl Fn() -> bool) {
    let Ok(mut last) = setup.tidying.0.try_lock() else { return };
    if last.is_none_or(|last| last.elapsed() >= TIDY_EVERY) {
        *last = Some(Instant::now());
        if let Err(reason) = collect(setup, setup.retention, in_a_hurry).await {
            tracing::warn!("old runs could not be removed: {reason}");
        }
    }
}

async fn collect(
    setup: &Setup,
    retention: Retention,
    in_a_hurry: impl Fn() -> bool,
) -> Result<Freed, Reason> {
    let expiry = Expiry::new(before(retention.id_age), before(retention.output_age), BATCH);
    let (mut freed, failure) =
        remove_output(setup, expiry.generated_before, retention.output_bytes, &in_a_hurry).await?;
    loop {
        let ids = contain::call(LEDGER, setup, async { setup.ledger.forget(expiry.clone()).await })
            .await?;
        freed.ids += ids;
        if ids < BATCH.into() || in_a_hurry() {
            break;
        }
    }
    if let Some(checkouts) = &setup.checkouts {
        checkouts.remove_abandoned().await;
    }
    // Not bounded in time: a large cache takes as long as it takes.
    contain::unwinding(SPAWNER, async {
        setup.spawner.remove_unused(expiry.generated_before).await;
    })
    .await?;
    failure.map_or(Ok(freed), Err)
}

/// The output goes before the ledger's note of it, so that a crash leaves none unaccounted. Also
/// gives the store's first failure.
async fn remove_output(
    setup: &Setup,
    cut_off: SystemTime,
    most_bytes: u64,
    in_a_hurry: impl Fn() -> bool,
) -> Result<(Freed, Option<Reason>), Reason> {
    let (mut freed, mut pages) = (Freed::default(), Pages::new(Selection::WithOutput, 1));
    let mut failures = Vec::new();
    loop {
        let (page, mut cleared) = (pages.next(setup).await?, Vec::new());
        // Read after each page, since others may be collecting too.
        let mut total =
            contain::call(LEDGER, setup, async { setup.ledger.output_bytes().await }).await?;
        let mut is_over = page.is_empty();
        // A damaged record's times mean nothing. Its output is collected as an orphan's.
        for entry in page.into_iter().filter(|entry| entry.damage.is_none()) {
            if is_over {
                break;
            }
            let is_too_much = total > most_bytes;
            if !is_too_much && entry.status.details().started_at >= cut_off {
                is_over = true;
                break;
            }
            let entry = lost::current(setup, entry).await?;
            let is_due = entry.settled_at().is_some_and(|at| is_too_much || at < cut_off);
            if let Some(artifact) = entry.output.as_deref().filter(|_| is_due) {
                total = total.saturating_sub(entry.output_bytes());
                let delete = tollrun_artifact::delete(&*setup.store, artifact);
                if let Err(reason) = contain::call(STORE, setup, delete).await {
                    // One that cannot be removed must not keep all later ones.
                    failures.push(reason);
                    is_over |= failures.len() >= MOST_FAILURES;
                    continue;
                }
                cleared.push(entry.sequence);
                (freed.outputs, freed.bytes) =
                    (freed.outputs + 1, freed.bytes + entry.output_bytes());
            }
        }
        if !cleared.is_empty() {
            contain::call(LEDGER, setup, async { setup.ledger.clear_output(&cleared).await })
                .await?;
        }
        if is_over || freed.outputs >= BATCH.into() && in_a_hurry() {
            return Ok((freed, failures.into_iter().next()));
        }
    }
}
