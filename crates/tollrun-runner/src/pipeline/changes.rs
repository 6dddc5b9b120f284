//! The phases that record what a command changes, and the one that undoes that in place of a command.

use std::sync::Arc;

use tollrun_changes::{ChangesError, Limits, Recorded, Recorder};
use tollrun_completion::{Changes, Outcome, Progress};
use tollrun_ledger::Lease;
use tollrun_policy::Policy;
use tollrun_scrub::Secrets;

use super::call::{Call, PhaseResult, Undo, denied, failed};
use super::facts::{Draft, Facts};
use super::{command, lease};
use crate::config::with_changes;

pub(super) fn recorder(call: &Call, policy: &Policy, secrets: &Secrets) -> Option<Recorder> {
    let limits = Limits::new(policy.changes_keep()).with_skipped(policy.changes_skip());
    let store = call.config.changes.as_ref()?;
    Some(store.recorder(call.key.as_str(), limits).with_secrets(secrets))
}

/// Call this when no process is left that the recorder watches.
pub(super) async fn finish(recorder: Option<Recorder>) -> Facts {
    let untracked = Facts { changes: Some(Changes::unknown()), ..Facts::default() };
    let Some(recorder) = recorder else { return untracked };
    let finished = match recorder.finish_if_idle() {
        Some(known) => Ok(known),
        None => with_changes(move || recorder.finish()).await,
    };
    match finished {
        Ok(Recorded { changes, notes, .. }) => Facts { changes, ..Facts::notes(notes) },
        Err(reason) => Facts { diagnostics: vec![reason.to_string()], ..untracked },
    }
}

/// Puts files back. It asks no gate and starts no process, but has a record and changes as any run has.
pub(super) async fn undo(
    call: &Call,
    undo: &Arc<Undo>,
    policy: &Policy,
    lease: &dyn Lease,
    draft: &mut Draft,
) -> PhaseResult<Outcome> {
    let store =
        call.config.changes.as_ref().ok_or_else(|| denied("this runner keeps no changes"))?;
    // Nothing is skipped, since all that it touches was worth keeping.
    let recorder = store.recorder(call.key.as_str(), Limits::new(policy.changes_keep()));
    let (writer, facts) = command::create_output(call).await?;
    draft.join(facts);
    draft.join(command::abandon_output(call, writer).await);
    lease::record_intent(call, lease, draft.running()).await?;

    let (undo, its_recorder) = (Arc::clone(undo), recorder.clone());
    let work = with_changes(move || {
        undo.changes.plan_undo(&undo.options).map(|plan| plan.apply(&its_recorder))
    });
    let done = lease::record_start_during(call, lease, draft.running(), None, work).await;
    let outcome = match done {
        Ok(Err(ChangesError::Refused(reason)) | Ok(Err(ChangesError::Refused(reason)))) => {
            return Err(denied(reason));
        }
        Ok(Err(error)) => return Err(failed(format!("nothing was undone: {error}"))),
        Ok(Ok(Ok(notes))) => {
            draft.join(Facts::notes(notes));
            Outcome::Exited { code: 0 }
        }
        Ok(Ok(Err(error))) => stopped_half_way(&error),
        Err(reason) => stopped_half_way(&reason),
    };
    // A recorder that has not begun had nothing to do.
    if recorder.finish_if_idle().is_none() {
        draft.join(finish(Some(recorder)).await);
    }
    Ok(outcome)
}

fn stopped_half_way(why: &dyn std::fmt::Display) -> Outcome {
    let reason =
        format!("the undo stopped half-way, because {why}; mend that, and undo the same run again");
    Outcome::Error { reason: reason.into(), progress: Progress::Spawned }
}
