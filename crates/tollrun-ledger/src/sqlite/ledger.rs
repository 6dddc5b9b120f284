//! [`SqliteLedger`], and its implementation of [`Ledger`].

use std::io;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use tollrun_completion::{Completion, Reason, RunId, Signal};

use super::database::Database;
use super::durability::{Durability, boot_id};
use super::error::SqliteError;
use super::lease::{self, SqliteLease};
use super::lock::{self, HeldLock, LockPath};
use super::shared::SharedDatabase;
use super::{damage, expiry, queries};
use crate::{Claim, Depth, Entry, Expiry, Interruption, Lease, Ledger, LedgerError, Query};

/// Keeps the record in a directory of its own, which it creates with the first claim.
///
/// Any number of processes on one host may share it. It must not be on a network file system.
/// Clones are the same ledger. It needs a tokio runtime with I/O enabled.
#[derive(Clone, Debug)]
pub struct SqliteLedger {
    directory: Arc<Path>,
    database: SharedDatabase,
}

impl SqliteLedger {
    /// A ledger in `directory`.
    pub fn new(directory: impl AsRef<Path>) -> Self {
        let directory = directory.as_ref();
        let absolute = std::path::absolute(directory).unwrap_or_else(|_| directory.to_owned());
        Self { directory: (*absolute).into(), database: SharedDatabase::new(absolute) }
    }

    /// Does `work` with the files of the attempt's lease. It gives `None` if the attempt has settled.
    async fn with_lock_of<T: Send + 'static>(
        &self,
        id: &RunId,
        attempt: NonZeroU32,
        work: impl FnOnce(&LockPath) -> io::Result<T> + Send + 'static,
    ) -> Result<Option<T>, LedgerError> {
        let id = id.clone();
        let find_and_work = move |database: &mut Database| -> Result<Option<T>, SqliteError> {
            let unsettled = queries::unsettled_attempt(database, &id, attempt)?;
            let lock = unsettled.map(|it| LockPath::new(&database.directory, &it.token));
            Ok(lock.as_ref().map(work).transpose()?)
        };
        self.database.with(find_and_work).await
    }
}

#[async_trait]
impl Ledger for SqliteLedger {
    async fn claim(&self, claim: Claim) -> Result<Option<Box<dyn Lease>>, LedgerError> {
        let shared = self.database.clone();
        self.database
            .with(move |database| {
                database.refill_reserve(serde_json::to_string(&claim.running)?.len())?;
                let syncs = claim.sync_intent || boot_id().is_none();
                let intent = if syncs { Durability::PowerLoss } else { Durability::ProcessCrash };
                // The lock comes first, so that nobody ever sees the row without it and calls it lost.
                let lock = HeldLock::acquire(&database.directory, intent)?;
                let markers = database.markers();
                let sequence = database.write(Durability::ProcessCrash, |transaction| {
                    queries::insert(transaction, &markers, &claim, &lock.token)
                })?;
                Ok(sequence.map(|sequence| -> Box<dyn Lease> {
                    Box::new(SqliteLease::new(shared, sequence, lock))
                }))
            })
            .await
    }

    async fn read(
        &self,
        id: &RunId,
        attempt: Option<NonZeroU32>,
    ) -> Result<Option<Entry>, LedgerError> {
        let id = id.clone();
        self.database.with(move |database| queries::read(database, &id, attempt)).await
    }

    async fn list(&self, query: Query) -> Result<Vec<Entry>, LedgerError> {
        self.database
            .with(move |database| {
                let rows = database.read(|connection| queries::page(connection, &query))?;
                rows.into_iter().map(|row| queries::entry_of(database, row)).collect()
            })
            .await
    }

    async fn settle_lost(&self, completion: &Completion) -> Result<bool, LedgerError> {
        let completion = completion.clone();
        self.database
            .with(move |database| {
                let (id, attempt) = (completion.id(), completion.details().attempt);
                let Some(unsettled) = queries::unsettled_attempt(database, id, attempt)? else {
                    return Ok(false);
                };
                let lock = LockPath::new(&database.directory, &unsettled.token);
                if lock.is_held()? {
                    return Ok(false);
                }
                // If someone deleted the lock file, the owner is still alive, and must kill its command.
                lock.send(Interruption::Lost)?;
                lease::settle(database, Durability::PowerLoss, &unsettled, &completion)
                    .inspect(|_| lock.remove())
            })
            .await
    }

    async fn request_stop(&self, id: &RunId, attempt: NonZeroU32) -> Result<(), LedgerError> {
        self.with_lock_of(id, attempt, |lock| lock.send(Interruption::Stop)).await.map(drop)
    }

    async fn request_signal(
        &self,
        id: &RunId,
        attempt: NonZeroU32,
        signal: &Signal,
    ) -> Result<(), LedgerError> {
        let signal = signal.clone();
        self.with_lock_of(id, attempt, move |lock| lock.send_signal(&signal)).await.map(drop)
    }

    async fn wait_for_release(&self, id: &RunId, attempt: NonZeroU32) -> bool {
        // Other systems differ in when they report that a named pipe has no writer.
        cfg!(target_os = "linux")
            && match self.with_lock_of(id, attempt, LockPath::listen).await.map(Option::flatten) {
                Ok(Some(pipe)) => lock::closed_by_the_owner(&pipe).await.is_ok(),
                Ok(None) => true,
                Err(_) => false,
            }
    }

    async fn output_bytes(&self) -> Result<u64, LedgerError> {
        self.database
            .with(move |database| database.read(queries::output_bytes))
            .await
            .map(i64::unsigned_abs)
    }

    async fn clear_output(&self, sequences: &[u64]) -> Result<(), LedgerError> {
        const UPDATE: &str = "UPDATE attempts SET output = NULL, output_bytes = 0
            WHERE sequence IN (SELECT value FROM json_each(?)) AND lease IS NULL";
        let sequences = serde_json::to_string(sequences).map_err(LedgerError::backend)?;
        let clear = move |database: &mut Database| {
            database.write(Durability::ProcessCrash, |transaction| {
                Ok(transaction.execute(UPDATE, [&sequences])?)
            })
        };
        self.database.with(move |database| database.retry_with_reserve(clear)).await.map(drop)
    }

    async fn forget(&self, expiry: Expiry) -> Result<u64, LedgerError> {
        self.database
            .with(move |database| {
                lock::sweep(&database.directory);
                database.markers().remove_earlier_boots();
                let damaged =
                    database.retry_with_reserve(|it| damage::forget(it, expiry.named_before))?;
                Ok(damaged
                    + database.retry_with_reserve(|database| expiry::forget(database, &expiry))?)
            })
            .await
    }

    fn paths(&self) -> Vec<PathBuf> {
        vec![self.directory.to_path_buf()]
    }

    async fn find_damage(&self, depth: Depth) -> Result<Vec<Reason>, LedgerError> {
        self.database
            .with(move |database| match depth {
                Depth::Quick => damage::find_quickly(database),
                Depth::Thorough => damage::find_thoroughly(database),
            })
            .await
    }
}
