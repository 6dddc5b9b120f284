//! The inputs of one call of `Runner::start_with`.

use std::sync::Arc;

use tollrun_completion::{Outcome, Progress, Reason};
use tollrun_gate::{Approver, Workspace};
use tollrun_policy::Policy;
use tollrun_request::Request;
use tollrun_scrub::Secrets;
use tollrun_spool::SpoolKey;

use crate::config::{Config, PolicySource};
use crate::execution::control::Control;
use crate::plugins::hook::Context;

/// What a phase gives, or else the outcome of a run that ends in that phase.
pub(super) type PhaseResult<T> = Result<T, Outcome>;

/// Settings that replace the runner's for one call.
#[derive(Default)]
pub(crate) struct Overrides {
    pub(crate) workspace: Option<Workspace>,
    pub(crate) policy: Option<Arc<Policy>>,
    pub(crate) context: Option<Context>,
    pub(crate) approver: Option<Box<dyn Approver>>,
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
}

impl Call {
    pub(super) fn workspace(&self) -> &Workspace {
        self.overrides.workspace.as_ref().unwrap_or(&self.config.workspace)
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
        let Overrides { workspace, policy, context, approver: _ } = &self.overrides;
        workspace.is_some() || policy.is_some() || context.is_some()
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
