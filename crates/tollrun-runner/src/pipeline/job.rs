//! Makes a *job* of what a command leaves running in its session. A job is a run of its own.
//!
//! Its record is written before it gets the processes. So the id in the command's completion always
//! names a run, and if that record cannot be written, the leftovers are killed as they are outside a
//! session.

use std::sync::{Arc, OnceLock};

use tollrun_artifact::ArtifactWriter;
use tollrun_changes::Recorder;
use tollrun_completion::{Outcome, Progress, Reason, RecordedCommand, RunId};
use tollrun_gate::DirectoryName;
use tollrun_ledger::{Claim, Lease};
use tollrun_policy::Policy;
use tollrun_request::Timeout;
use tollrun_spawn::{Child, Report};

use super::call::Call;
use super::facts::{Draft, Facts, Verbatim};
use super::settle::{Ending, Unsettled};
use super::{changes, command, lease};
use crate::config::with_changes;
use crate::execution::Streams;
use crate::plugins::{LEDGER, SPAWNER, STORE, containment};

/// How much of its command a notice shows of a job.
const SHOWN_CHARACTERS: usize = 60;

/// The run that may leave a job.
pub(super) struct Parent<'a> {
    pub(super) call: &'a Call,
    pub(super) draft: &'a Draft,
    pub(super) policy: &'a Arc<Policy>,
    pub(super) name: &'a DirectoryName,
    pub(super) recorder: Option<&'a Recorder>,
}

/// What a parent is left with, once a job has been made or has failed to be.
#[derive(Default)]
pub(super) struct Left {
    pub(super) facts: Facts,
    /// The parent's own changes, if the job has taken its recorder over.
    pub(super) until_then: Option<Recorder>,
}

/// A job that has its record and its output, and no processes yet.
struct Job {
    call: Call,
    unsettled: Unsettled,
    policy: Arc<Policy>,
    name: DirectoryName,
    lease: Box<dyn Lease>,
}

impl Parent<'_> {
    /// Finishes the child, whose first process has ended. If that leaves a job, the facts name it.
    pub(super) async fn finish(
        &self,
        mut child: Child,
        exited_by_itself: bool,
        left: &OnceLock<Left>,
    ) -> Result<Report, Reason> {
        let config = &self.call.config;
        if !exited_by_itself
            || self.call.sharing_member().is_none()
            || !config.bounded(SPAWNER, child.has_leftovers_to_hand_over()).await?
        {
            return config.bounded(SPAWNER, child.finish()).await;
        }
        // The future is large, and most runs do not need it.
        let (job, writer) = match Box::pin(self.record_a_job()).await {
            Ok(recorded) => recorded,
            Err(reason) => {
                let note =
                    format!("[session] what the command left running could not go on: {reason}");
                drop(left.set(Left { facts: Facts::notes([note]), until_then: None }));
                return config.bounded(SPAWNER, child.finish()).await;
            }
        };
        let until_then = match (self.recorder.cloned(), job.call.key.clone()) {
            (Some(recorder), key) => {
                with_changes(move || recorder.continue_as(key.as_str())).await.ok()
            }
            (None, _) => None,
        };
        let recorder = until_then.as_ref().and(self.recorder).cloned();
        let (report, leftovers) = match config.bounded(SPAWNER, child.hand_over()).await {
            Ok((report, leftovers)) => {
                (Ok(report), leftovers.ok_or("the spawner handed nothing over".into()))
            }
            Err(reason) => (Err(reason.clone()), Err(reason)),
        };
        let mut facts = Facts::default();
        if leftovers.is_ok() {
            let id = job.unsettled.draft.details().id.clone();
            let note = format!("[session] what the command left running goes on as the job {id}");
            facts = Facts { background: Some(Verbatim(id)), ..Facts::notes([note]) };
        }
        drop(left.set(Left { facts, until_then }));
        tokio::spawn(job.run(leftovers, writer, recorder));
        report
    }

    async fn record_a_job(&self) -> Result<(Job, ArtifactWriter), Reason> {
        let (call, config) = (self.call.for_a_job(), &self.call.config);
        // The record names the output from the start, so that it never reads as if nothing had run.
        let draft = self.draft.of_a_job(RunId::generate(), call.key.to_string());
        let mut claim = Claim::new(draft.running(), "job");
        claim.workspace = self.name.workspace().to_string_lossy().into_owned();
        (claim.named, claim.output) = (false, Some(call.key.to_string()));
        let claimed =
            config.call_plugin(LEDGER, async { config.ledger.claim(claim).await }).await?;
        let lease = claimed.ok_or_else(|| format!("{LEDGER} refused a new id"))?;

        let (running, (unsettled, _)) = (draft.running(), Unsettled::new(draft));
        let (policy, name) = (Arc::clone(self.policy), self.name.clone());
        let job = Job { call, unsettled, policy, name, lease };
        let (store, key, split) =
            (config.store.clone(), job.call.key.clone(), job.call.request.split());
        let open = async {
            let writer =
                config.call_plugin(STORE, ArtifactWriter::create(store, key, split)).await?;
            config.call_plugin(LEDGER, async { job.lease.record_intent(&running).await }).await?;
            Ok::<ArtifactWriter, Reason>(writer)
        };
        match open.await {
            Ok(writer) => Ok((job, writer)),
            Err(reason) => {
                job.settle(never_got_its_processes(reason.clone())).await;
                Err(reason)
            }
        }
    }
}

