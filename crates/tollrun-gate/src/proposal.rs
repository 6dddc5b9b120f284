//! What a gate and an approver are asked about.

use std::any::Any;
use std::ffi::OsStr;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use tollrun_policy::{CommandRule, Policy};
use tollrun_request::Request;
use tollrun_shell::{ShellState, Variables};

use crate::Directory;

/// What a gate is asked about: a request, and the terms that it would run on.
#[derive(Clone, Debug)]
pub struct Proposal {
    request: Arc<Request>,
    policy: Arc<Policy>,
    directory: Directory,
    remembered: Vec<CommandRule>,
    shell_state: Option<Arc<ShellState>>,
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
            shell_state: None,
            context: Arc::default(),
        }
    }

    /// Adds the rules that an approver has asked to have remembered.
    #[must_use]
    pub fn with_remembered(self, remembered: Vec<CommandRule>) -> Self {
        Self { remembered, ..self }
    }

    /// Adds what the command inherits from its session.
    ///
    /// The variables that programs get become the [request](Self::request)'s own, so that every gate and approver sees
    /// them. One that was unset is there with an empty value.
    #[must_use]
    pub fn with_shell_state(self, state: Arc<ShellState>) -> Self {
        let mut exported = Variables::new();
        state.apply_to(&mut exported);
        // Neither the shell nor any program acts on an unexported name such as `_i`.
        let is_inert =
            |name: &str| name.starts_with('_') && !exported.contains_key(OsStr::new(name));
        // Every `cd` sets `OLDPWD`, and it leads nowhere that another `cd` could not.
        let kept = state.variables().filter(|(name, _)| *name != "OLDPWD" && !is_inert(name));
        let kept = kept.map(|(name, value)| (name.as_ref(), value.unwrap_or_default()));
        let request = (kept.chain(self.request.env()))
            .fold(Request::clone(&self.request), |request, (name, it)| request.with_env(name, it));
        Self { request: request.into(), shell_state: Some(state), ..self }
    }

    /// What the command inherits from its session. A name in its text may mean one of the functions.
    pub fn shell_state(&self) -> Option<&ShellState> {
        self.shell_state.as_deref()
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
