//! Sets a runner up.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tollrun_changes::ChangeStore;
use tollrun_checkout::Checkouts;
use tollrun_completion::Completion;
use tollrun_gate::{Approver, Gate, Workspace};
use tollrun_input::Inputs;
use tollrun_ledger::Ledger;
use tollrun_policy::Policy;
use tollrun_request::Request;
use tollrun_spawn::Spawner;
use tollrun_spool::SpoolStore;

use super::start::Runner;
use crate::config::{Config, PolicySource};
use crate::plugins::approval::Approval;
use crate::plugins::hook::Hook;
use crate::plugins::spawning::{Hiding, SharedEnvironment};
use crate::plugins::{CallInfo, PluginError};
use crate::retention::Retention;

/// Sets up a [`Runner`]. Each method replaces an earlier call of itself.
#[derive(Debug)]
#[must_use]
pub struct RunnerBuilder {
    config: Config,
    retention: Retention,
}

impl Runner {
    /// Starts to build a runner from the four parts that it cannot do without.
    pub fn builder(
        gate: impl Gate,
        spawner: impl Spawner,
        store: impl SpoolStore,
        ledger: impl Ledger,
    ) -> RunnerBuilder {
        let config = Config {
            gate: Box::new(gate),
            approval: Approval::default(),
            spawner: Arc::new(spawner),
            environment: Some(SharedEnvironment::default()),
            store: Arc::new(store),
            ledger: Box::new(ledger),
            policy: PolicySource::Fixed(Arc::default()),
            hook: None,
            workspace: Workspace::current(),
            checkouts: None,
            changes: None,
            inputs: Inputs::default(),
            shell: None,
            plugin_timeout: Duration::from_secs(30),
            syncs_every_run: false,
        };
        RunnerBuilder { config, retention: Retention::default() }
    }
}

impl RunnerBuilder {
    /// Keeps output in this store, in place of the one that the builder began with.
    pub fn store(self, store: impl SpoolStore) -> Self {
        Self { config: Config { store: Arc::new(store), ..self.config }, ..self }
    }

    /// Keeps the record in this ledger, in place of the one that the builder began with.
    pub fn ledger(self, ledger: impl Ledger) -> Self {
        Self { config: Config { ledger: Box::new(ledger), ..self.config }, ..self }
    }

    /// Runs commands in this directory, instead of the current one.
    pub fn workspace(self, root: impl Into<PathBuf>) -> Self {
        Self { config: Config { workspace: Workspace::at(root.into()), ..self.config }, ..self }
    }

    /// Makes the checkouts of runs at a revision in this directory. Without one, they are denied.
    pub fn checkouts(self, directory: impl Into<PathBuf>) -> Self {
        Self {
            config: Config { checkouts: Some(Checkouts::new(directory.into())), ..self.config },
            ..self
        }
    }

    /// Keeps each run's [changes](Runner::changes) in this directory, with the old content for an
    /// [undo](Runner::undo). Without one, changes are not tracked.
    pub fn changes(self, directory: impl Into<PathBuf>) -> Self {
        let changes = Some(ChangeStore::new(directory.into()));
        Self { config: Config { changes, ..self.config }, ..self }
    }

    /// Lets other processes [send input](Runner::send) to its runs, and lets it send to theirs, through
    /// sockets in this directory. Without it, only this runner and its clones can.
    pub fn input_sockets(self, directory: impl Into<PathBuf>) -> Self {
        let inputs = Inputs::in_directory(directory.into());
        Self { config: Config { inputs, ..self.config }, ..self }
    }

    /// Whether runs share one [environment](tollrun_spawn::Environment), with its private `/tmp` and
    /// loopback, so that one can start a server and the next can query it. The default is true. A run
    /// never does if it has secrets, or a workspace, policy or context of its own.
    pub fn sharing(self, sharing: bool) -> Self {
        Self {
            config: Config { environment: sharing.then(SharedEnvironment::default), ..self.config },
            ..self
        }
    }

