//! What a gate and an approver are asked about.

use std::any::Any;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use tollrun_policy::{CommandRule, Policy};
use tollrun_request::Request;

use crate::Directory;

/// What a gate is asked about: a request, and the terms that it would run on.
#[derive(Clone, Debug)]
pub struct Proposal {
    request: Arc<Request>,
    policy: Arc<Policy>,
    directory: Directory,
    remembered: Vec<CommandRule>,
    /// The wrapper keeps a proposal usable inside `catch_unwind`. Nothing here changes the value.
    context: Arc<AssertUnwindSafe<Option<Arc<dyn Any + Send + Sync>>>>,
}

impl Proposal {
    /// Proposes to run `request` in `directory` under `policy`.
    pub fn new(
        request: impl Into<Arc<Request>>,
        policy: impl Into<Arc<Policy>>,
        directory: Directory,
    ) -> Self {
        Self {
            request: request.into(),
            policy: policy.into(),
            directory,
            remembered: Vec::new(),
            context: Arc::default(),
        }
    }

    /// Adds the rules that an approver has asked to have remembered.
    #[must_use]
    pub fn with_remembered(self, remembered: Vec<CommandRule>) -> Self {
        Self { remembered, ..self }
    }

    /// Adds a value of the caller's own, such as who is asking.
    #[must_use]
    pub fn with_context(self, context: Option<Arc<dyn Any + Send + Sync>>) -> Self {
        Self { context: Arc::new(AssertUnwindSafe(context)), ..self }
    }

    /// The caller's own value, if there is one of this type.
    pub fn context<T: Any>(&self) -> Option<&T> {
        self.context.0.as_deref()?.downcast_ref()
    }

    /// What needs no asking again.
    pub fn remembered(&self) -> &[CommandRule] {
        &self.remembered
    }

    /// What the caller asked for.
    pub fn request(&self) -> &Request {
        &self.request
    }

    /// The policy of this run.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// Where the command would run, with links resolved.
    pub fn directory(&self) -> &Directory {
        &self.directory
    }
}
