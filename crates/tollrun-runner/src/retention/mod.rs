//! Keeps the ledger and the store from growing without bound.

mod limits;
mod orphans;

use std::time::{Duration, SystemTime};

use tokio::sync::Mutex;
use tokio::time::Instant;
use tollrun_changes::ChangeStore;
use tollrun_completion::Reason;
use tollrun_ledger::{Expiry, Selection};
use tollrun_spawn::TrimOptions;

use crate::config::{CHANGES, Config, with_changes};
use crate::history::lost;
use crate::history::read::Pages;
use crate::plugins::{LEDGER, SPAWNER, STORE, containment};
pub use limits::{Freed, Retention};

/// How many ids are forgotten in one transaction, which holds up every other writer.
const BATCH: u32 = 256;
/// So many failures mean that the whole store is down.
const MOST_FAILURES: usize = 8;
/// How often a busy runner collects by itself.
const COLLECT_EVERY: Duration = Duration::from_secs(1);

/// Applies a runner's own retention after runs have settled.
#[derive(Debug)]
pub(crate) struct Collector {
    retention: Retention,
    last_began: Mutex<Option<Instant>>,
}

impl Collector {
    pub(crate) fn new(retention: Retention) -> Self {
        Self { retention, last_began: Mutex::default() }
    }

    /// Once `is_shutting_down` says so, it stops after one batch. That is still more than any one run
    /// adds, so a host that lives for a single run keeps up.
    pub(crate) async fn collect_if_due(
        &self,
        config: &Config,
        is_shutting_down: impl Fn() -> bool,
    ) {
        // Finding the size of all old content is too slow for each run, so it waits until that has grown.
        if config.changes.as_ref().is_some_and(ChangeStore::has_grown)
            && let Err(reason) = trim_changes(config, self.retention).await
        {
            tracing::warn!("old content could not be removed: {reason}");
        }
        let Ok(mut last_began) = self.last_began.try_lock() else { return };
        if last_began.is_none_or(|began| began.elapsed() >= COLLECT_EVERY) {
            *last_began = Some(Instant::now());
            if let Err(reason) = collect(config, self.retention, is_shutting_down).await {
                tracing::warn!("old runs could not be removed: {reason}");
            }
        }
    }
}

/// The work of `Runner::gc`.
pub(crate) async fn collect_everything(
    config: &Config,
    retention: Retention,
) -> Result<Freed, Reason> {
    let mut unsettled = Pages::new(Selection::Unsettled, BATCH);
    while let page = unsettled.next(config).await?
        && !page.is_empty()
    {
        for entry in page {
            lost::current(config, entry).await?;
        }
    }
    let mut freed = Freed::default();
    // A failure here must not keep the recorded output from being collected.
    let unrecorded = remove_unrecorded(config, retention, &mut freed).await;
    let recorded = collect(config, retention, || false).await?;
    unrecorded?;
    let old_content_bytes = recorded.old_content_bytes + trim_changes(config, retention).await?;
    let (outputs, bytes) = (freed.outputs + recorded.outputs, freed.bytes + recorded.bytes);
    Ok(Freed { outputs, bytes, ids: recorded.ids, old_content_bytes, ..freed })
}

/// Removes old content that no record names any more, and the oldest of what does not fit beside the output.
async fn trim_changes(config: &Config, retention: Retention) -> Result<u64, Reason> {
    let Some(store) = config.changes.clone() else { return Ok(0) };
    let output = config.call_plugin(LEDGER, async { config.ledger.output_bytes().await }).await?;
    let (cut_off, room) =
        (before(retention.output_age), retention.output_bytes.saturating_sub(output));
    let trimmed = with_changes(move || store.trim(cut_off, room)).await?;
    Ok(trimmed.map_err(|error| containment::failure(CHANGES, error))?.removed_bytes)
}

async fn remove_changes(config: &Config, key: &str) -> Result<u64, Reason> {
    let (Some(store), key) = (config.changes.clone(), key.to_owned()) else { return Ok(0) };
    with_changes(move || store.remove(&key))
        .await?
        .map_err(|error| containment::failure(CHANGES, error))
}

fn before(age: Duration) -> SystemTime {
    SystemTime::now().checked_sub(age).unwrap_or(SystemTime::UNIX_EPOCH)
}

