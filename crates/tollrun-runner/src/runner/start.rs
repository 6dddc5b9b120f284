//! The runner, and the start of a run.

use std::path::PathBuf;
use std::sync::Arc;

use tokio::sync::watch;
use tollrun_completion::Completion;
use tollrun_policy::Policy;
use tollrun_request::Request;
use tollrun_spool::SpoolStore;

use super::options::StartOptions;
use super::run_handle::Run;
use crate::config::Config;
use crate::execution::{Streams, input, live};
use crate::pipeline::{self, LedgerEffect, Origin, PendingRun, Relay};
use crate::retention::{Collector, Retention};
use crate::session::SessionState;

/// Takes requests to their completions, any number at once. Clones are the same runner.
///
/// It needs a tokio runtime with I/O and time enabled, and panics outside one as
/// [`tokio::spawn`] does.
#[derive(Clone, Debug)]
pub struct Runner {
    pub(super) config: Arc<Config>,
    collector: Arc<Collector>,
    /// If this is set, it is the only workspace whose runs are looked up, as the ledger spells it.
    pub(super) scope: Option<Arc<str>>,
    /// Each run holds a receiver until it has settled.
    pub(super) shut_down: watch::Sender<bool>,
}

impl Runner {
    pub(super) fn new(config: Config, retention: Retention) -> Self {
        Self {
            config: Arc::new(config),
            collector: Arc::new(Collector::new(retention)),
            scope: None,
            shut_down: watch::Sender::new(false),
        }
    }

    /// Runs a request to its completion. Dropping the future is as dropping a [`Run`].
    pub async fn run(&self, request: Request) -> Completion {
        self.start_with(request, StartOptions::new().with_sync(false)).wait().await
    }

    /// Starts a run, which goes on by itself for as long as its handle is kept.
    pub fn start(&self, request: Request) -> Run {
        self.start_with(request, StartOptions::new())
    }

    /// Starts a run with live output, input from a reader, or a workspace or policy of its own.
    pub fn start_with(&self, request: Request, options: StartOptions) -> Run {
        self.start_in(None, request, options)
    }

    /// Gives a handle on a run that another process is to carry out, and the [`Relay`] through which that
    /// is served. This runner's gate, spawner and stores have no part in it.
    #[doc(hidden)]
    pub fn relay(&self, request: Request, options: StartOptions) -> (Run, Relay) {
        let (live, output) = options.live_output.then(live::channel).unzip();
        let streams = Streams { stdin: options.stdin, live, open: None };
        let PendingRun { id, control, settlement, pipeline } =
            pipeline::new_relay(self.origin(None), request, options.overrides, streams);
        (Run::new(id, control, settlement, output), pipeline)
    }

    pub(super) fn start_in(
        &self,
        session: Option<&Arc<SessionState>>,
        request: Request,
        options: StartOptions,
    ) -> Run {
        let (live, output) = options.live_output.then(live::channel).unzip();
        let streams =
            Streams { stdin: options.stdin.or_else(|| input::of(&request)), live, open: None };
        let PendingRun { id, control, settlement, pipeline } =
            pipeline::new_run(self.origin(session), request, options.overrides, streams);
        // The task outlives the handle, so that a run whose handle is dropped still settles.
        tokio::spawn(self.drive(pipeline));
        Run::new(id, control, settlement, output)
    }

    /// The same runner, which lists and finds only the runs of its own workspace, and so not those
    /// that a call starts in another. It calls [`workspace`](Self::workspace), which blocks.
    #[must_use]
    pub fn scoped(&self) -> Self {
        Self { scope: Some(self.workspace().to_string_lossy().into()), ..self.clone() }
    }

    /// The workspace's root, without links. It blocks while it asks the file system.
    pub fn workspace(&self) -> PathBuf {
        self.config.workspace.name_of("").workspace().to_owned()
    }

    /// The policy, unless a function chooses one for each run.
    pub fn policy(&self) -> Option<&Policy> {
        self.config.policy.fixed().map(Arc::as_ref)
    }

    /// The store that holds the runs' output.
    pub fn store(&self) -> Arc<dyn SpoolStore> {
        Arc::clone(&self.config.store)
    }

    /// Cancels every run, ends every session, and waits until all have settled, hooks included. A run that is started
    /// later settles as `cancelled` without spawning.
    pub async fn shutdown(&self) {
        self.shut_down.send_replace(true);
        self.shut_down.closed().await;
    }

    fn origin<'a>(&'a self, session: Option<&'a Arc<SessionState>>) -> Origin<'a> {
        Origin { config: &self.config, shut_down: self.shut_down.subscribe(), session }
    }

    /// A run's own task: its pipeline, and then the removal of old runs.
    fn drive<Pipeline: Future<Output = LedgerEffect>>(
        &self,
        pipeline: Pipeline,
    ) -> impl Future<Output = ()> + use<Pipeline> {
        let (config, collector) = (Arc::clone(&self.config), Arc::clone(&self.collector));
        let shut_down = self.shut_down.subscribe();
        // The block below would otherwise make room for it twice.
        let pipeline = Box::pin(pipeline);
        async move {
            // A replay adds nothing, and its reader may still want the old output.
            if pipeline.await == LedgerEffect::Added {
                collector.collect_if_due(&config, || *shut_down.borrow()).await;
            }
        }
    }
}
