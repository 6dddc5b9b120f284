//! What a run does with its lease, which is its hold on its id in the ledger.

use std::future::pending;

use tollrun_completion::{Outcome, Running};
use tollrun_ledger::{Interruption, Lease};

use super::call::{Call, PhaseResult, failed};
use super::facts::Facts;
use crate::execution::cause::Cause;
use crate::plugins::{LEDGER, containment};

/// Records that the command is about to start. A lost attempt without that record is known to
/// have run nothing.
pub(super) async fn record_intent(
    call: &Call,
    lease: &dyn Lease,
    running: Running,
) -> PhaseResult<()> {
    let record = async { lease.record_intent(&running).await };
    call.cancellable(call.config.call_plugin(LEDGER, record)).await?.map_err(failed)
}

/// Tells the caller and the ledger that the command has started. The ledger is told while `following`
/// goes on, so that no ledger can delay a timeout.
pub(super) async fn record_start_during<T>(
    call: &Call,
    lease: &dyn Lease,
    running: Running,
    trace: Option<String>,
    following: impl Future<Output = T>,
) -> T {
    call.control.note_start(running.clone());
    let record_start = async {
        let record = async { lease.record_start(&running, trace.as_deref()).await };
        if let Err(reason) = call.config.call_plugin(LEDGER, record).await {
            tracing::warn!(id = %running.details().id, "{reason}");
        }
        pending().await
    };
    tokio::select! {
        biased;
        followed = following => followed,
        never = record_start => never,
    }
}

pub(super) struct Held<T> {
    pub(super) ended: T,
    pub(super) is_lease_lost: bool,
}

/// Runs `phases`, and stops or signals the run if another process asks for that through the ledger. If the lease
/// is lost, it kills the command.
pub(super) async fn hold_during<T>(
    call: &Call,
    lease: &dyn Lease,
    phases: impl Future<Output = T>,
) -> Held<T> {
    let mut is_lost = false;
    let obey = async {
        let obey_one = async || {
            match lease.interruption().await {
                Interruption::Stop => call.control.cancel(),
                Interruption::Signal => {
                    lease.take_signals().iter().for_each(|it| call.control.signal(it));
                }
                _ => return false,
            }
            true
        };
        while containment::unwinding(LEDGER, obey_one()).await == Ok(true) {
            tokio::task::yield_now().await;
        }
        is_lost = true;
        call.control.kill(Cause::Cancelled);
        pending().await
    };
    let ended = tokio::select! {
        biased;
        never = obey => never,
        ended = phases => ended,
    };
    Held { ended, is_lease_lost: is_lost }
}

/// Once a lease is lost, another host may already have settled the run as `unknown`. So this host says
/// the same, unless it knows that nothing ran.
pub(super) fn unknown_if_lost(outcome: Outcome, is_lost: bool) -> (Outcome, Facts) {
    if !is_lost || !outcome.spawned() {
        return (outcome, Facts::default());
    }
    let lost = Outcome::Unknown { reason: "its lease was lost, so it was killed".into() };
    (lost, Facts::notes(outcome.reason()))
}