/// Removes orphaned output, and then caches. Finding their sizes takes a look at everything that is
/// stored, so no run does this by itself.
async fn remove_unrecorded(
    config: &Config,
    retention: Retention,
    freed: &mut Freed,
) -> Result<(), Reason> {
    let cut_off = before(retention.output_age);
    let trim = async |most_bytes: u64, freed: &mut Freed| {
        let trim = async { config.spawner.trim(TrimOptions::new(cut_off, most_bytes)).await };
        let trimmed = containment::unwinding(SPAWNER, trim).await?;
        freed.caches += trimmed.removed;
        freed.cache_bytes += trimmed.removed_bytes;
        Ok::<u64, Reason>(trimmed.kept_bytes)
    };
    let cached = trim(u64::MAX, freed).await?;
    let recorded = config.call_plugin(LEDGER, async { config.ledger.output_bytes().await }).await?;
    let room = retention.output_bytes.saturating_sub(recorded);

    let orphans = orphans::find(config).await;
    let mut orphaned: u64 = orphans.iter().flatten().map(|orphan| orphan.bytes).sum();
    let mut failures = Vec::from_iter(orphans.as_ref().err().cloned());
    for orphan in orphans.iter().flatten() {
        let is_due = orphan.modified < cut_off || orphaned.saturating_add(cached) > room;
        if !is_due || failures.len() >= MOST_FAILURES {
            break;
        }
        orphaned -= orphan.bytes;
        let delete = tollrun_artifact::delete(&*config.store, &orphan.artifact_ref);
        match config.call_plugin(STORE, delete).await {
            Ok(()) => {
                (freed.outputs, freed.bytes) = (freed.outputs + 1, freed.bytes + orphan.bytes);
            }
            Err(reason) => failures.push(reason),
        }
    }
    if cached > room {
        trim(room, freed).await?;
    }
    failures.into_iter().next().map_or(Ok(()), Err)
}

/// Removes what the ledger names and `retention` does not keep.
async fn collect(
    config: &Config,
    retention: Retention,
    is_shutting_down: impl Fn() -> bool,
) -> Result<Freed, Reason> {
    let expiry = Expiry::new(before(retention.id_age), before(retention.output_age), BATCH);
    let (mut freed, failure) =
        remove_output(config, expiry.generated_before, retention.output_bytes, &is_shutting_down)
            .await?;
    loop {
        let ids = config
            .call_plugin(LEDGER, async { config.ledger.forget(expiry.clone()).await })
            .await?;
        freed.ids += ids;
        if ids < BATCH.into() || is_shutting_down() {
            break;
        }
    }
    if let Some(checkouts) = &config.checkouts {
        checkouts.remove_abandoned().await;
    }
    // This has no time limit, since a large cache takes as long as it takes.
    containment::unwinding(SPAWNER, async {
        config.spawner.remove_unused(expiry.generated_before).await;
    })
    .await?;
    failure.map_or(Ok(freed), Err)
}

/// The output goes before the ledger's note of it, so that a crash leaves none unaccounted. Also
/// gives the store's first failure.
async fn remove_output(
    config: &Config,
    cut_off: SystemTime,
    most_bytes: u64,
    is_shutting_down: impl Fn() -> bool,
) -> Result<(Freed, Option<Reason>), Reason> {
    let (mut freed, mut pages) = (Freed::default(), Pages::new(Selection::WithOutput, 1));
    let mut failures = Vec::new();
    loop {
        let (page, mut cleared) = (pages.next(config).await?, Vec::new());
        // Read after each page, since others may be collecting too.
        let mut total =
            config.call_plugin(LEDGER, async { config.ledger.output_bytes().await }).await?;
        let (mut is_over, was_too_much) = (page.is_empty(), total > most_bytes);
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
            let entry = lost::current(config, entry).await?;
            let is_due = entry.settled_at().is_some_and(|at| is_too_much || at < cut_off);
            if let Some(artifact) = entry.output.as_deref().filter(|_| is_due) {
                total = total.saturating_sub(entry.output_bytes());
                let delete = async {
                    freed.old_content_bytes += remove_changes(config, artifact).await?;
                    config
                        .call_plugin(STORE, tollrun_artifact::delete(&*config.store, artifact))
                        .await
                };
                if let Err(reason) = delete.await {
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
            config
                .call_plugin(LEDGER, async { config.ledger.clear_output(&cleared).await })
                .await?;
        }
        // What another collector has cleared since the page was read has been taken off the total twice.
        let may_have_stopped_short =
            is_over && was_too_much && !cleared.is_empty() && failures.is_empty();
        if may_have_stopped_short && !is_shutting_down() {
            pages = Pages::new(Selection::WithOutput, 1);
        } else if is_over || freed.outputs >= BATCH.into() && is_shutting_down() {
            return Ok((freed, failures.into_iter().next()));
        }
    }
}
