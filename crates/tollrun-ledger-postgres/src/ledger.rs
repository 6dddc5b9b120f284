//! [`PostgresLedger`], and its implementation of [`Ledger`].

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::Arc;
use std::{env, fmt};

use async_trait::async_trait;
use tokio::time::Instant;
use tokio_postgres::types::Type;
use tollrun_completion::{Completion, Reason, RunId};
use tollrun_ledger::{Claim, Depth, Entry, Expiry, Lease, Ledger, LedgerError, Query, Selection};

use crate::database::{Database, Values, saturating_i64};
use crate::lease::{PostgresLease, milliseconds, settle_if};
use crate::renewer::Renewer;
use crate::row;
use crate::settings::{self, InvalidUrl, Variables};

const HAS_LAPSED: &str = "expires_at <= clock_timestamp()";
const RECORDS_PER_CHECK: u32 = 200;

/// Keeps the record in PostgreSQL 12 or later, in tables whose names start with `tollrun_`. Clones
/// are the same ledger. It needs a tokio runtime with I/O and time enabled.
#[derive(Clone)]
pub struct PostgresLedger {
    database: Arc<Database>,
    renewer: Arc<Renewer>,
    paths: Vec<PathBuf>,
}

impl PostgresLedger {
    /// Takes a `postgres://` URL, and completes it as libpq does: from the service file, the `PG*`
    /// variables, the password file and `~/.postgresql`. Those are read now, once, so this call
    /// blocks briefly. Make it at start-up, or in `spawn_blocking`.
    ///
    /// The URL may also have `lease`, in seconds (default 30), and `pool`, the most connections for
    /// queries (default 4). One more connection renews the leases.
    ///
    /// Two rules are stricter than libpq's. Without an `sslmode`, TLS is required for any other
    /// machine. And `require` verifies the certificate and its name, against `sslrootcert` or else
    /// the system's authorities.
    ///
    /// # Errors
    /// A parameter, or a file that it names, cannot be used; or it asks for a protection that is not
    /// supported.
    pub fn from_url(url: &str) -> Result<Self, InvalidUrl> {
        let mut variables: Variables = env::vars_os().collect();
        variables.extend(env::home_dir().map(|home| ("HOME".into(), home.into())));
        let settings = settings::read(url, &variables)?;
        Ok(Self {
            database: Database::new(&settings, settings.pool).into(),
            renewer: Renewer::new(&settings).into(),
            paths: settings.paths,
        })
    }

    async fn select(&self, rest: &str, values: &Values<'_>) -> Result<Vec<Entry>, LedgerError> {
        let columns = "sequence, id, attempt, record, fingerprint, workspace, output, trace";
        let sql =
            format!("SELECT {columns}, {HAS_LAPSED} AS lost FROM tollrun_attempts WHERE {rest}");
        let rows = self.database.query(&sql, values).await?;
        rows.iter().map(row::entry).collect::<Result<_, _>>().map_err(LedgerError::backend)
    }

    /// The number in the first row, if there is one.
    async fn number(&self, sql: &str, values: &Values<'_>) -> Result<Option<i64>, LedgerError> {
        let rows = self.database.query(sql, values).await?;
        rows.first().map(|row| row.try_get(0)).transpose().map_err(LedgerError::backend)
    }
}

