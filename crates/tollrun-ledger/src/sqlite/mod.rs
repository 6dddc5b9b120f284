//! The ledger in SQLite.
//!
//! [`database`] has the file, and [`row`] one attempt in it. A [`lease`] is a [`lock`] on a file.
//! The [`markers`] and the rows' checksums let [`damage`] be told from a true answer.

mod damage;
mod database;
mod lease;
mod lock;
mod markers;
mod row;

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use rusqlite::{Connection, Params};
use tokio::sync::Mutex;
use tollrun_completion::{Completion, Reason, RunId};

use crate::{
    Claim, Depth, Entry, Expiry, Interruption, Lease, Ledger, LedgerError, Query, Selection,
};
use damage::BEHIND_ITS_MARKER;
use database::{Database, Fault, Survives};
use lease::SqliteLease;
use lock::{Held, Name};
use markers::{Markers, Progress};
use row::{Row, SELECT, integer, milliseconds};

/// Keeps the record in a directory of its own, which it creates with the first claim.
///
/// Any number of processes on one host may share it. It must not be on a network file system.
/// Clones are the same ledger. It needs a tokio runtime with I/O enabled.
#[derive(Clone, Debug)]
pub struct SqliteLedger {
    directory: Arc<Path>,
    database: Arc<Mutex<Database>>,
}

impl SqliteLedger {
    /// A ledger in `directory`.
    pub fn new(directory: impl AsRef<Path>) -> Self {
        let directory = directory.as_ref();
        let absolute = std::path::absolute(directory).unwrap_or_else(|_| directory.to_owned());
        Self { directory: (*absolute).into(), database: Arc::new(Database::new(absolute).into()) }
    }

    /// Callers queue here, so that they take one thread between them.
    async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Database) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, LedgerError> {
        let mut database = Arc::clone(&self.database).lock_owned().await;
        let work = move || work(&mut database).map_err(|fault| database.explain(&fault));
        tokio::task::spawn_blocking(work).await.map_err(LedgerError::backend)?
    }
}

