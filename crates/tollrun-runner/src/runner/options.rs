//! What one call can bring beside its request.

use std::any::Any;
use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::io::AsyncRead;
use tollrun_completion::{Reason, RunId};
use tollrun_gate::{Approver, Workspace};
use tollrun_policy::Policy;

use crate::execution::input::Source;
use crate::pipeline::Overrides;

/// What a run gets beyond its request: things that cannot be copied or stored, and things that whoever
/// wrote the request must not choose.
///
/// A call with its own workspace, policy or context may be for another project or user than the
/// runner's other calls. So it shares no `/tmp`, loopback or remembered approval with them. Package
/// caches belong to the workspace.
///
/// Ids are one set for the whole ledger. The same request with the same id and workspace is replayed
/// without asking the gate, whatever its context. So put the user's name in an id that a user chooses.
///
/// ```
/// # use tollrun_policy::Tier;
/// use tollrun_runner::{Policy, Request, Runner, StartOptions};
///
/// struct Tenant(&'static str);
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> std::io::Result<()> {
/// # let (spawner, project) = (tollrun_spawn::ProcessGroupSpawner::new(), tempfile::tempdir()?);
/// # let (store, ledger) = (tollrun_spool::MemoryStore::new(), tollrun_ledger::MemoryLedger::new());
/// # let policy = Policy::default().with_tier(Tier::None);
/// let gate = tollrun_gate::from_fn(|proposal| match proposal.context() {
///     Some(Tenant("acme")) => tollrun_gate::Verdict::Allow,
///     _ => tollrun_gate::Verdict::deny("unknown tenant"),
/// });
/// let runner = Runner::builder(gate, spawner, store, ledger).build();
///
/// let options =
///     StartOptions::new().with_workspace(&project).with_policy(policy).with_context(Tenant("acme"));
/// runner.start_with(Request::shell("touch built"), options).wait().await;
/// assert!(project.path().join("built").exists());
/// # Ok(())
/// # }
/// ```
#[derive(Default)]
#[must_use]
pub struct StartOptions {
    pub(super) live_output: bool,
    pub(super) stdin: Option<Source>,
    pub(super) overrides: Overrides,
}

impl StartOptions {
    /// No live output, and no input but the request's.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether [`Run::take_output`](crate::Run::take_output) has output to give.
    pub fn with_live_output(self, live_output: bool) -> Self {
        Self { live_output, ..self }
    }

    /// Who answers if the gate asks about this run, in place of the runner's approver.
    pub fn with_approver(mut self, approver: impl Approver) -> Self {
        self.overrides.approver = Some(Arc::new(approver));
        self
    }

    /// Runs the command in this workspace, in place of the runner's.
    pub fn with_workspace(mut self, root: impl AsRef<Path>) -> Self {
        self.overrides.workspace = Some(Workspace::at(root));
        self
    }

    /// Runs it under this policy, in place of the runner's policy or policy function.
    pub fn with_policy(mut self, policy: impl Into<Arc<Policy>>) -> Self {
        self.overrides.policy = Some(policy.into());
        self
    }

    /// Passes a value of your own, such as who is asking, to the gate and the approver
    /// ([`Proposal::context`](tollrun_gate::Proposal::context)) and to the hook
    /// ([`CallInfo::context`](crate::CallInfo::context)). It is not stored.
    pub fn with_context(mut self, context: impl Any + Send + Sync) -> Self {
        self.overrides.context = Some(Arc::new(context));
        self
    }

    /// Lets the run [share](crate::RunnerBuilder::sharing) the runner's `/tmp` and loopback although it has
    /// a policy or a context of its own. Use it when that is only the same user's policy, read again.
    pub fn with_shared_environment(mut self, shares: bool) -> Self {
        self.overrides.shares_the_environment = shares;
        self
    }

    /// Runs shell text with this program, in place of the [runner's](crate::RunnerBuilder::shell).
    pub fn with_shell(mut self, program: impl Into<PathBuf>) -> Self {
        self.overrides.shell = Some(program.into());
        self
    }

    /// Adds variables that the command gets as if it had inherited them from this process. Unlike a
    /// request's, they are not shown to the gate, and a session's own values override them.
    pub fn with_inherited_variables(
        mut self,
        added: impl IntoIterator<Item = (OsString, OsString)>,
    ) -> Self {
        self.overrides.inherited.extend(added);
        self
    }

    /// Says whether the command inherits any of this process's variables. By default it does. Turn that
    /// off for a call that is made for another process, and [add](Self::with_inherited_variables) that one's.
    pub fn with_host_variables(mut self, inherits: bool) -> Self {
        self.overrides.hides_host_variables = !inherits;
        self
    }

    /// Says that the live output goes to a person's terminal. That then answers the command's questions,
    /// such as where the cursor is, and tollrun does not.
    pub fn with_attached(mut self, is_attached: bool) -> Self {
        self.overrides.is_attached = is_attached;
        self
    }

    /// Whether the run's record and output must survive a loss of power. They must unless this says no, and
    /// always if the request has an id. Do not say no for a run that may be detached.
    pub fn with_sync(mut self, syncs: bool) -> Self {
        self.overrides.waives_syncs = !syncs;
        self
    }

    /// Has the run denied for this reason, and recorded so. An id that has run still gets its answer.
    pub fn with_denial(mut self, reason: Reason) -> Self {
        self.overrides.denial = Some(reason);
        self
    }

    /// Gives this id to a request that has none, in place of a new one. It must be one that
    /// [`RunId::generate`] has just made.
    #[doc(hidden)]
    pub fn with_default_id(mut self, id: RunId) -> Self {
        self.overrides.default_id = Some(id);
        self
    }

    /// Streams standard input from `reader`, in place of the request's. If reading fails, the
    /// command is stopped, so that it never takes half of its input for the whole.
    pub fn with_stdin(self, reader: impl AsyncRead + Send + 'static) -> Self {
        Self { stdin: Some(Box::pin(reader)), ..self }
    }
}

impl fmt::Debug for StartOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("StartOptions").field("live_output", &self.live_output))
            .field("stdin", &self.stdin.is_some())
            .finish_non_exhaustive()
    }
}
