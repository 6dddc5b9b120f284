use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tollrun_checkout::Checkouts;
use tollrun_completion::Completion;
use tollrun_gate::{Approver, Gate, Workspace};
use tollrun_ledger::Ledger;
use tollrun_policy::Policy;
use tollrun_request::Request;
use tollrun_spawn::{Commons, Spawner};
use tollrun_spool::SpoolStore;

use crate::approval::Approval;
use crate::gc::Tidying;
use crate::hiding::Hiding;
use crate::{Retention, Runner};

/// Whatever a policy function or a completion hook fails with.
pub type PluginError = Box<dyn std::error::Error + Send + Sync>;

type Callback<In, Out> =
    Box<dyn Fn(In) -> BoxFuture<'static, Result<Out, PluginError>> + Send + Sync>;

/// What all runs of one runner share.
pub(crate) struct Setup {
    pub(crate) gate: Box<dyn Gate>,
    pub(crate) approval: Approval,
    pub(crate) spawner: Box<dyn Spawner>,
    pub(crate) store: Arc<dyn SpoolStore>,
    pub(crate) ledger: Box<dyn Ledger>,
    pub(crate) retention: Retention,
    pub(crate) tidying: Tidying,
    pub(crate) policy: PolicySource,
    pub(crate) hook: Option<Callback<Completion, ()>>,
    pub(crate) workspace: Workspace,
    pub(crate) checkouts: Option<Checkouts>,
    pub(crate) commons: Option<Commons>,
    pub(crate) shell: Option<PathBuf>,
    pub(crate) plugin_timeout: Duration,
}

pub(crate) enum PolicySource {
    Fixed(Arc<Policy>),
    PerCall(Callback<Arc<Request>, Policy>),
}

/// Sets up a [`Runner`]. Each method replaces an earlier call of itself.
#[derive(Debug)]
#[must_use]
pub struct RunnerBuilder(Setup);

impl RunnerBuilder {
    pub(crate) fn new(
        gate: impl Gate,
        spawner: impl Spawner,
        store: impl SpoolStore,
        ledger: impl Ledger,
    ) -> Self {
        Self(Setup {
            gate: Box::new(gate),
            approval: Approval::default(),
            spawner: Box::new(spawner),
            store: Arc::new(store),
            ledger: Box::new(ledger),
            retention: Retention::default(),
            tidying: Tidying::default(),
            policy: PolicySource::Fixed(Arc::default()),
            hook: None,
            workspace: Workspace::current(),
            checkouts: None,
            commons: Some(Commons::new()),
            shell: None,
            plugin_timeout: Duration::from_secs(30),
        })
    }

    /// Keeps output in this store, in place of the one that the builder began with.
    pub fn store(self, store: impl SpoolStore) -> Self {
        Self(Setup { store: Arc::new(store), ..self.0 })
    }

    /// Keeps the record in this ledger, in place of the one that the builder began with.
    pub fn ledger(self, ledger: impl Ledger) -> Self {
        Self(Setup { ledger: Box::new(ledger), ..self.0 })
    }

    /// Runs commands in this directory, instead of the current one.
    pub fn workspace(self, root: impl Into<PathBuf>) -> Self {
        Self(Setup { workspace: Workspace::at(root.into()), ..self.0 })
    }

    /// Makes the checkouts of runs at a revision in this directory. Without one, they are denied.
    pub fn checkouts(self, directory: impl Into<PathBuf>) -> Self {
        Self(Setup { checkouts: Some(Checkouts::new(directory.into())), ..self.0 })
    }

    /// Whether runs share their private `/tmp` and loopback, so that one can start a server and the
    /// next can query it. They do unless told, except those with secrets or a policy of their own.
    pub fn sharing(self, sharing: bool) -> Self {
        Self(Setup { commons: sharing.then(Commons::new), ..self.0 })
    }

    /// Uses this policy for every run, instead of the default one.
    pub fn policy(self, policy: Policy) -> Self {
        Self(Setup { policy: PolicySource::Fixed(policy.into()), ..self.0 })
    }

    /// Asks `policy` for each run's policy, before the gate. If it fails, the run is an `error`.
    pub fn policy_fn<F, Answer>(self, policy: F) -> Self
    where
        F: Fn(Arc<Request>) -> Answer + Send + Sync + 'static,
        Answer: Future<Output = Result<Policy, PluginError>> + Send + 'static,
    {
        let policy = PolicySource::PerCall(Box::new(move |request| Box::pin(policy(request))));
        Self(Setup { policy, ..self.0 })
    }

    /// Awaits `hook` once for each request, whatever its outcome, before the caller gets the
    /// completion; and for each lost run that this runner settles. Its error, panic or hang is
    /// logged through `tracing`, and changes nothing.
    pub fn on_completion<F, Done>(self, hook: F) -> Self
    where
        F: Fn(Completion) -> Done + Send + Sync + 'static,
        Done: Future<Output = Result<(), PluginError>> + Send + 'static,
    {
        Self(Setup { hook: Some(Box::new(move |completion| Box::pin(hook(completion)))), ..self.0 })
    }

    /// Who answers when the gate asks. Without one, such a run is denied.
    pub fn approver(mut self, approver: impl Approver) -> Self {
        self.0.approval.approver = Some(Box::new(approver));
        self
    }

    /// How long the approver may take before the run is denied. 10 minutes unless set.
    pub fn approval_timeout(mut self, timeout: Duration) -> Self {
        self.0.approval.timeout = timeout;
        self
    }

    /// Runs shell text with this program, instead of `bash` or else `sh`. It must take `-c`.
    pub fn shell(self, program: impl Into<PathBuf>) -> Self {
        Self(Setup { shell: Some(program.into()), ..self.0 })
    }

    /// How long one call of the policy function, gate, spawner, store, ledger or hook may take
    /// before it counts as failed. 30 s unless set. A command's own timeout starts when it is spawned.
    pub fn plugin_timeout(self, plugin_timeout: Duration) -> Self {
        Self(Setup { plugin_timeout, ..self.0 })
    }

    /// What to keep. The runner applies it by itself, after runs have settled.
    pub fn retention(self, retention: Retention) -> Self {
        Self(Setup { retention, ..self.0 })
    }

    /// The runner.
    pub fn build(self) -> Runner {
        let paths = [self.0.store.paths(), self.0.ledger.paths()].concat();
        let spawner = Box::new(Hiding { spawner: self.0.spawner, paths });
        Runner::new(Setup { spawner, ..self.0 })
    }
}

impl fmt::Debug for Setup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Setup").field("workspace", &self.workspace).finish_non_exhaustive()
    }
}