#[async_trait]
impl Ledger for PostgresLedger {
    async fn claim(&self, claim: Claim) -> Result<Option<Box<dyn Lease>>, LedgerError> {
        // The update changes no value. It locks the previous attempt, and makes a new version of its
        // row, by which `forget` tells that the id has been claimed again.
        const INSERT: &str = "
            WITH previous AS (
                UPDATE tollrun_attempts SET named = named
                WHERE id = $1 AND attempt = $2 - 1 AND expires_at IS NULL RETURNING attempt)
            INSERT INTO tollrun_attempts (id, attempt, named, output, fingerprint, workspace, record, expires_at)
            SELECT $1, $2, $3, $4, $5, $6, $7, clock_timestamp() + $8 * interval '1 second'
            WHERE $2 = 1 OR EXISTS (SELECT FROM previous)
            ON CONFLICT DO NOTHING RETURNING sequence";
        let (details, length, sent) = (claim.running.details(), self.renewer.lease, Instant::now());
        let record = serde_json::to_string(&claim.running).map_err(LedgerError::backend)?;
        let values: &Values<'_> = &[
            (&details.id.as_str(), Type::TEXT),
            (&i64::from(details.attempt.get()), Type::INT8),
            (&claim.named, Type::BOOL),
            (&claim.output, Type::TEXT),
            (&claim.fingerprint, Type::TEXT),
            (&claim.workspace, Type::TEXT),
            (&record, Type::TEXT),
            (&length.as_secs_f64(), Type::FLOAT8),
        ];
        Ok(self.number(INSERT, values).await?.map(|sequence| -> Box<dyn Lease> {
            let (database, state) =
                (Arc::clone(&self.database), self.renewer.register(sequence, sent));
            Box::new(PostgresLease {
                database,
                sequence,
                length,
                state,
                has_heard_stop: false.into(),
            })
        }))
    }

    async fn read(
        &self,
        id: &RunId,
        attempt: Option<NonZeroU32>,
    ) -> Result<Option<Entry>, LedgerError> {
        let rest = "id = $1 AND attempt = coalesce($2, attempt) ORDER BY attempt DESC LIMIT 1";
        let attempt = attempt.map(|it| i64::from(it.get()));
        Ok(self.select(rest, &[(&id.as_str(), Type::TEXT), (&attempt, Type::INT8)]).await?.pop())
    }

    async fn list(&self, query: Query) -> Result<Vec<Entry>, LedgerError> {
        let (newest_first, oldest_first) = (
            ("sequence < $1 ORDER BY sequence DESC", i64::MAX),
            ("sequence > $1 ORDER BY sequence", 0),
        );
        let (which, (order, start), workspace) = match &query.selection {
            Selection::All => ("true", newest_first, ""),
            Selection::InWorkspace(root) => {
                ("left(workspace, 500) = left($3, 500) AND workspace = $3", newest_first, &**root)
            }
            Selection::Unsettled => ("settled_ms IS NULL", oldest_first, ""),
            Selection::WithOutput => ("output IS NOT NULL", oldest_first, ""),
        };
        let (after, limit) = (query.after.map_or(start, saturating_i64), i64::from(query.limit));
        let values: &Values<'_> =
            &[(&after, Type::INT8), (&limit, Type::INT8), (&workspace, Type::TEXT)];
        self.select(&format!("{which} AND {order} LIMIT $2"), values).await
    }

    async fn settle_lost(&self, completion: &Completion) -> Result<bool, LedgerError> {
        Ok(settle_if(&self.database, completion, HAS_LAPSED).await?)
    }

    async fn request_stop(&self, id: &RunId, attempt: NonZeroU32) -> Result<(), LedgerError> {
        const UPDATE: &str = "UPDATE tollrun_attempts SET must_stop = true
            WHERE id = $1 AND attempt = $2 AND expires_at IS NOT NULL";
        let values: &Values<'_> =
            &[(&id.as_str(), Type::TEXT), (&i64::from(attempt.get()), Type::INT8)];
        self.number(UPDATE, values).await.map(drop)
    }

    async fn output_bytes(&self) -> Result<u64, LedgerError> {
        let total =
            self.number("SELECT sum(output_bytes)::bigint FROM tollrun_totals", &[]).await?;
        Ok(total.unwrap_or(0).unsigned_abs())
    }

    async fn clear_output(&self, sequences: &[u64]) -> Result<(), LedgerError> {
        // The rows are locked in one order, so that two garbage collections cannot deadlock.
        const UPDATE: &str = "
            UPDATE tollrun_attempts SET output = NULL, output_bytes = 0 WHERE sequence IN (
                SELECT sequence FROM tollrun_attempts WHERE sequence = ANY($1) AND expires_at IS NULL
                ORDER BY sequence FOR UPDATE)";
        let sequences: Vec<i64> = sequences.iter().copied().map(saturating_i64).collect();
        self.number(UPDATE, &[(&sequences, Type::INT8_ARRAY)]).await.map(drop)
    }

    async fn forget(&self, expiry: Expiry) -> Result<u64, LedgerError> {
        // A statement does not see an attempt that was claimed after it began. But once it has locked a
        // row, it tests its conditions again on that row's newest version. The subquery still sees the
        // older version, so `xmin` differs and the id stays.
        const DELETE: &str = "
            WITH expired AS (
                SELECT id FROM tollrun_attempts AS last
                WHERE output IS NULL AND (named AND settled_ms < $1 OR NOT named AND settled_ms < $2)
                AND NOT EXISTS (
                    SELECT FROM tollrun_attempts
                    WHERE id = last.id AND (attempt > last.attempt OR output IS NOT NULL))
                AND xmin = (SELECT xmin FROM tollrun_attempts WHERE sequence = last.sequence)
                LIMIT $3 FOR UPDATE SKIP LOCKED),
            gone AS (DELETE FROM tollrun_attempts WHERE id IN (SELECT id FROM expired))
            SELECT count(*) FROM expired";
        let [named, generated] = [expiry.named_before, expiry.generated_before].map(milliseconds);
        let values: &Values<'_> = &[
            (&named, Type::INT8),
            (&generated, Type::INT8),
            (&i64::from(expiry.limit), Type::INT8),
        ];
        Ok(self.number(DELETE, values).await?.unwrap_or(0).unsigned_abs())
    }

    fn paths(&self) -> Vec<PathBuf> {
        self.paths.clone()
    }

    async fn find_damage(&self, depth: Depth) -> Result<Vec<Reason>, LedgerError> {
        let (mut reasons, mut after) = (Vec::new(), 0);
        if depth == Depth::Quick {
            return Ok(reasons);
        }
        let rest = format!("sequence > $1 ORDER BY sequence LIMIT {RECORDS_PER_CHECK}");
        loop {
            let page = self.select(&rest, &[(&after, Type::INT8)]).await?;
            let Some(last) = page.last() else { return Ok(reasons) };
            after = saturating_i64(last.sequence);
            reasons.extend(page.into_iter().filter_map(|entry| entry.damage));
        }
    }
}

impl fmt::Debug for PostgresLedger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PostgresLedger").field("lease", &self.renewer.lease).finish_non_exhaustive()
    }
}
