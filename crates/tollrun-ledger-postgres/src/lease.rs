//! The lease of one attempt: its writes, and its watch for a stop or a lapse.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_postgres::types::Type;
use tollrun_completion::{Completion, Running};
use tollrun_ledger::{Interruption, Lease, LedgerError};

use crate::database::{Database, Values, saturating_i64};
use crate::error::PostgresError;
use crate::renewer::LeaseState;

const RETRY_PAUSE: Duration = Duration::from_millis(200);
const IS_HELD: &str = "expires_at > clock_timestamp()";

pub(crate) struct PostgresLease {
    pub(crate) database: Arc<Database>,
    pub(crate) sequence: i64,
    pub(crate) length: Duration,
    pub(crate) state: watch::Receiver<LeaseState>,
    /// Whether the stop has been reported. It is reported once, so that a later call can wait for a
    /// lapse.
    pub(crate) has_heard_stop: AtomicBool,
}

impl PostgresLease {
    /// Repeats `write` through an outage, for as long as the lease may still hold. `write` says
    /// whether it found the lease held.
    async fn retry<Try: Future<Output = Result<bool, PostgresError>>>(
        &self,
        write: impl Fn() -> Try,
    ) -> Result<(), LedgerError> {
        loop {
            let expiry = self.state.borrow().renewed_at + self.length;
            match write().await {
                Err(PostgresError::Outage { .. }) if Instant::now() < expiry => {
                    sleep(RETRY_PAUSE).await;
                }
                written => return written?.then_some(()).ok_or(LedgerError::LeaseLost),
            }
        }
    }

    async fn record(&self, running: &Running, trace: Option<&str>) -> Result<(), LedgerError> {
        let sql = format!(
            "UPDATE tollrun_attempts SET record = $2, trace = $3 WHERE sequence = $1 AND {IS_HELD} RETURNING 1"
        );
        let record = serde_json::to_string(running).map_err(LedgerError::backend)?;
        let values: &Values<'_> =
            &[(&self.sequence, Type::INT8), (&record, Type::TEXT), (&trace, Type::TEXT)];
        self.retry(|| async { Ok(!self.database.query(&sql, values).await?.is_empty()) }).await
    }
}

#[async_trait]
impl Lease for PostgresLease {
    async fn record_intent(&self, running: &Running) -> Result<(), LedgerError> {
        self.record(running, None).await
    }

    async fn record_start(
        &self,
        running: &Running,
        trace: Option<&str>,
    ) -> Result<(), LedgerError> {
        self.record(running, trace).await
    }

    async fn settle(&self, completion: &Completion) -> Result<(), LedgerError> {
        // An earlier try may have settled the attempt, though its response was lost. The row then
        // holds this very record (`$3`), and the retry must count as a success.
        let condition = format!("sequence = {} AND ({IS_HELD} OR record = $3)", self.sequence);
        self.retry(|| settle_if(&self.database, completion, &condition)).await
    }

    async fn interruption(&self) -> Interruption {
        let mut changes = self.state.clone();
        loop {
            let LeaseState { renewed_at, must_stop, has_lapsed } = *changes.borrow_and_update();
            // Give up after two thirds of the lease. The rest leaves time for the kill to take effect,
            // and allows for clocks that drift.
            let give_up = renewed_at + self.length * 2 / 3;
            if has_lapsed || Instant::now() >= give_up {
                return Interruption::Lost;
            } else if must_stop && !self.has_heard_stop.swap(true, Ordering::Relaxed) {
                return Interruption::Stop;
            }
            tokio::select! {
                Ok(()) = changes.changed() => {}
                () = sleep_until(give_up) => {}
            }
        }
    }
}

/// Settles the completion's attempt if its row meets the SQL `condition`, and says whether it did.
pub(crate) async fn settle_if(
    database: &Database,
    completion: &Completion,
    condition: &str,
) -> Result<bool, PostgresError> {
    let sql = format!(
        "UPDATE tollrun_attempts SET expires_at = NULL, record = $3, settled_ms = $4,
            output_bytes = CASE WHEN output IS NULL THEN 0 ELSE $5 END
        WHERE id = $1 AND attempt = $2 AND {condition} RETURNING 1"
    );
    let details = completion.details();
    let record =
        serde_json::to_string(completion).map_err(|it| PostgresError::Refusal(it.to_string()))?;
    let settled = details.started_at.checked_add(details.duration).map_or(i64::MAX, milliseconds);
    let values: &Values<'_> = &[
        (&details.id.as_str(), Type::TEXT),
        (&i64::from(details.attempt.get()), Type::INT8),
        (&record, Type::TEXT),
        (&settled, Type::INT8),
        (&saturating_i64(details.output_bytes), Type::INT8),
    ];
    Ok(!database.query(&sql, values).await?.is_empty())
}

pub(crate) fn milliseconds(time: SystemTime) -> i64 {
    saturating_i64(time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis())
}
