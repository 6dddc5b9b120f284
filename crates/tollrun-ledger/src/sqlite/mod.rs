mod database;
mod lock;

use std::num::NonZeroU32;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use async_trait::async_trait;
use rusqlite::{Connection, OptionalExtension, Params, Row, named_params, params};
use tokio::sync::Mutex;
use tollrun_completion::{Completion, RunId, Running, Status};

use crate::{Claim, Entry, Expiry, Interruption, Lease, Ledger, LedgerError, Query, Selection};
use database::{Database, Fault, Survives};
use lock::{Held, Name};

/// Keeps the record in a directory of its own, which it creates with the first claim.
///
/// Any number of processes on one host may share it. It must not be on a network file system.
/// Clones are the same ledger. It needs a tokio runtime with I/O enabled.
#[derive(Clone, Debug)]
pub struct SqliteLedger(Arc<Mutex<Database>>);

impl SqliteLedger {
    /// A ledger in `directory`.
    pub fn new(directory: impl AsRef<Path>) -> Self {
        let directory = directory.as_ref();
        let absolute = std::path::absolute(directory).unwrap_or_else(|_| directory.to_owned());
        Self(Arc::new(Mutex::new(Database::new(absolute))))
    }

    /// Callers queue here, so that they take one thread between them.
    async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Database) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, LedgerError> {
        let mut database = Arc::clone(&self.0).lock_owned().await;
        let work = move || work(&mut database).map_err(|fault| database.explain(&fault));
        tokio::task::spawn_blocking(work).await.map_err(LedgerError::backend)?
    }

    async fn select(
        &self,
        rest: &'static str,
        parameters: impl Params + Clone + Send + 'static,
    ) -> Result<Vec<Entry>, LedgerError> {
        self.with(move |database| {
            let directory = database.directory.clone();
            database.read(|connection| {
                let columns = "sequence, lease, record, fingerprint, workspace, output, trace";
                let mut query =
                    connection.prepare(&format!("SELECT {columns} FROM attempts {rest}"))?;
                query.query_and_then(parameters.clone(), |row| entry(row, &directory))?.collect()
            })
        })
        .await
    }
}

fn entry(row: &Row<'_>, directory: &Path) -> Result<Entry, Fault> {
    let (lease, record): (Option<String>, String) = (row.get("lease")?, row.get("record")?);
    let (status, lost) = match lease {
        Some(token) => (
            Status::Running(serde_json::from_str(&record)?),
            !Name::new(directory, &token).is_held()?,
        ),
        None => (Status::Settled(serde_json::from_str(&record)?), false),
    };
    Ok(Entry {
        sequence: row.get::<_, i64>("sequence")?.unsigned_abs(),
        status,
        lost,
        fingerprint: row.get("fingerprint")?,
        workspace: row.get("workspace")?,
        output: row.get("output")?,
        trace: row.get("trace")?,
        damage: None,
    })
}

