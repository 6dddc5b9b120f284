//! One run, from its request to its outcome.

use std::future::pending;
use std::sync::Arc;

use tollrun_artifact::ArtifactWriter;
use tollrun_checkout::Tree;
use tollrun_completion::{Details, Outcome, Progress, Reason, Running, Stopped};
use tollrun_gate::{Approver, Directory, GateExt, Proposal, Verdict};
use tollrun_ledger::{Interruption, Lease};
use tollrun_policy::Policy;
use tollrun_request::{Request, Timeout};
use tollrun_spawn::{Child, Launch, SpawnError};
use tollrun_spool::SpoolKey;

use crate::admission::{Admission, Ending};
use crate::builder::{PolicySource, Setup};
use crate::cause::Cause;
use crate::contain::LEDGER;
use crate::control::{Control, Stage};
use crate::follow::Streams;
use crate::secrecy::Secrecy;
use crate::{contain, spooling};

pub(crate) const SPAWNER: &str = "the spawner";

/// A step's result, or the outcome of a run that ends there without a child.
pub(crate) type Step<T> = Result<T, Outcome>;

pub(crate) struct Pipeline {
    pub(crate) setup: Arc<Setup>,
    pub(crate) control: Arc<Control>,
    pub(crate) request: Arc<Request>,
    pub(crate) secrecy: Secrecy,
    pub(crate) approver: Option<Box<dyn Approver>>,
    /// Where the output goes, if the command starts.
    pub(crate) key: SpoolKey,
}

impl Pipeline {
    pub(crate) async fn run(&self, streams: Streams, details: &mut Details) -> Ending {
        let lease = match self.admit(details, streams.live.as_ref()).await {
            Admission::Owner(lease) => lease,
            Admission::Over(ending) => return ending,
        };
        let mut lease_is_lost = false;
        let obey = async {
            while let Ok(Interruption::Stop) =
                contain::unwinding(LEDGER, async { lease.interruption().await }).await
            {
                self.control.cancel();
                tokio::task::yield_now().await;
            }
            lease_is_lost = true;
            self.control.kill(Cause::Cancelled);
            pending().await
        };
        let outcome = tokio::select! {
            biased;
            never = obey => never,
            outcome = self.contained_steps(&*lease, streams, details) => outcome,
        };
        if !lease_is_lost || !outcome.spawned() {
            return Ending::Own(outcome, Some(lease));
        }
        details.diagnostics.extend(outcome.reason().map(Reason::to_string));
        let lost = Outcome::Unknown { reason: "its lease was lost, so it was killed".into() };
        Ending::Own(lost, Some(lease))
    }

    /// Each call of a plug-in is contained by itself. This is for their destructors.
    async fn contained_steps(
        &self,
        lease: &dyn Lease,
        streams: Streams,
        details: &mut Details,
    ) -> Outcome {
        match contain::unwinding("the run", self.steps(lease, streams, details)).await {
            Ok(Ok(outcome) | Err(outcome)) => outcome,
            Err(reason) if details.artifact_ref.is_none() => failed(reason),
            Err(reason) => {
                self.control.advance(Stage::Gone);
                Outcome::Error { reason, progress: Progress::Spawned }
            }
        }
    }

    async fn steps(
        &self,
        lease: &dyn Lease,
        streams: Streams,
        details: &mut Details,
    ) -> Step<Outcome> {
        self.check_request()?;
        let policy = self.policy().await?;
        let Some(stage) = self.stage()? else {
            return self.steps_in(None, policy, lease, streams, details).await;
        };
        let outcome = Box::pin(async {
            let tree = self.check_out(&stage, &policy, details).await?;
            self.steps_in(Some(&tree), policy, lease, streams, details).await
        })
        .await;
        details.diagnostics.extend(stage.remove().await.err().map(|error| error.to_string()));
        outcome
    }

    async fn steps_in(
        &self,
        tree: Option<&Tree>,
        policy: Arc<Policy>,
        lease: &dyn Lease,
        streams: Streams,
        details: &mut Details,
    ) -> Step<Outcome> {
        let directory = self.directory(tree, details)?;
        self.pass_gate(&policy, &directory).await?;
        let mut writer = self.create_artifact(details).await?;
        let piped_stdin = streams.stdin.is_some();
        let spawned = async {
            self.record_intent(lease, details).await?;
            self.spawn(self.launch(&policy, &directory, tree).with_piped_stdin(piped_stdin)).await
        };
        match spawned.await {
            Ok(child) => {
                let record_start = self.record_start(lease, &child, details);
                Ok(tokio::select! {
                    biased;
                    outcome = self.follow(child, writer, streams, &policy, details) => outcome,
                    never = record_start => never,
                })
            }
            Err(outcome) => {
                let finished = spooling::finish(&mut writer, &self.setup).await;
                details.diagnostics.extend(finished.err().as_ref().map(Reason::to_string));
                Err(outcome)
            }
        }
    }

    fn check_request(&self) -> Step<()> {
        let (asked, most) = (self.request.tail(), Request::MAX_TAIL);
        if asked > most {
            let remedy = "read longer output from the artifact";
            return Err(denied(format!("a tail of {asked} characters is over {most}; {remedy}")));
        }
        self.secrecy.refusal.clone().map(denied).map_or(Ok(()), Err)
    }

