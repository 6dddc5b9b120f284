//! What a request's id allows: a new attempt, or an earlier one's answer.

use std::num::NonZeroU32;

use tokio::task::JoinHandle;
use tollrun_completion::{
    Completion, Details, Outcome, Progress, Reason, RunId, Running, Status, Stopped,
};
use tollrun_ledger::{Claim, Entry, Lease};

use crate::contain::{self, LEDGER};
use crate::live::LiveSender;
use crate::pipeline::Pipeline;
use crate::stored::StoredOutput;
use crate::{LookupError, identity, lost, records, settle};

/// Each lost race means that another attempt was made, so only a broken ledger gets this far.
const MAX_RACES: usize = 1000;

pub(crate) enum Admission {
    Owner(Box<dyn Lease>),
    Over(Ending),
}

pub(crate) enum Ending {
    /// Without a lease, it is not recorded.
    Own(Outcome, Option<Box<dyn Lease>>),
    Replay(Box<Completion>),
}

/// Passes an earlier attempt's output to the live reader. Dropping it stops that.
struct Echo(Option<JoinHandle<()>>);

impl Pipeline {
    pub(crate) async fn admit(
        &self,
        details: &mut Details,
        live: Option<&LiveSender>,
    ) -> Admission {
        Box::pin(self.try_admit(details, live)).await.unwrap_or_else(|reason| {
            let outcome = Outcome::Error { reason, progress: Progress::NotSpawned };
            Admission::Over(Ending::Own(outcome, None))
        })
    }

    async fn try_admit(
        &self,
        details: &mut Details,
        live: Option<&LiveSender>,
    ) -> Result<Admission, Reason> {
        let (workspace, directory) = self.setup.workspace.spell(self.request.cwd());
        let mut claim = Claim::new(
            Running::new(details),
            identity::fingerprint(&self.request, &self.secrecy.secrets, &workspace, &directory),
        );
        claim.workspace = workspace.to_string_lossy().into_owned();
        claim.named = self.request.id() == Some(&details.id);
        claim.output = Some(self.key.to_string());

        let mut conflict = None;
        for _ in 0..MAX_RACES {
            let last = if claim.named {
                records::read(&self.setup, &details.id, None).await?
            } else {
                None
            };
            details.attempt = match last {
                None => NonZeroU32::MIN,
                Some(last) if last.fingerprint != claim.fingerprint => {
                    let last = records::sound(lost::current(&self.setup, last).await?)?;
                    if records::last_that_ran(&self.setup, &last).await?.is_none() {
                        last.status.details().attempt.saturating_add(1)
                    } else {
                        conflict = Some(another_request(&details.id));
                        (details.id, claim.named) = (RunId::generate(), false);
                        NonZeroU32::MIN
                    }
                }
                Some(last) => {
                    details.attempt = last.status.details().attempt;
                    if let Some(ending) = self.answer_from(last, details, live).await? {
                        return Ok(Admission::Over(ending));
                    }
                    details.attempt.saturating_add(1)
                }
            };
            claim.running = Running::new(details);
            let bid = async { self.setup.ledger.claim(claim.clone()).await };
            if let Some(lease) = contain::call(LEDGER, &self.setup, bid).await? {
                return Ok(match conflict {
                    Some(outcome) => Admission::Over(Ending::Own(outcome, Some(lease))),
                    None => Admission::Owner(lease),
                });
            }
        }
        Err(format!("{LEDGER} refused {MAX_RACES} claims in a row; check that it works").into())
    }

    /// Waits for the id's last attempt to settle. `None` if the id may then run again.
    async fn answer_from(
        &self,
        last: Entry,
        details: &mut Details,
        live: Option<&LiveSender>,
    ) -> Result<Option<Ending>, Reason> {
        let mut echo = None;
        if let (Status::Running(running), false) = (&last.status, last.lost) {
            let mut theirs = running.details().clone();
            theirs.replayed = true;
            self.control.note_start(Running::new(&theirs));
            echo = Some(self.echo(&last, live));
        }
        let output = last.output.clone();
        let waited = match echo {
            Some(_) => self.control.unless_cancelled(records::settled(&self.setup, last)).await,
            None => Some(records::settled(&self.setup, last).await),
        };
        let Some((last, completion, found_lost)) = waited.transpose()? else {
            (details.replayed, details.artifact_ref) = (true, output);
            details
                .diagnostics
                .push("this call stopped waiting; the run itself goes on".to_owned());
            let stopped = Some(Stopped::new(None, None));
            return Ok(Some(Ending::Own(Outcome::Cancelled { stopped }, None)));
        };

        // Those who waited for a verdict share it, and nobody is asked twice.
        let is_shared = echo.is_some() && matches!(completion.outcome(), Outcome::Denied { .. });
        let answer = if is_shared {
            Some(last.clone())
        } else {
            records::last_that_ran(&self.setup, &last).await?
        };
        let may_repeat = |entry: &Entry| self.request.idempotent() && lost::is_unknown(entry);
        if found_lost && answer.as_ref().is_none_or(|it| *it != last || may_repeat(it)) {
            settle::announce(&self.setup, completion).await;
        }
        match answer {
            Some(entry) if may_repeat(&entry) => {
                details.checkout.clone_from(&entry.status.details().checkout);
                lost::kill_survivors(&self.setup, &entry).await.map(|_| None)
            }
            Some(entry) => {
                let echo =
                    echo.filter(|_| entry == last).unwrap_or_else(|| self.echo(&entry, live));
                echo.let_finish();
                Ok(replay(&entry).map(|completion| Ending::Replay(completion.into())))
            }
            None => Ok(None),
        }
    }

    fn echo(&self, entry: &Entry, live: Option<&LiveSender>) -> Echo {
        Echo(live.cloned().map(|live| {
            let mut output = StoredOutput::new(self.setup.clone(), entry.clone()).following();
            tokio::spawn(async move {
                let note_failure = |error: &LookupError| {
                    if let LookupError::Failed(reason) = error {
                        live.note_failure(reason.clone());
                    }
                };
                while let Ok(Some(chunk)) = output.next_chunk().await.inspect_err(note_failure)
                    && live.send(chunk, std::future::pending()).await
                {}
            })
        }))
    }
}

impl Echo {
    fn let_finish(mut self) {
        self.0 = None;
    }
}

impl Drop for Echo {
    fn drop(&mut self) {
        self.0.as_ref().inspect(|task| task.abort());
    }
}

fn replay(entry: &Entry) -> Option<Completion> {
    let Status::Settled(completion) = &entry.status else { return None };
    let mut details = completion.details().clone();
    details.replayed = true;
    if entry.output.is_none() && details.output_bytes > 0 {
        details.diagnostics.push("its output has been removed; only the tail is left".to_owned());
    }
    Some(
        Completion::new(completion.outcome().clone(), details)
            .unwrap_or_else(|_| completion.clone()),
    )
}

fn another_request(id: &RunId) -> Outcome {
    let reason = format!(
        "the id {:?} belongs to another request: its command, workspace, directory, variables, \
         secrets or revision differ; use a new id",
        id.as_str()
    );
    Outcome::Denied { reason: reason.into() }
}
