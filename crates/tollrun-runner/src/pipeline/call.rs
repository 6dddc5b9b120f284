//! The inputs of one call of `Runner::start_with`.

use std::ffi::OsString;
use std::future::pending;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::sync::watch;
use tollrun_changes::{ChangeSet, UndoOptions};
use tollrun_completion::{Outcome, Progress, Reason, RunId};
use tollrun_gate::{Approver, Workspace};
use tollrun_policy::Policy;
use tollrun_request::Request;
use tollrun_scrub::Secrets;
use tollrun_spool::SpoolKey;

use crate::config::{Config, PolicySource};
use crate::execution::control::Control;
use crate::plugins::hook::Context;
use crate::session::Member;
use crate::session::activity::CallInProgress;

/// What a phase gives, or else the outcome of a run that ends in that phase.
pub(super) type PhaseResult<T> = Result<T, Outcome>;

/// Settings that replace the runner's for one call.
#[derive(Default)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent options")]
pub(crate) struct Overrides {
    pub(crate) workspace: Option<Workspace>,
    pub(crate) policy: Option<Arc<Policy>>,
    pub(crate) context: Option<Context>,
    pub(crate) approver: Option<Arc<dyn Approver>>,
    pub(crate) shell: Option<PathBuf>,
    pub(crate) inherited: Vec<(OsString, OsString)>,
    pub(crate) hides_host_variables: bool,
    pub(crate) is_attached: bool,
    pub(crate) waives_syncs: bool,
    pub(crate) denial: Option<Reason>,
    pub(crate) default_id: Option<RunId>,
    pub(crate) shares_the_environment: bool,
    /// If this is set, the request only names the run, and no command is started.
    pub(crate) undo: Option<Arc<Undo>>,
}

/// What a run is to undo.
pub(crate) struct Undo {
    pub(crate) changes: ChangeSet,
    pub(crate) options: UndoOptions,
}

/// One request, with all that its phases need. They only read it.
pub(super) struct Call {
    pub(super) config: Arc<Config>,
    pub(super) control: Arc<Control>,
    pub(super) request: Arc<Request>,
    pub(super) overrides: Overrides,
    pub(super) secrets: Secrets,
    /// Why the request's secrets are refused, if they are.
    pub(super) bad_secrets: Option<Reason>,
    /// Where the output goes, if the command starts.
    pub(super) key: SpoolKey,
    /// The run's part in its session, if it is in one.
    pub(super) member: Option<Member>,
    /// It becomes true when the runner shuts down. That then waits until this has been dropped.
    pub(super) shut_down: watch::Receiver<bool>,
}

impl Call {
    pub(super) fn workspace(&self) -> &Workspace {
        self.overrides.workspace.as_ref().unwrap_or(&self.config.workspace)
    }

    pub(super) fn shell(&self) -> Option<&Path> {
        self.overrides.shell.as_deref().or(self.config.shell.as_deref())
    }

    /// Whether its record and its output must survive a loss of power. Only a request with an id can be
    /// asked for again, so losing another's record cannot make anything run twice.
    pub(super) fn syncs(&self) -> bool {
        !self.overrides.waives_syncs || self.request.id().is_some() || self.config.syncs_every_run
    }

    pub(super) fn policy_source(&self) -> PolicySource {
        self.overrides
            .policy
            .clone()
            .map_or_else(|| self.config.policy.clone(), PolicySource::Fixed)
    }

    /// Whether the call brings a workspace, a policy or a context. It may then be for another project
    /// or another user than the runner's other calls, so it shares no environment and no remembered
    /// approval with them.
    pub(super) fn is_set_apart(&self) -> bool {
        let Overrides { workspace, policy, context, .. } = &self.overrides;
        workspace.is_some() || policy.is_some() || context.is_some()
    }

    /// The call of the job that this run leaves. It has a control and an output of its own.
    pub(super) fn for_a_job(&self) -> Self {
        let Overrides { workspace, policy, context, .. } = &self.overrides;
        let (workspace, policy, context) = (workspace.clone(), policy.clone(), context.clone());
        Self {
            config: Arc::clone(&self.config),
            control: Arc::default(),
            request: Arc::clone(&self.request),
            overrides: Overrides { workspace, policy, context, ..Overrides::default() },
            secrets: self.secrets.clone(),
            bad_secrets: None,
            key: SpoolKey::generate(),
            member: self.member.as_ref().map(Member::for_a_job),
            shut_down: self.shut_down.clone(),
        }
    }

    /// Does `work`, and cancels the run if its runner shuts down or its session ends meanwhile.
    pub(super) async fn overseeing<T>(
        &self,
        call_in_the_session: Option<CallInProgress>,
        work: impl Future<Output = T>,
    ) -> T {
        let cancel_on_shutdown = async {
            if self.shut_down.clone().wait_for(|&shut_down| shut_down).await.is_ok() {
                self.control.cancel();
            }
            pending().await
        };
        let follow_the_session = async {
            match &self.member {
                Some(member) => member.oversee(&self.control, call_in_the_session).await,
                None => pending().await,
            }
        };
        tokio::select! {
            biased;
            never = cancel_on_shutdown => never,
            never = follow_the_session => never,
            done = work => done,
        }
    }

    /// Gives `work` up if the run is cancelled first. This is for the phases before the spawn.
    pub(super) async fn cancellable<T>(&self, work: impl Future<Output = T>) -> PhaseResult<T> {
        self.control.unless_cancelled(work).await.ok_or(Outcome::Cancelled { stopped: None })
    }
}

pub(super) fn denied(reason: impl Into<Reason>) -> Outcome {
    Outcome::Denied { reason: reason.into() }
}

/// The outcome for a failure before anything was spawned.
pub(super) fn failed(reason: impl Into<Reason>) -> Outcome {
    Outcome::Error { reason: reason.into(), progress: Progress::NotSpawned }
}