#[async_trait]
impl Ledger for SqliteLedger {
    async fn claim(&self, claim: Claim) -> Result<Option<Box<dyn Lease>>, LedgerError> {
        const INSERT: &str = "
            INSERT INTO attempts (id, attempt, named, lease, output, fingerprint, workspace, record)
            SELECT :id, :attempt, :named, :lease, :output, :fingerprint, :workspace, :record
            WHERE :attempt = 1 OR EXISTS (
                SELECT 1 FROM attempts WHERE id = :id AND attempt = :attempt - 1 AND lease IS NULL)
            ON CONFLICT DO NOTHING RETURNING sequence";
        let ledger = self.clone();
        self.with(move |database| {
            database.keep_reserve()?;
            let (held, details) = (Held::take(&database.directory)?, claim.running.details());
            let values = named_params! {
                ":id": details.id.as_str(),
                ":attempt": details.attempt.get(),
                ":named": claim.named,
                ":lease": held.token,
                ":output": claim.output,
                ":fingerprint": claim.fingerprint,
                ":workspace": claim.workspace,
                ":record": serde_json::to_string(&claim.running)?,
            };
            let sequence = database.write(Survives::ACrash, |transaction| {
                Ok(transaction.query_one(INSERT, values, |row| row.get(0)).optional()?)
            })?;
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
        let rest = "WHERE id = ? AND attempt BETWEEN ? AND ? ORDER BY attempt DESC LIMIT 1";
        let (first, last) = attempt.map_or((1, u32::MAX), |attempt| (attempt.get(), attempt.get()));
        Ok(self.select(rest, (id.to_string(), first, last)).await?.pop())
    }

    async fn list(&self, query: Query) -> Result<Vec<Entry>, LedgerError> {
        let (rest, start) = match query.selection {
            Selection::All => ("WHERE sequence < ? ORDER BY sequence DESC LIMIT ?", i64::MAX),
            Selection::InWorkspace(root) => {
                let rest = "WHERE workspace = ? AND sequence < ? ORDER BY sequence DESC LIMIT ?";
                return self
                    .select(rest, (root, query.after.map_or(i64::MAX, integer), query.limit))
                    .await;
            }
            Selection::Unsettled => (
                "INDEXED BY unsettled WHERE lease IS NOT NULL AND sequence > ? ORDER BY sequence LIMIT ?",
                0,
            ),
            Selection::WithOutput => (
                "INDEXED BY with_output WHERE output IS NOT NULL AND sequence > ? ORDER BY sequence LIMIT ?",
                0,
            ),
        };
        self.select(rest, (query.after.map_or(start, integer), query.limit)).await
    }

    async fn settle_lost(&self, completion: &Completion) -> Result<bool, LedgerError> {
        let completion = completion.clone();
        self.with(move |database| {
            let (id, attempt) = (completion.id(), completion.details().attempt);
            let Some((sequence, lease)) = lease_of(database, id, attempt)? else {
                return Ok(false);
            };
            if lease.is_held()? {
                return Ok(false);
            }
            // An owner whose lock file was deleted is still there to hear this.
            lease.ring(Interruption::Lost)?;
            settle(database, sequence, &completion).inspect(|_| lease.remove())
        })
        .await
    }

    async fn request_stop(&self, id: &RunId, attempt: NonZeroU32) -> Result<(), LedgerError> {
        let id = id.clone();
        self.with(move |database| {
            let lease = lease_of(database, &id, attempt)?;
            Ok(lease.map_or(Ok(()), |(_, lease)| lease.ring(Interruption::Stop))?)
        })
        .await
    }

    async fn output_bytes(&self) -> Result<u64, LedgerError> {
        let total = |connection: &Connection| -> Result<i64, Fault> {
            Ok(connection.query_one("SELECT output_bytes FROM totals", [], |row| row.get(0))?)
        };
        self.with(move |database| database.read(total)).await.map(i64::unsigned_abs)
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
        const EXPIRED: &str = "
            SELECT id FROM attempts AS last INDEXED BY without_output
            WHERE output IS NULL AND named = ? AND settled_ms < ? AND NOT EXISTS (
                SELECT 1 FROM attempts
                WHERE id = last.id AND (attempt > last.attempt OR output IS NOT NULL))
            LIMIT ?";
        let expired = move |connection: &Connection| -> Result<Vec<String>, Fault> {
            let (mut query, mut ids) = (connection.prepare(EXPIRED)?, Vec::new());
            for (named, before) in [(false, expiry.generated_before), (true, expiry.named_before)] {
                let room = integer(u64::from(expiry.limit) - ids.len() as u64);
                let found =
                    query.query_map((named, milliseconds(before), room), |row| row.get(0))?;
                ids.append(&mut found.collect::<Result<_, _>>()?);
            }
            Ok(ids)
        };
        let remove = move |database: &mut Database| {
            database.write(Survives::ACrash, |transaction| {
                let ids = expired(transaction)?;
                let mut delete = transaction.prepare("DELETE FROM attempts WHERE id = ?")?;
                ids.iter().try_for_each(|id| delete.execute([id]).map(drop))?;
                Ok(ids.len() as u64)
            })
        };
        self.with(move |database| {
            lock::sweep(&database.directory);
            // Mostly there is nothing to do, and then no writer is held up.
            if database.read(expired)?.is_empty() { Ok(0) } else { database.even_if_full(remove) }
        })
        .await
    }
}

struct SqliteLease {
    ledger: SqliteLedger,
    sequence: i64,
    held: Held,
}

impl SqliteLease {
    async fn record(
        &self,
        survives: Survives,
        running: &Running,
        trace: Option<&str>,
    ) -> Result<(), LedgerError> {
        const UPDATE: &str =
            "UPDATE attempts SET record = ?, trace = ? WHERE sequence = ? AND lease IS NOT NULL";
        self.held.check()?;
        let record = serde_json::to_string(running).map_err(LedgerError::backend)?;
        let (trace, sequence) = (trace.map(str::to_owned), self.sequence);
        let update = move |database: &mut Database| {
            database.write(survives, |it| {
                Ok(it.execute(UPDATE, params![record, trace, sequence])? == 1)
            })
        };
        self.ledger.with(update).await?.then_some(()).ok_or(LedgerError::LeaseLost)
    }
}

#[async_trait]
impl Lease for SqliteLease {
    async fn record_intent(&self, running: &Running) -> Result<(), LedgerError> {
        self.record(Survives::APowerCut, running, None).await
    }

    async fn record_start(
        &self,
        running: &Running,
        trace: Option<&str>,
    ) -> Result<(), LedgerError> {
        self.record(Survives::ACrash, running, trace).await
    }

    async fn settle(&self, completion: &Completion) -> Result<(), LedgerError> {
        self.held.check()?;
        let (completion, sequence) = (completion.clone(), self.sequence);
        let settled = self.ledger.with(move |database| settle(database, sequence, &completion));
        settled.await?.then_some(()).ok_or(LedgerError::LeaseLost)
    }

    async fn interruption(&self) -> Interruption {
        self.held.interruption().await
    }
}

fn lease_of(
    database: &mut Database,
    id: &RunId,
    attempt: NonZeroU32,
) -> Result<Option<(i64, Name)>, Fault> {
    const SELECT: &str =
        "SELECT sequence, lease FROM attempts WHERE id = ? AND attempt = ? AND lease IS NOT NULL";
    let found: Option<(i64, String)> = database.read(|connection| {
        Ok(connection
            .query_one(SELECT, (id.as_str(), attempt.get()), |row| row.try_into())
            .optional()?)
    })?;
    Ok(found.map(|(sequence, token)| (sequence, Name::new(&database.directory, &token))))
}

/// Says whether this call was the one that settled it.
fn settle(database: &mut Database, sequence: i64, completion: &Completion) -> Result<bool, Fault> {
    const UPDATE: &str = "
        UPDATE attempts
        SET lease = NULL, record = ?, settled_ms = ?, output_bytes = iif(output IS NULL, 0, ?)
        WHERE sequence = ? AND lease IS NOT NULL";
    let details = completion.details();
    let settled_ms =
        details.started_at.checked_add(details.duration).map_or(i64::MAX, milliseconds);
    let record = serde_json::to_string(completion)?;
    let values = (&record, settled_ms, integer(details.output_bytes), sequence);
    database.even_if_full(|database| {
        database
            .write(Survives::APowerCut, |transaction| Ok(transaction.execute(UPDATE, values)? == 1))
    })
}

fn milliseconds(time: SystemTime) -> i64 {
    integer(time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis())
}

fn integer(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}
