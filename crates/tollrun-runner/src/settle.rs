//! The only place where a run gets its completion.

use tokio::sync::watch;
use tokio::time::Instant;
use tollrun_completion::{Completion, Details, Outcome, Progress, Reason, Status};
use tollrun_ledger::Lease;
use tollrun_request::Request;

use crate::admission::Ending;
use crate::builder::Setup;
use crate::contain::{self, LEDGER};
use crate::secrecy::Secrecy;
use crate::{lost, records};

const LOST: &str = "the async runtime shut down before the run settled";

/// The right, and the duty, to settle one run. Settling consumes it, so it cannot happen twice.
/// Dropping it settles the run as `unknown`.
pub(crate) struct Unsettled {
    pub(crate) details: Details,
    secrecy: Secrecy,
    began: Instant,
    completion: Option<watch::Sender<Completion>>,
}

/// The caller's end. The channel's value counts only once the channel is closed.
#[derive(Debug)]
pub(crate) struct Settlement(watch::Receiver<Completion>);

impl Unsettled {
    pub(crate) fn new(details: Details, secrecy: Secrecy) -> (Self, Settlement) {
        let (sender, receiver) = watch::channel(Completion::unknown(LOST, details.clone()));
        (
            Self { details, secrecy, began: Instant::now(), completion: Some(sender) },
            Settlement(receiver),
        )
    }

    /// The completion is in the ledger before the hook or the caller sees it.
    pub(crate) async fn settle(mut self, ending: Ending, setup: &Setup) {
        let completion = match ending {
            Ending::Replay(completion) => *completion,
            Ending::Own(mut outcome, lease) => {
                self.secrecy.scrub_outcome(&mut outcome);
                let ours = completion(outcome, self.final_details());
                match lease {
                    Some(lease) => record(setup, &*lease, ours, &self.secrecy).await,
                    None => ours,
                }
            }
        };
        let _closes_after_the_hook = self.publish(completion.clone());
        announce(setup, completion).await;
    }

    fn publish(&mut self, completion: Completion) -> Option<watch::Sender<Completion>> {
        self.completion.take().inspect(|sender| drop(sender.send_replace(completion)))
    }

    fn final_details(&self) -> Details {
        let mut details = self.details.clone();
        details.duration = self.began.elapsed();
        self.secrecy.scrub_notes(&mut details);
        details
    }
}

impl Drop for Unsettled {
    fn drop(&mut self) {
        if self.completion.is_some() {
            self.publish(Completion::unknown(LOST, self.final_details()));
        }
    }
}

impl Settlement {
    pub(crate) async fn completion(&mut self) -> Completion {
        while self.0.changed().await.is_ok() {}
        self.0.borrow().clone()
    }
}

pub(crate) fn completion(outcome: Outcome, details: Details) -> Completion {
    Completion::new(outcome, details.clone())
        .unwrap_or_else(|invalid| Completion::unknown(invalid.to_string(), details))
}

pub(crate) async fn announce(setup: &Setup, completion: Completion) {
    let (Some(hook), id) = (&setup.hook, completion.id().clone()) else { return };
    if let Err(reason) =
        contain::call("the completion hook", setup, async { hook(completion).await }).await
    {
        tracing::warn!(%id, "{reason}");
    }
}

/// Gives the completion that stands: this one, or the one that someone else recorded first.
async fn record(
    setup: &Setup,
    lease: &dyn Lease,
    ours: Completion,
    secrecy: &Secrecy,
) -> Completion {
    let settle = async |completion: &Completion| {
        contain::call(LEDGER, setup, async { lease.settle(completion).await }).await
    };
    let Err(reason) = settle(&ours).await else { return ours };
    let reason = Reason::from(secrecy.secrets.scrub(reason.as_str()));
    // The ledger may have had no room for a long tail. The outcome matters more.
    if let Some(shorter) = with_a_shorter_tail(&ours, &reason)
        && settle(&shorter).await.is_ok()
    {
        return shorter;
    }
    let mut details = ours.details().clone();
    let recorded = async {
        let entry = records::read(setup, &details.id, Some(details.attempt)).await.ok()??;
        Some(records::sound(lost::resolve(setup, entry).await.ok()?.0).ok()?.status)
    };
    if let Some(Status::Settled(recorded)) = Box::pin(recorded).await {
        return recorded;
    }
    let reason =
        format!("the completion is not recorded, so others will find the run lost: {reason}");
    if let Outcome::Exited { code } = *ours.outcome() {
        return completion(
            Outcome::Error { reason: reason.into(), progress: Progress::Exited(code) },
            details,
        );
    }
    details.diagnostics.push(reason);
    completion(ours.outcome().clone(), details)
}

/// `None` if the tail is no longer than the default.
fn with_a_shorter_tail(long: &Completion, why: &Reason) -> Option<Completion> {
    let (mut details, kept) = (long.details().clone(), Request::DEFAULT_TAIL);
    let (last_dropped, character) = details.tail.char_indices().nth_back(kept)?;
    details.tail.drain(..last_dropped + character.len_utf8());
    details.diagnostics.push(format!("the tail was cut to {kept} characters, because {why}"));
    Some(completion(long.outcome().clone(), details))
}