#[async_trait]
impl Ledger for SqliteLedger {
    async fn claim(&self, claim: Claim) -> Result<Option<Box<dyn Lease>>, LedgerError> {
        let ledger = self.clone();
        self.with(move |database| {
            database.keep_reserve(serde_json::to_string(&claim.running)?.len())?;
            let (held, markers) = (Held::take(&database.directory)?, database.markers());
            let sequence =
                database.write(Survives::ACrash, |it| insert(it, &markers, &claim, &held.token))?;
            Ok(sequence.map(|sequence| -> Box<dyn Lease> {
                Box::new(SqliteLease { ledger, sequence, held })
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
        self.with(move |database| read(database, &id, attempt)).await
    }

    async fn list(&self, query: Query) -> Result<Vec<Entry>, LedgerError> {
        self.with(move |database| {
            let rows = database.read(|connection| page(connection, &query))?;
            rows.into_iter().map(|row| row.into_entry(&database.directory)).collect()
        })
        .await
    }

    async fn settle_lost(&self, completion: &Completion) -> Result<bool, LedgerError> {
        let completion = completion.clone();
        self.with(move |database| {
            let (id, attempt) = (completion.id(), completion.details().attempt);
            let Some((sequence, token)) = lease_of(database, id, attempt)? else {
                return Ok(false);
            };
            let lock = Name::new(&database.directory, &token);
            if lock.is_held()? {
                return Ok(false);
            }
            // An owner whose lock file was deleted is still there to hear this.
            lock.ring(Interruption::Lost)?;
            lease::settle(database, sequence, &token, &completion).inspect(|_| lock.remove())
        })
        .await
    }

    async fn request_stop(&self, id: &RunId, attempt: NonZeroU32) -> Result<(), LedgerError> {
        let id = id.clone();
        self.with(move |database| {
            let Some((_, token)) = lease_of(database, &id, attempt)? else { return Ok(()) };
            Ok(Name::new(&database.directory, &token).ring(Interruption::Stop)?)
        })
        .await
    }

    async fn output_bytes(&self) -> Result<u64, LedgerError> {
        self.with(move |database| database.read(output_bytes)).await.map(i64::unsigned_abs)
    }

    async fn clear_output(&self, sequences: &[u64]) -> Result<(), LedgerError> {
        const UPDATE: &str = "UPDATE attempts SET output = NULL, output_bytes = 0
            WHERE sequence IN (SELECT value FROM json_each(?)) AND lease IS NULL";
        let sequences = serde_json::to_string(sequences).map_err(LedgerError::backend)?;
        let clear = move |database: &mut Database| {
            database.write(Survives::ACrash, |transaction| {
                Ok(transaction.execute(UPDATE, [&sequences])?)
            })
        };
        self.with(move |database| database.even_if_full(clear)).await.map(drop)
    }

    async fn forget(&self, expiry: Expiry) -> Result<u64, LedgerError> {
        self.with(move |database| {
            lock::sweep(&database.directory);
            let damaged = database.even_if_full(|it| damage::forget(it, expiry.named_before))?;
            Ok(damaged + database.even_if_full(|database| forget(database, &expiry))?)
        })
        .await
    }

    fn paths(&self) -> Vec<PathBuf> {
        vec![self.directory.to_path_buf()]
    }

    async fn find_damage(&self, depth: Depth) -> Result<Vec<Reason>, LedgerError> {
        self.with(move |database| match depth {
            Depth::Quick => damage::find_quickly(database),
            Depth::Thorough => damage::find_thoroughly(database),
        })
        .await
    }
}

/// `rest` is all that follows the table's name.
fn select(connection: &Connection, rest: &str, values: impl Params) -> Result<Vec<Row>, Fault> {
    let mut query = connection.prepare(&format!("{SELECT} {rest}"))?;
    Ok(query.query_map(values, Row::read)?.collect::<Result<_, _>>()?)
}

/// Gives the new attempt's sequence number, unless the claim has lost.
fn insert(
    connection: &Connection,
    markers: &Markers,
    claim: &Claim,
    token: &str,
) -> Result<Option<i64>, Fault> {
    if markers.create_directory()? {
        damage::mark_some(connection, markers, i64::MAX)?;
    }
    let (last, latest) = (damage::last_sequence(connection)?, markers.latest());
    if last < latest {
        // This claim is about to close the gap by which the loss shows.
        markers.set_damage_found(true)?;
    }
    let row = Row::claimed(last.max(latest).saturating_add(1), claim, token)?;
    if !row.insert(connection)? {
        return Ok(None);
    }
    let attempt = claim.running.details().attempt.get();
    if markers.progress(&row.id)?.of_attempt(attempt).is_ahead_of(Progress::default()) {
        return Err(Fault::Inconsistent(format!("the record of {:?} is lost", row.id)));
    }
    // It is made now, so that a disk that fills up later cannot keep the run from settling.
    markers.open(&row.id)?;
    Ok(Some(row.sequence))
}

fn read(
    database: &mut Database,
    id: &RunId,
    attempt: Option<NonZeroU32>,
) -> Result<Option<Entry>, Fault> {
    const WHERE: &str = "WHERE id = ? AND attempt BETWEEN ? AND ? ORDER BY attempt DESC LIMIT 1";
    let markers = database.markers();
    let marked = || -> Result<Progress, Fault> {
        let progress = markers.progress(id.as_str())?;
        Ok(attempt.map_or(progress, |attempt| progress.of_attempt(attempt.get())))
    };
    // The marker is read before the row, since a running id advances both. It is read again after,
    // since the id may have been forgotten in between.
    let before = marked()?;
    let (first, last) = attempt.map_or((1, u32::MAX), |attempt| (attempt.get(), attempt.get()));
    let row =
        database.read(|connection| select(connection, WHERE, (id.as_str(), first, last)))?.pop();
    let entry = row.map(|row| row.into_entry(&database.directory)).transpose()?;

    let recorded = entry.as_ref().map(|entry| Progress::of(&entry.status)).unwrap_or_default();
    let is_sound = entry.as_ref().is_none_or(|entry| entry.damage.is_none());
    if is_sound && before.is_ahead_of(recorded) && marked()?.is_ahead_of(recorded) {
        // So that listings speak of it too, and retention forgets it in time.
        let _ = markers.set_damage_found(true);
        let sequence = entry.map_or(0, |entry| entry.sequence);
        return Ok(Some(row::damaged(sequence, id.clone(), attempt, BEHIND_ITS_MARKER)));
    }
    Ok(entry)
}

fn page(connection: &Connection, query: &Query) -> Result<Vec<Row>, Fault> {
    let after = |start: i64| query.after.map_or(start, integer);
    let oldest_first = |which: &str| {
        let rest = format!("{which} AND sequence > ? ORDER BY sequence LIMIT ?");
        select(connection, &rest, (after(0), query.limit))
    };
    match &query.selection {
        Selection::All => newest_first(connection, after(i64::MAX), query.limit),
        Selection::InWorkspace(root) => {
            let rest = "WHERE workspace = ? AND sequence < ? ORDER BY sequence DESC LIMIT ?";
            select(connection, rest, (root, after(i64::MAX), query.limit))
        }
        Selection::Unsettled => oldest_first("INDEXED BY unsettled WHERE lease IS NOT NULL"),
        Selection::WithOutput => oldest_first("INDEXED BY with_output WHERE output IS NOT NULL"),
    }
}

/// A damaged page of the table can drop rows without an error, so an index has to agree.
fn newest_first(connection: &Connection, before: i64, limit: u32) -> Result<Vec<Row>, Fault> {
    const WHERE: &str = "WHERE sequence < ? ORDER BY sequence DESC LIMIT ?";
    let snapshot = connection.unchecked_transaction()?;
    let rows = select(&snapshot, &format!("NOT INDEXED {WHERE}"), (before, limit))?;
    if database::has_redundancy(&snapshot)? {
        let query = format!("SELECT sequence FROM attempts INDEXED BY by_sequence {WHERE}");
        let mut query = snapshot.prepare(&query)?;
        let indexed = query.query_map((before, limit), |row| row.get::<_, i64>(0))?;
        if !indexed.map(Result::ok).eq(rows.iter().map(|row| Some(row.sequence))) {
            return Err(Fault::Inconsistent("its table and an index differ".to_owned()));
        }
    }
    Ok(rows)
}

/// A wrong total would have retention remove output that is to be kept, so its copy has to agree.
fn output_bytes(connection: &Connection) -> Result<i64, Fault> {
    const AGREED: &str = "SELECT coalesce(
        (SELECT output_bytes FROM totals JOIN totals_copy USING (output_bytes)),
        (SELECT sum(output_bytes) FROM attempts),
        0)";
    let query = if database::has_redundancy(connection)? {
        AGREED
    } else {
        "SELECT output_bytes FROM totals"
    };
    Ok(connection.query_one(query, [], |row| row.get(0))?)
}

/// The sequence number and the lease of an attempt that is unsettled, and not damaged.
fn lease_of(
    database: &mut Database,
    id: &RunId,
    attempt: NonZeroU32,
) -> Result<Option<(i64, String)>, Fault> {
    if read(database, id, Some(attempt))?.is_none_or(|entry| entry.damage.is_some()) {
        return Ok(None);
    }
    let values = (id.as_str(), attempt.get());
    let row = database.read(|it| select(it, "WHERE id = ? AND attempt = ?", values))?.pop();
    Ok(row.and_then(|row| Some((row.sequence, row.lease?))))
}

fn forget(database: &mut Database, expiry: &Expiry) -> Result<u64, Fault> {
    let markers = database.markers();
    // Mostly there is nothing to do, and then no writer is held up.
    if database.read(|connection| expired(connection, &markers, expiry))?.is_empty() {
        return Ok(0);
    }
    database.write(Survives::ACrash, |transaction| {
        let ids = expired(transaction, &markers, expiry)?;
        for id in &ids {
            // The marker goes first. Left alone, it would pass for the sign of a lost record.
            markers.remove(&Markers::name_of(id))?;
            transaction.execute("DELETE FROM attempts WHERE id = ?", [id])?;
        }
        Ok(ids.len() as u64)
    })
}

/// A damaged row's age cannot be trusted, so its id is left for [`damage::forget`].
fn expired(
    connection: &Connection,
    markers: &Markers,
    expiry: &Expiry,
) -> Result<Vec<String>, Fault> {
    const EXPIRED: &str = "AS last INDEXED BY without_output
        WHERE output IS NULL AND named = ? AND settled_ms < ? AND NOT EXISTS (
            SELECT 1 FROM attempts
            WHERE id = last.id AND (attempt > last.attempt OR output IS NOT NULL))";
    let (mut query, mut ids) = (connection.prepare(&format!("{SELECT} {EXPIRED}"))?, Vec::new());
    for (named, before) in [(false, expiry.generated_before), (true, expiry.named_before)] {
        let mut rows = query.query_map((named, milliseconds(before)), Row::read)?;
        while ids.len() < expiry.limit as usize
            && let Some(row) = rows.next().transpose()?
        {
            match row.progress() {
                Some(it) if !markers.progress(&row.id)?.is_ahead_of(it) => ids.push(row.id),
                _ => markers.set_damage_found(true)?,
            }
        }
    }
    Ok(ids)
}
