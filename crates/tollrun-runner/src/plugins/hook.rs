//! The completion hook, and what it is told beside the completion.

use std::any::Any;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::future::BoxFuture;
use tollrun_completion::Completion;
use tollrun_policy::Policy;

use super::containment::PluginError;

pub(crate) type Hook =
    Box<dyn Fn(Completion, CallInfo) -> BoxFuture<'static, Result<(), PluginError>> + Send + Sync>;

/// A caller's own value, which the runner only passes on.
pub(crate) type Context = Arc<dyn Any + Send + Sync>;

/// The call that a completion answers, for [the hook](crate::RunnerBuilder::on_completion_with_call).
///
/// A lost run was started by a host that has died, so only its workspace is known.
#[derive(Clone, Debug)]
pub struct CallInfo {
    pub(crate) workspace: PathBuf,
    pub(crate) policy: Option<Arc<Policy>>,
    pub(crate) context: Option<Context>,
}

impl CallInfo {
    /// The root of the run's workspace, without links.
    pub fn workspace(&self) -> &Path {
        &self.workspace
    }

    /// The call's [own policy](crate::StartOptions::with_policy), or else the runner's. It is `None`
    /// if a [function](crate::RunnerBuilder::policy_fn) was to choose.
    pub fn policy(&self) -> Option<&Policy> {
        self.policy.as_deref()
    }

    /// The call's [context](crate::StartOptions::with_context), if it has one of this type.
    pub fn context<T: Any>(&self) -> Option<&T> {
        self.context.as_deref()?.downcast_ref()
    }
}
