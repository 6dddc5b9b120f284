//! The phase that decides what a request's id allows: a new attempt, or an earlier one's answer.

use std::num::NonZeroU32;
use std::time::Duration;

use tollrun_completion::{Outcome, Reason, RunId, Running, Status, Stopped};
use tollrun_gate::DirectoryName;
use tollrun_ledger::{Claim, Entry, Lease};

use super::call::{Call, denied, failed};
use super::facts::{Draft, Facts, Verbatim};
use super::fingerprint;
use super::replay::{self, OutputReplay};
use super::settle::Ending;
use crate::execution::live::LiveSender;
use crate::history::wait::{self, Settled};
use crate::history::{lost, read};
use crate::plugins::LEDGER;

/// Each lost race means that another attempt was made, so only a broken ledger gets this far.
const MAX_RACES: usize = 1000;
/// A cancelled call waits no longer than this for the latest record of the run that it leaves.
const LAST_LOOK: Duration = Duration::from_secs(1);

pub(super) enum Admission {
    /// This call owns a new attempt, for as long as it holds the lease.
    Granted(Box<dyn Lease>),
    /// This call starts nothing. It is replayed, denied or cancelled, or it has failed.
    Ended(Ending),
}

/// Claims a new attempt in the ledger, or answers from an earlier one. The facts hold the attempt's
/// number, and a new id if the requested one belongs to another request.
pub(super) async fn admit(
    call: &Call,
    draft: &Draft,
    directory: &DirectoryName,
    live: Option<&LiveSender>,
) -> (Admission, Facts) {
    let mut admitting = Admitting { call, live, facts: Facts::default() };
    // The future is large, and would otherwise be kept for as long as the command runs.
    let admission = Box::pin(admitting.claim(draft, directory)).await;
    let refusal = |reason: Reason| Admission::Ended(Ending::Unrecorded(failed(reason)));
    (admission.unwrap_or_else(refusal), admitting.facts)
}

struct Admitting<'a> {
    call: &'a Call,
    live: Option<&'a LiveSender>,
    facts: Facts,
}

impl Admitting<'_> {
    async fn claim(
        &mut self,
        draft: &Draft,
        directory: &DirectoryName,
    ) -> Result<Admission, Reason> {
        let (Call { config, request, secrets, key, .. }, id) = (self.call, &draft.details().id);
        let fingerprint =
            fingerprint::of(request, secrets, directory, draft.details().session.as_ref());
        let mut claim = Claim::new(draft.running(), fingerprint);
        claim.workspace = directory.workspace().to_string_lossy().into_owned();
        claim.named = request.id() == Some(id);
        claim.output = Some(key.to_string());
        claim.sync_intent = self.call.syncs();

        let mut conflict = None;
        for _ in 0..MAX_RACES {
            let last = if claim.named { read::entry(config, id, None).await? } else { None };
            self.facts.attempt = Some(match last {
                None => NonZeroU32::MIN,
                Some(last) if last.fingerprint != claim.fingerprint => {
                    let last = read::undamaged(lost::current(config, last).await?)?;
                    if read::last_that_ran(config, &last).await?.is_none() {
                        last.status.details().attempt.saturating_add(1)
                    } else {
                        // The refusal is recorded under a new id, so the other request keeps its own.
                        conflict = Some(belongs_to_another_request(id));
                        (self.facts.id, claim.named) = (Some(Verbatim(RunId::generate())), false);
                        NonZeroU32::MIN
                    }
                }
                Some(last) => {
                    let attempt = last.status.details().attempt;
                    self.facts.attempt = Some(attempt);
                    if let Some(ending) = Box::pin(self.answer_from(last)).await? {
                        return Ok(Admission::Ended(ending));
                    }
                    attempt.saturating_add(1)
                }
            });
            claim.running = draft.with(self.facts.clone()).running();
            let attempt_claim = async { config.ledger.claim(claim.clone()).await };
            if let Some(lease) = config.call_plugin(LEDGER, attempt_claim).await? {
                return Ok(match conflict {
                    Some(outcome) => Admission::Ended(Ending::Recorded(outcome, lease)),
                    None => Admission::Granted(lease),
                });
            }
        }
        Err(format!("{LEDGER} refused {MAX_RACES} claims in a row; check that it works").into())
    }

    /// Waits for the id's last attempt to settle. It gives `None` if the id may then run again.
    async fn answer_from(&mut self, last: Entry) -> Result<Option<Ending>, Reason> {
        let Call { config, control, request, .. } = self.call;
        // If that attempt still runs, this call follows it as if it were its own.
        let mut following = None;
        if let (Status::Running(running), false) = (&last.status, last.lost) {
            let mut theirs = running.details().clone();
            theirs.replayed = true;
            control.note_start(Running::new(&theirs));
            following = Some(OutputReplay::start(config, &last, self.live));
        }
        let before = last.clone();
        let waited = match following {
            Some(_) => control.unless_cancelled(wait::until_settled(config, last)).await,
            None => Some(wait::until_settled(config, last).await),
        };
        let Some(Settled { entry: last, completion, was_settled_here }) = waited.transpose()?
        else {
            return Ok(Some(self.stop_waiting(before).await));
        };

        // Those who waited for a verdict share it, so that nobody is asked twice.
        let shares_denial =
            following.is_some() && matches!(completion.outcome(), Outcome::Denied { .. });
        let answer = if shares_denial {
            Some(last.clone())
        } else {
            read::last_that_ran(config, &last).await?
        };
        let may_repeat = |entry: &Entry| request.idempotent() && lost::is_unknown(entry);
        // If the lost attempt is this call's answer, the hook hears of it when this call settles.
        if was_settled_here && answer.as_ref().is_none_or(|it| *it != last || may_repeat(it)) {
            lost::tell_hook(config, &last).await;
        }
        match answer {
            Some(entry) if may_repeat(&entry) => {
                self.facts.checkout = entry.status.details().checkout.clone().map(Verbatim);
                lost::kill_survivors(config, &entry).await.map(|_| None)
            }
            Some(entry) => {
                let following = following.filter(|_| entry == last);
                following
                    .unwrap_or_else(|| OutputReplay::start(config, &entry, self.live))
                    .detach();
                Ok(replay::completion_of(&entry).map(|it| Ending::Replayed(it.into())))
            }
            None => Ok(None),
        }
    }

    /// Ends a call that was cancelled while it waited for an attempt, which was as `before` when the wait began.
    async fn stop_waiting(&mut self, before: Entry) -> Ending {
        let details = before.status.details();
        let look = read::entry(&self.call.config, &details.id, Some(details.attempt));
        let latest = tokio::time::timeout(LAST_LOOK, look).await.ok().and_then(|it| it.ok()?);
        let entry = latest.filter(|it| it.damage.is_none()).unwrap_or(before);
        let details = entry.status.details();
        self.facts.sandbox = Some(details.sandbox);
        self.facts.unenforced = details.unenforced.iter().cloned().map(Verbatim).collect();
        (self.facts.replayed, self.facts.artifact_ref) = (Some(true), entry.output.map(Verbatim));
        self.facts.diagnostics.push("this call stopped waiting; the run itself goes on".to_owned());
        Ending::Unrecorded(Outcome::Cancelled { stopped: Some(Stopped::new(None, None)) })
    }
}

fn belongs_to_another_request(id: &RunId) -> Outcome {
    denied(format!(
        "the id {:?} belongs to another request: its command, workspace, directory, variables, \
         secrets, revision or session differ; see what that one did, and use a new id only for other work",
        id.as_str()
    ))
}