impl Job {
    async fn run(
        mut self,
        child: Result<Child, Reason>,
        writer: ArtifactWriter,
        recorder: Option<Recorder>,
    ) {
        let (call, draft, lease) = (&self.call, &mut self.unsettled.draft, &*self.lease);
        call.list_as(Some(&draft.details().id));
        let follow = async {
            let child = match child {
                Ok(child) => child,
                Err(reason) => {
                    draft.join(command::abandon_output(call, writer).await);
                    return never_got_its_processes(reason);
                }
            };
            let trace = child.trace().map(str::to_owned);
            let timeout = command::duration(self.policy.timeout_for(Some(Timeout::Never)));
            let execution = command::execution(call, draft.secrets(), &self.policy, timeout);
            let finish = |child: Child, _| call.config.bounded(SPAWNER, child.finish());
            let following = execution.follow(child, writer, Streams::default(), finish);
            let executed =
                lease::record_start_during(call, lease, draft.running(), trace, following);
            let (outcome, facts) = command::account_for(executed.await);
            draft.join(facts);
            outcome
        };
        let held =
            lease::hold_during(call, lease, containment::unwinding("the job", Box::pin(follow)));
        let lease::Held { ended, is_lease_lost } = call.overseeing(None, held).await;
        let outcome =
            ended.unwrap_or_else(|reason| Outcome::Error { reason, progress: Progress::Spawned });
        let (outcome, facts) = lease::unknown_if_lost(outcome, is_lease_lost);
        draft.join(facts);
        draft.join(changes::finish(recorder).await);

        // The notice comes first, so that whoever has seen the job settle finds it in the next completion.
        let notice = notice(draft, &outcome);
        if let Some(member) = &call.member {
            member.session.memory().add_notice(notice);
        }
        self.settle(outcome).await;
    }

    async fn settle(self, outcome: Outcome) {
        let ending = Ending::Recorded(outcome, self.lease);
        self.unsettled.settle(ending, &self.call, Some(&self.name)).await;
    }
}

fn never_got_its_processes(reason: Reason) -> Outcome {
    Outcome::Error { reason, progress: Progress::Spawned }
}

fn notice(draft: &Draft, outcome: &Outcome) -> String {
    let completion = draft.complete(outcome.clone());
    let command = match &draft.details().command {
        RecordedCommand::Shell(text) => text,
        RecordedCommand::Argv(words) => &words.join(" "),
        _ => "",
    };
    let shown: String = command.chars().take(SHOWN_CHARACTERS).collect();
    let (id, cut) = (completion.id(), if shown.len() < command.len() { "…" } else { "" });
    // These name what the job was denied, and what it has done to protected paths.
    let notes = completion.diagnostics().iter().filter(|it| it.starts_with("[sandbox]")).count();
    let more = if notes > 0 { "; its completion has notes from the sandbox" } else { "" };
    let changes = completion.details().changes.as_ref().filter(|it| !it.is_unknown());
    let changes = changes.map(|it| format!("; its changes: {it}")).unwrap_or_default();
    format!(
        "[session] the job {id} from `{shown}{cut}` has ended: {}{more}{changes}",
        completion.outcome()
    )
}
