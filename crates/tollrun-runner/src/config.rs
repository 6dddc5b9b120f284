//! What all runs of one runner share.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tollrun_changes::ChangeStore;
use tollrun_checkout::Checkouts;
use tollrun_completion::{Completion, Reason};
use tollrun_gate::{Gate, Workspace};
use tollrun_input::Inputs;
use tollrun_ledger::Ledger;
use tollrun_policy::Policy;
use tollrun_request::Request;
use tollrun_spawn::Spawner;
use tollrun_spool::SpoolStore;

use crate::plugins::approval::Approval;
use crate::plugins::hook::{CallInfo, Hook};
use crate::plugins::spawning::SharedEnvironment;
use crate::plugins::{PluginError, containment};

pub(crate) struct Config {
    pub(crate) gate: Box<dyn Gate>,
    pub(crate) approval: Approval,
    pub(crate) spawner: Arc<dyn Spawner>,
    /// This is `None` if each run is to have an environment to itself.
    pub(crate) environment: Option<SharedEnvironment>,
    pub(crate) store: Arc<dyn SpoolStore>,
    pub(crate) ledger: Box<dyn Ledger>,
    pub(crate) policy: PolicySource,
    pub(crate) hook: Option<Hook>,
    pub(crate) workspace: Workspace,
    pub(crate) checkouts: Option<Checkouts>,
    pub(crate) changes: Option<ChangeStore>,
    pub(crate) inputs: Inputs,
    pub(crate) shell: Option<PathBuf>,
    pub(crate) plugin_timeout: Duration,
    pub(crate) syncs_every_run: bool,
}

#[derive(Clone)]
pub(crate) enum PolicySource {
    Fixed(Arc<Policy>),
    Function(Arc<PolicyFunction>),
}

type PolicyFunction =
    dyn Fn(Arc<Request>) -> BoxFuture<'static, Result<Policy, PluginError>> + Send + Sync;

impl PolicySource {
    pub(crate) fn fixed(&self) -> Option<&Arc<Policy>> {
        match self {
            Self::Fixed(policy) => Some(policy),
            Self::Function(_) => None,
        }
    }
}

impl Config {
    /// Calls a plug-in. Its error, its panic, or a hang beyond the time limit becomes a reason.
    pub(crate) fn call_plugin<T>(
        &self,
        who: &str,
        work: impl Future<Output = Result<T, impl Into<PluginError>>>,
    ) -> impl Future<Output = Result<T, Reason>> {
        let answer = self.bounded(who, work);
        answer.map(move |answer| answer?.map_err(|error| containment::failure(who, error)))
    }

    /// As [`call_plugin`](Self::call_plugin), but it leaves the plug-in's own result to the caller.
    pub(crate) fn bounded<T>(
        &self,
        who: &str,
        work: impl Future<Output = T>,
    ) -> impl Future<Output = Result<T, Reason>> {
        containment::bounded(who, self.plugin_timeout, work)
    }

    /// Does work that touches files on another thread, so that a slow disk holds up no other run.
    pub(crate) async fn on_a_blocking_thread<T: Send + 'static>(
        &self,
        who: &str,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Reason> {
        self.call_plugin(who, async { tokio::task::spawn_blocking(work).await }).await
    }

    /// Gives a completion to the hook. Whatever goes wrong there is only logged.
    pub(crate) async fn tell_hook(&self, completion: Completion, call: CallInfo) {
        let (Some(hook), id) = (&self.hook, completion.id().clone()) else { return };
        let tell = async { hook(completion, call).await };
        if let Err(reason) = self.call_plugin("the completion hook", tell).await {
            tracing::warn!(%id, "{reason}");
        }
    }
}

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Config").field("workspace", &self.workspace).finish_non_exhaustive()
    }
}

pub(crate) const CHANGES: &str = "the store of changes";

/// Works on the store of changes, on another thread. It has no time limit, since it takes as long as the files are many.
pub(crate) async fn with_changes<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Reason> {
    tokio::task::spawn_blocking(work).await.map_err(|error| containment::failure(CHANGES, error))
}
