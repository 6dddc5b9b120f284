//! The writes to an unsettled attempt: by its owner, or by whoever finds it lost.

use async_trait::async_trait;
use tollrun_completion::{Completion, Running};

use super::SqliteLedger;
use super::database::{Database, Fault, Survives};
use super::lock::Held;
use super::row::Row;
use crate::{Interruption, Lease, LedgerError};

pub(super) struct SqliteLease {
    pub(super) ledger: SqliteLedger,
    pub(super) sequence: i64,
    pub(super) held: Held,
}

impl SqliteLease {
    async fn write(
        &self,
        write: impl FnOnce(&mut Database, i64, &str) -> Result<bool, Fault> + Send + 'static,
    ) -> Result<(), LedgerError> {
        self.held.check()?;
        let (sequence, token) = (self.sequence, self.held.token.clone());
        let written = self.ledger.with(move |database| write(database, sequence, &token)).await?;
        written.then_some(()).ok_or(LedgerError::LeaseLost)
    }
}

#[async_trait]
impl Lease for SqliteLease {
    async fn record_intent(&self, running: &Running) -> Result<(), LedgerError> {
        let running = running.clone();
        self.write(move |database, sequence, token| {
            let change = |row: &mut Row| row.set_running(&running, None);
            update(database, Survives::APowerCut, sequence, token, change)
        })
        .await
    }

    async fn record_start(
        &self,
        running: &Running,
        trace: Option<&str>,
    ) -> Result<(), LedgerError> {
        let (running, trace) = (running.clone(), trace.map(str::to_owned));
        self.write(move |database, sequence, token| {
            let change = |row: &mut Row| row.set_running(&running, trace.as_deref());
            update(database, Survives::ACrash, sequence, token, change)
        })
        .await
    }

    async fn settle(&self, completion: &Completion) -> Result<(), LedgerError> {
        let completion = completion.clone();
        self.write(move |database, sequence, token| settle(database, sequence, token, &completion))
            .await
    }

    async fn interruption(&self) -> Interruption {
        self.held.interruption().await
    }
}

/// Says whether this call was the one that settled it.
pub(super) fn settle(
    database: &mut Database,
    sequence: i64,
    token: &str,
    completion: &Completion,
) -> Result<bool, Fault> {
    database.even_if_full(|database| {
        update(database, Survives::APowerCut, sequence, token, |row| row.set_settled(completion))
    })
}

/// Changes the row if it still has this lease, and says whether it did.
fn update(
    database: &mut Database,
    survives: Survives,
    sequence: i64,
    token: &str,
    change: impl Fn(&mut Row) -> Result<(), Fault>,
) -> Result<bool, Fault> {
    let markers = database.markers();
    let updated = database.write(survives, |transaction| {
        let found =
            super::select(transaction, "WHERE sequence = ? AND lease = ?", (sequence, token));
        let Some(mut row) = found?.pop() else { return Ok(None) };
        // A new checksum would pass the damage off as sound.
        row.status().map_err(|why| Fault::Inconsistent(format!("this run's record: {why}")))?;
        change(&mut row)?;
        row.update(transaction)?;
        let is_synced = matches!(survives, Survives::APowerCut);
        let marker = is_synced.then(|| markers.open(&row.id)).transpose()?;
        Ok(Some(marker.zip(row.progress())))
    })?;
    if let Some(Some((marker, progress))) = &updated {
        // The record stands. Without these two it is only less well guarded against later damage.
        let _ = marker.advance(*progress).and_then(|()| markers.note_synced(sequence));
    }
    Ok(updated.is_some())
}
