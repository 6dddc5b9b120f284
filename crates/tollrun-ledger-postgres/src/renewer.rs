//! Renews all of a host's leases, and polls for requests to stop, with one statement for all.
//!
//! It has a connection of its own, so that no queue of other work can cost a lease.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tokio_postgres::types::Type;

use crate::database::Database;
use crate::error::PostgresError;
use crate::settings::Settings;

const POLL_INTERVAL: Duration = Duration::from_secs(1);
const RENEWALS_PER_LEASE: u32 = 6;
/// Extends the unexpired leases in `$2` by `$3` seconds. For each lease in `$1`, it returns whether
/// a stop was requested and whether it was renewed.
const RENEW_AND_POLL: &str = "
    WITH renewed AS (
        UPDATE tollrun_attempts SET expires_at = clock_timestamp() + $3 * interval '1 second'
        WHERE sequence = ANY($2) AND expires_at > clock_timestamp() RETURNING sequence)
    SELECT sequence, must_stop, sequence IN (SELECT * FROM renewed)
    FROM tollrun_attempts WHERE sequence = ANY($1)";

pub(crate) struct Renewer {
    database: Database,
    pub(crate) lease: Duration,
    /// The channel to each lease's owner, by sequence number. `None` while no task is renewing.
    held: Mutex<Option<HashMap<i64, watch::Sender<LeaseState>>>>,
}

/// What the renewer knows of one lease.
#[derive(Clone, Copy)]
pub(crate) struct LeaseState {
    /// When the last successful renewal was sent. The database started the lease's time later than
    /// this, so a deadline that is counted from here is on the safe side.
    pub(crate) renewed_at: Instant,
    pub(crate) must_stop: bool,
    /// Whether the database has refused a renewal.
    pub(crate) has_lapsed: bool,
}

/// The leases that one statement covers, by their sequence numbers.
struct Round {
    /// Every lease that is held. Each is polled for a request to stop.
    all: Vec<i64>,
    /// Those that are also due for renewal.
    due: Vec<i64>,
}

impl Renewer {
    pub(crate) fn new(settings: &Settings) -> Self {
        Self { database: Database::new(settings, 1), lease: settings.lease, held: Mutex::default() }
    }

    /// Renews the lease for as long as the receiver lives.
    pub(crate) fn register(
        self: &Arc<Self>,
        sequence: i64,
        claimed: Instant,
    ) -> watch::Receiver<LeaseState> {
        let (sender, state) =
            watch::channel(LeaseState { renewed_at: claimed, must_stop: false, has_lapsed: false });
        let start_task = || {
            tokio::spawn(Arc::clone(self).renew_while_any_is_held());
            HashMap::new()
        };
        self.held().get_or_insert_with(start_task).insert(sequence, sender);
        state
    }

    async fn renew_while_any_is_held(self: Arc<Self>) {
        loop {
            sleep(POLL_INTERVAL.min(self.lease / 10)).await;
            let Some(round) = self.next_round() else { return };
            // A failure needs no handling here. If renewals keep failing, each owner notices that its
            // last one is too old, and kills its command.
            drop(timeout(self.lease / 3, self.renew_and_poll(round)).await);
        }
    }

    /// Forgets the leases that were dropped. Returns `None` if none is left, and the task must then
    /// end.
    fn next_round(&self) -> Option<Round> {
        let mut held = self.held();
        held.as_mut()?.retain(|_, owner| !owner.is_closed());
        held.take_if(|held| held.is_empty());
        let held = held.as_ref()?;
        let is_due =
            |it: &i64| held[it].borrow().renewed_at.elapsed() >= self.lease / RENEWALS_PER_LEASE;
        Some(Round {
            all: held.keys().copied().collect(),
            due: held.keys().copied().filter(is_due).collect(),
        })
    }

    async fn renew_and_poll(&self, Round { all, due }: Round) -> Result<(), PostgresError> {
        let (sent, seconds) = (Instant::now(), self.lease.as_secs_f64());
        let parameters = [
            (&all as _, Type::INT8_ARRAY),
            (&due as _, Type::INT8_ARRAY),
            (&seconds as _, Type::FLOAT8),
        ];
        for row in self.database.query(RENEW_AND_POLL, &parameters).await? {
            let (sequence, must_stop, is_renewed) =
                (row.try_get(0)?, row.try_get(1)?, row.try_get(2)?);
            if let Some(owner) = self.held().as_ref().and_then(|held| held.get(&sequence)) {
                owner.send_modify(|state| {
                    state.must_stop = must_stop;
                    if is_renewed {
                        state.renewed_at = sent;
                    } else {
                        state.has_lapsed |= due.contains(&sequence);
                    }
                });
            }
        }
        Ok(())
    }

    fn held(&self) -> MutexGuard<'_, Option<HashMap<i64, watch::Sender<LeaseState>>>> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
