//! The only place where a run gets its completion.

use tokio::sync::watch;
use tollrun_completion::{Completion, Outcome, Progress, Reason, Status};
use tollrun_gate::DirectoryName;
use tollrun_ledger::Lease;
use tollrun_request::Request;

use super::call::Call;
use super::facts::{Draft, Facts, Verbatim};
use crate::config::Config;
use crate::history::{lost, read};
use crate::plugins::{CallInfo, LEDGER, containment};

const RUNTIME_SHUT_DOWN: &str = "the async runtime shut down before the run settled";

/// How a call ends.
pub(super) enum Ending {
    /// With an outcome of its own, which goes into the ledger.
    Recorded(Outcome, Box<dyn Lease>),
    /// With an outcome of its own, but without a hold on any id under which to record that.
    Unrecorded(Outcome),
    /// With an earlier attempt's completion, or another process's.
    Replayed(Box<Completion>),
}

/// The right, and the duty, to settle one run. Settling consumes it, so that cannot happen twice.
/// Dropping it settles the run as `unknown`.
pub(super) struct Unsettled {
    pub(super) draft: Draft,
    /// This is `None` once the run has settled.
    sender: Option<watch::Sender<Completion>>,
}

/// The caller's end. The channel's value counts only once the channel is closed.
#[derive(Debug)]
pub(crate) struct Settlement(watch::Receiver<Completion>);

impl Unsettled {
    pub(super) fn new(draft: Draft) -> (Self, Settlement) {
        let (sender, receiver) = watch::channel(unknown(&draft));
        (Self { draft, sender: Some(sender) }, Settlement(receiver))
    }

    /// The completion goes first to the ledger, then to the hook, and then to the caller.
    pub(super) async fn settle(
        mut self,
        ending: Ending,
        call: &Call,
        name: Option<&DirectoryName>,
    ) {
        let config = &*call.config;
        let info = CallInfo {
            workspace: name.map_or(call.workspace().root(), DirectoryName::workspace).to_owned(),
            policy: call.policy_source().fixed().cloned(),
            context: call.overrides.context.clone(),
        };
        self.draft.join(Facts::notes(call.control.notes()));
        call.list_as(None);
        let completion = match ending {
            Ending::Recorded(outcome, lease) => {
                let completion = record(call, &*lease, &self.draft, outcome).await;
                // A panic in the lease's destructor must not lose the completion.
                let _ = containment::unwinding(LEDGER, async move { drop(lease) }).await;
                completion
            }
            Ending::Unrecorded(outcome) => self.draft.complete(outcome),
            Ending::Replayed(completion) => *completion,
        };
        let _closes_after_the_hook = self.publish(completion.clone());
        config.tell_hook(completion, info).await;
    }

    fn publish(&mut self, completion: Completion) -> Option<watch::Sender<Completion>> {
        self.sender.take().inspect(|sender| drop(sender.send_replace(completion)))
    }
}

impl Drop for Unsettled {
    fn drop(&mut self) {
        if self.sender.is_some() {
            self.publish(unknown(&self.draft));
        }
    }
}

impl Settlement {
    pub(crate) async fn completion(&mut self) -> Completion {
        while self.0.changed().await.is_ok() {}
        self.0.borrow().clone()
    }
}

fn unknown(draft: &Draft) -> Completion {
    draft.complete(Outcome::Unknown { reason: RUNTIME_SHUT_DOWN.into() })
}

/// Gives the completion that stands. That is this run's own, unless someone else recorded one first.
async fn record(call: &Call, lease: &dyn Lease, draft: &Draft, outcome: Outcome) -> Completion {
    let config = &*call.config;
    let try_to_record = async |draft: &Draft| {
        let completion = draft.complete(outcome.clone());
        let settle = async {
            if call.syncs() {
                lease.settle(&completion).await
            } else {
                lease.settle_without_sync(&completion).await
            }
        };
        config.call_plugin(LEDGER, settle).await.map(|()| completion)
    };
    let reason = match try_to_record(draft).await {
        Ok(completion) => return completion,
        Err(reason) => reason,
    };
    // The ledger may have had no room for a long tail. The outcome matters more.
    if let Some(shorter) = shorter_tail(draft, &reason)
        && let Ok(completion) = try_to_record(&draft.with(shorter)).await
    {
        return completion;
    }
    if let Some(completion) = Box::pin(already_recorded(config, draft)).await {
        return completion;
    }
    let reason =
        format!("the completion is not recorded, so others will find the run lost: {reason}");
    match outcome {
        // An exit code alone would pass for success.
        Outcome::Exited { code } => draft
            .complete(Outcome::Error { reason: reason.into(), progress: Progress::Exited(code) }),
        outcome => draft.with(Facts::notes([reason])).complete(outcome),
    }
}

/// A write that reported a failure may have taken effect, or another host may have settled the run.
async fn already_recorded(config: &Config, draft: &Draft) -> Option<Completion> {
    let details = draft.details();
    let entry = read::entry(config, &details.id, Some(details.attempt)).await.ok()??;
    match read::undamaged(lost::resolve(config, entry).await.ok()?.entry).ok()?.status {
        Status::Settled(completion) => Some(completion),
        Status::Running(_) => None,
    }
}

/// It gives `None` if the tail is no longer than the default.
fn shorter_tail(draft: &Draft, why: &Reason) -> Option<Facts> {
    let (tail, kept) = (&draft.details().tail, Request::DEFAULT_TAIL);
    let (last_dropped, character) = tail.char_indices().nth_back(kept)?;
    let tail = Some(Verbatim(tail[last_dropped + character.len_utf8()..].to_owned()));
    let note = format!("the tail was cut to {kept} characters, because {why}");
    Some(Facts { tail, ..Facts::notes([note]) })
}
