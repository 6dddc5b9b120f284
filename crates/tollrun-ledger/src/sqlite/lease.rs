//! Writes to an unsettled attempt, for its owner or for whoever finds it lost.

use std::sync::Arc;

use async_trait::async_trait;
use tollrun_completion::{Completion, Running, Signal};

use super::database::Database;
use super::durability::Durability;
use super::error::SqliteError;
use super::lock::{HeldLock, durability_of_intent};
use super::markers::{Marker, Progress};
use super::queries::UnsettledAttempt;
use super::row::{Row, select};
use super::shared::{SharedDatabase, drop_in_background};
use crate::{Interruption, Lease, LedgerError};

pub(super) struct SqliteLease {
    database: SharedDatabase,
    attempt: UnsettledAttempt,
    /// It is `None` only while the lease is being dropped.
    lock: Option<Arc<HeldLock>>,
}

/// What a transaction did to a row.
enum Update {
    /// The row no longer has the lease.
    Refused,
    Written,
    /// Once the write is committed, the id's marker may be advanced.
    Progressed(Marker, Progress),
}

impl SqliteLease {
    pub(super) fn new(database: SharedDatabase, sequence: i64, lock: HeldLock) -> Self {
        let attempt = UnsettledAttempt { sequence, token: lock.token.clone() };
        Self { database, attempt, lock: Some(Arc::new(lock)) }
    }

    /// Runs `write` if the lock still holds. `write` says whether the row still had this lease.
    async fn write<W>(&self, write: W) -> Result<(), LedgerError>
    where
        W: FnOnce(&mut Database, &UnsettledAttempt, &HeldLock) -> Result<bool, SqliteError>,
        W: Send + 'static,
    {
        let lock = self.lock.clone().ok_or(LedgerError::LeaseLost)?;
        let attempt = self.attempt.clone();
        let write_if_held =
            move |database: &mut Database| Ok(lock.exists()? && write(database, &attempt, &lock)?);
        if self.database.with(write_if_held).await? { Ok(()) } else { Err(LedgerError::LeaseLost) }
    }

    async fn settle_with(
        &self,
        durability: Durability,
        completion: &Completion,
    ) -> Result<(), LedgerError> {
        let completion = completion.clone();
        self.write(move |database, attempt, lock| {
            // Remove the files now, since the process may exit before a later drop has done so.
            settle(database, durability, attempt, &completion).inspect(|_| lock.remove_files())
        })
        .await
    }
}

impl Drop for SqliteLease {
    /// Unlocking touches no disk, so it is done here, and an unsettled attempt is lost at once.
    fn drop(&mut self) {
        if let Some(lock) = self.lock.take() {
            lock.unlock();
            drop_in_background(lock);
        }
    }
}

#[async_trait]
impl Lease for SqliteLease {
    async fn record_intent(&self, running: &Running) -> Result<(), LedgerError> {
        let running = running.clone();
        self.write(move |database, attempt, _| {
            let change = |row: &mut Row| row.set_running(&running, None);
            update(database, Some(durability_of_intent(&attempt.token)), attempt, change)
        })
        .await
    }

    async fn record_start(
        &self,
        running: &Running,
        trace: Option<&str>,
    ) -> Result<(), LedgerError> {
        let (running, trace) = (running.clone(), trace.map(str::to_owned));
        self.write(move |database, attempt, _| {
            let change = |row: &mut Row| row.set_running(&running, trace.as_deref());
            update(database, None, attempt, change)
        })
        .await
    }

    async fn settle(&self, completion: &Completion) -> Result<(), LedgerError> {
        self.settle_with(Durability::PowerLoss, completion).await
    }

    /// After a synced intent this syncs all the same, since that attempt's marker outlasts a restart.
    async fn settle_without_sync(&self, completion: &Completion) -> Result<(), LedgerError> {
        self.settle_with(durability_of_intent(&self.attempt.token), completion).await
    }

    async fn interruption(&self) -> Interruption {
        match &self.lock {
            Some(lock) => lock.interruption().await,
            None => Interruption::Lost,
        }
    }

    fn take_signals(&self) -> Vec<Signal> {
        self.lock.as_deref().map(HeldLock::take_signals).unwrap_or_default()
    }
}

/// Says whether this call was the one that settled it.
pub(super) fn settle(
    database: &mut Database,
    durability: Durability,
    attempt: &UnsettledAttempt,
    completion: &Completion,
) -> Result<bool, SqliteError> {
    database.retry_with_reserve(|database| {
        update(database, Some(durability), attempt, |row| row.set_settled(completion))
    })
}

/// Changes the row if it still has this lease, and says whether it did. `progress_survives` is `None` for a
/// change that takes the attempt no further, and so needs neither a sync nor a marker.
fn update(
    database: &mut Database,
    progress_survives: Option<Durability>,
    attempt: &UnsettledAttempt,
    change: impl Fn(&mut Row) -> Result<(), SqliteError>,
) -> Result<bool, SqliteError> {
    let (markers, marked_as) = (database.markers(), durability_of_intent(&attempt.token));
    let durability = progress_survives.unwrap_or(Durability::ProcessCrash);
    let update = database.write(durability, |transaction| {
        let values = (attempt.sequence, &attempt.token);
        let found = select(transaction, "WHERE sequence = ? AND lease = ?", values)?.pop();
        let Some(mut row) = found else { return Ok(Update::Refused) };
        // Writing a damaged row would give it a new checksum, and so hide the damage.
        row.status()
            .map_err(|why| SqliteError::Inconsistent(format!("this run's record: {why}")))?;
        change(&mut row)?;
        row.update(transaction)?;
        if progress_survives.is_some()
            && let Some(progress) = row.progress()
        {
            return Ok(Update::Progressed(markers.open(&row.id, marked_as)?, progress));
        }
        Ok(Update::Written)
    })?;
    if let Update::Progressed(marker, progress) = &update {
        // The row is committed, so a failure here is no error. It only makes later damage to this
        // row harder to detect.
        let _ = marker
            .advance(*progress)
            .and_then(|()| markers.raise_latest(attempt.sequence, marked_as));
    }
    Ok(!matches!(update, Update::Refused))
}