    /// Uses this policy for every run, instead of the default one.
    pub fn policy(self, policy: Policy) -> Self {
        Self {
            config: Config { policy: PolicySource::Fixed(policy.into()), ..self.config },
            ..self
        }
    }

    /// Asks `policy` for each run's policy, before the gate. If it fails, the run is an `error`.
    pub fn policy_fn<F, Answer>(self, policy: F) -> Self
    where
        F: Fn(Arc<Request>) -> Answer + Send + Sync + 'static,
        Answer: Future<Output = Result<Policy, PluginError>> + Send + 'static,
    {
        let policy = PolicySource::Function(Arc::new(move |request| Box::pin(policy(request))));
        Self { config: Config { policy, ..self.config }, ..self }
    }

    /// Awaits `hook` once for each request, whatever its outcome, before the caller gets the
    /// completion; and for each lost run that this runner settles. Its error, panic or hang is
    /// logged through `tracing`, and changes nothing.
    pub fn on_completion<F, Done>(self, hook: F) -> Self
    where
        F: Fn(Completion) -> Done + Send + Sync + 'static,
        Done: Future<Output = Result<(), PluginError>> + Send + 'static,
    {
        self.on_completion_with_call(move |completion, _| hook(completion))
    }

    /// As [`on_completion`](Self::on_completion), which it replaces, for a hook that also wants the
    /// call's workspace, policy or context.
    pub fn on_completion_with_call<F, Done>(self, hook: F) -> Self
    where
        F: Fn(Completion, CallInfo) -> Done + Send + Sync + 'static,
        Done: Future<Output = Result<(), PluginError>> + Send + 'static,
    {
        let hook: Hook = Box::new(move |completion, call| Box::pin(hook(completion, call)));
        Self { config: Config { hook: Some(hook), ..self.config }, ..self }
    }

    /// Who answers when the gate asks. Without one, such a run is denied.
    pub fn approver(mut self, approver: impl Approver) -> Self {
        self.config.approval.approver = Some(Box::new(approver));
        self
    }

    /// How long the approver may take before the run is denied. 10 minutes unless set.
    pub fn approval_timeout(mut self, timeout: Duration) -> Self {
        self.config.approval.timeout = timeout;
        self
    }

    /// Runs shell text with this program, instead of `bash` or else `sh`. It must take `-c`.
    pub fn shell(self, program: impl Into<PathBuf>) -> Self {
        Self { config: Config { shell: Some(program.into()), ..self.config }, ..self }
    }

    /// How long one call of the policy function, gate, spawner, store, ledger or hook may take
    /// before it counts as failed. 30 s unless set. A command's own timeout starts when it is spawned.
    pub fn plugin_timeout(self, plugin_timeout: Duration) -> Self {
        Self { config: Config { plugin_timeout, ..self.config }, ..self }
    }

    /// Whether the record and the output of every run must survive a loss of power. Unless this is set,
    /// [`Runner::run`] does not wait for the disk if its request has no id.
    pub fn sync_every_run(self, syncs_every_run: bool) -> Self {
        Self { config: Config { syncs_every_run, ..self.config }, ..self }
    }

    /// What to keep. The runner applies it by itself, after runs have settled.
    pub fn retention(self, retention: Retention) -> Self {
        Self { retention, ..self }
    }

    /// The runner.
    pub fn build(self) -> Runner {
        let changes = self.config.changes.as_ref().map(ChangeStore::directory);
        let own = [self.config.inputs.directory(), changes]
            .into_iter()
            .flatten()
            .map(PathBuf::from)
            .collect();
        let paths = [self.config.store.paths(), self.config.ledger.paths(), own].concat().into();
        let spawner =
            Arc::new(Hiding::<dyn Spawner> { inner: Box::new(self.config.spawner), paths });
        Runner::new(Config { spawner, ..self.config }, self.retention)
    }
}