    async fn policy(&self) -> Step<Arc<Policy>> {
        match &self.setup.policy {
            PolicySource::Fixed(policy) => Ok(Arc::clone(policy)),
            PolicySource::PerCall(policy_for) => {
                let ask = async { policy_for(Arc::clone(&self.request)).await };
                let answer = contain::call("the policy function", &self.setup, ask);
                self.cancellable(answer).await?.map(Arc::new).map_err(failed)
            }
        }
    }

    fn directory(&self, tree: Option<&Tree>, details: &mut Details) -> Step<Directory> {
        let (workspace, cwd) = (&self.setup.workspace, self.request.cwd());
        let resolved = match tree {
            Some(tree) => workspace.resolve_in_copy(&tree.workspace, cwd),
            None => workspace.resolve(cwd),
        };
        let directory = resolved.map_err(|refusal| denied(refusal.to_string()))?;
        details.cwd = self.secrecy.secrets.scrub(&directory.relative().to_string_lossy());
        Ok(directory)
    }

    async fn pass_gate(&self, policy: &Arc<Policy>, directory: &Directory) -> Step<()> {
        let proposal = Proposal::new(self.request.clone(), policy.clone(), directory.clone());
        let remembered = self.setup.approval.remembered_for(self.approver.as_deref());
        let proposal = proposal.with_remembered(remembered);
        let verdict = contain::bounded("the gate", &self.setup, self.setup.gate.decide(&proposal));
        match self.cancellable(verdict).await? {
            Ok(Verdict::Allow) => Ok(()),
            Ok(Verdict::Ask(question)) => self
                .cancellable(self.setup.approval.ask(
                    self.approver.as_deref(),
                    &proposal,
                    &question,
                ))
                .await?
                .map_err(denied),
            Ok(Verdict::Deny(reason)) | Err(reason) => Err(denied(reason)),
            Ok(_) => Err(denied("this runner does not know the gate's verdict; upgrade it")),
        }
    }

    async fn create_artifact(&self, details: &mut Details) -> Step<ArtifactWriter> {
        let create = ArtifactWriter::create(
            self.setup.store.clone(),
            self.key.clone(),
            self.request.split(),
        );
        let created = self.cancellable(contain::call(spooling::STORE, &self.setup, create)).await?;
        let writer = created.map_err(failed)?;
        details.artifact_ref = Some(writer.key().to_string());
        Ok(writer)
    }

    async fn record_intent(&self, lease: &dyn Lease, details: &Details) -> Step<()> {
        let record = async { lease.record_intent(&Running::new(details)).await };
        self.cancellable(contain::call(LEDGER, &self.setup, record)).await?.map_err(failed)
    }

    /// The future runs beside the command, so that no ledger can delay a timeout.
    fn record_start<'a, Never>(
        &'a self,
        lease: &'a dyn Lease,
        child: &Child,
        details: &mut Details,
    ) -> impl Future<Output = Never> + use<'a, Never> {
        (details.sandbox, details.unenforced) = (child.sandbox(), child.unenforced().to_vec());
        let (running, trace) = (Running::new(details), child.trace().map(str::to_owned));
        self.control.note_start(running.clone());
        async move {
            let record = async { lease.record_start(&running, trace.as_deref()).await };
            if let Err(reason) = contain::call(LEDGER, &self.setup, record).await {
                tracing::warn!(id = %running.details().id, "{reason}");
            }
            pending().await
        }
    }

    fn launch(&self, policy: &Arc<Policy>, directory: &Directory, tree: Option<&Tree>) -> Launch {
        let has_common_policy = matches!(self.setup.policy, PolicySource::Fixed(_));
        let timeout = match policy.timeout_for(self.request.timeout()) {
            Timeout::After(duration) => Some(duration),
            Timeout::Never => None,
        };
        let launch = Launch::new(self.request.clone(), policy.clone(), directory.workspace())
            .with_directory(directory.path())
            .with_commons(self.setup.commons.clone().filter(|_| has_common_policy))
            .with_shell(self.setup.shell.clone())
            .with_timeout(timeout)
            .with_cancel_flag(self.control.cancel_flag())
            .with_tag(self.key.as_str());
        match tree {
            Some(tree) => launch.with_checkout(&tree.root, self.setup.workspace.spell("").0),
            None => launch,
        }
    }

    async fn spawn(&self, launch: Launch) -> Step<Child> {
        self.cancellable(async {}).await?;
        // Not given up on a cancel: only the spawner's answer tells whether the command started.
        let spawn = async { self.setup.spawner.spawn(launch).await };
        let answer = contain::bounded(SPAWNER, &self.setup, spawn).await;
        Err(match (answer, self.control.is_cancelled()) {
            (Ok(Ok(child)), _) => return Ok(child),
            (Ok(Err(_)), true) => Outcome::Cancelled { stopped: None },
            (Ok(Err(SpawnError::Refused(reason))), false) => denied(reason),
            (Ok(Err(error)), false) => failed(error.to_string()),
            (Err(_), true) => Outcome::Cancelled { stopped: Some(Stopped::new(None, None)) },
            (Err(reason), false) => Outcome::Error { reason, progress: Progress::Spawned },
        })
    }

    pub(crate) async fn cancellable<T>(&self, step: impl Future<Output = T>) -> Step<T> {
        self.control.unless_cancelled(step).await.ok_or(Outcome::Cancelled { stopped: None })
    }
}

pub(crate) fn denied(reason: impl Into<Reason>) -> Outcome {
    Outcome::Denied { reason: reason.into() }
}

pub(crate) fn failed(reason: impl Into<Reason>) -> Outcome {
    Outcome::Error { reason: reason.into(), progress: Progress::NotSpawned }
}
