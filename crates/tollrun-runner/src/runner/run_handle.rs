//! The caller's handle on one run.

use std::sync::Arc;

use tollrun_completion::{Completion, RunId, Status};

use crate::execution::LiveOutput;
use crate::execution::cause::Cause;
use crate::execution::control::Control;
use crate::pipeline::Settlement;

/// A run that was started.
///
/// Dropping it kills the command at once. The run still settles, as `cancelled`, and the hook
/// still gets its completion, if the runtime lives on. A run that only waits for an earlier one
/// with its id stops waiting, and leaves that one as it is.
#[derive(Debug)]
#[must_use = "dropping a run kills its command"]
pub struct Run {
    id: RunId,
    canceller: Canceller,
    settlement: Settlement,
    output: Option<LiveOutput>,
    detached: bool,
}

/// Ends a run from another task or thread. Dropping it does nothing.
#[derive(Clone, Debug)]
pub struct Canceller(Arc<Control>);

impl Run {
    pub(super) fn new(
        id: RunId,
        control: Arc<Control>,
        settlement: Settlement,
        output: Option<LiveOutput>,
    ) -> Self {
        Self { id, canceller: Canceller(control), settlement, output, detached: false }
    }

    /// The run's id.
    pub fn id(&self) -> &RunId {
        &self.id
    }

    /// Takes the output that [`with_live_output`](crate::StartOptions::with_live_output) asked for.
    pub fn take_output(&mut self) -> Option<LiveOutput> {
        self.output.take()
    }

    /// See [`Canceller::cancel`].
    pub fn cancel(&self) {
        self.canceller.cancel();
    }

    /// A handle that ends this run while this one is waited on.
    pub fn canceller(&self) -> Canceller {
        self.canceller.clone()
    }

    /// Waits until the command runs, or the run has settled without that.
    pub async fn started(&mut self) -> Status {
        tokio::select! {
            biased;
            Some(running) = self.canceller.0.started() => Status::Running(running),
            completion = self.settlement.completion() => Status::Settled(completion),
        }
    }

    /// Lets the run go on without this handle, for as long as its runner's process lives.
    /// [`Runner::wait`](crate::Runner::wait) and its neighbours reach it by its id.
    pub fn detach(mut self) {
        self.detached = true;
        self.canceller.0.detach();
    }

    /// Waits for the completion. Dropping the future leaves the run as it is, and waiting again
    /// gives the same completion.
    ///
    /// Live output that was not taken is discarded, so that it cannot hold the command up.
    pub async fn wait(&mut self) -> Completion {
        self.output = None;
        self.settlement.completion().await
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        if !self.detached {
            self.canceller.kill();
        }
    }
}

impl Canceller {
    /// Stops the command: SIGTERM, then SIGKILL after 2 s. The run settles as `cancelled`, unless
    /// the command had already ended or was already being stopped.
    pub fn cancel(&self) {
        self.0.cancel();
    }

    /// Cancels without the grace period, or cuts short one that is under way.
    pub fn kill(&self) {
        self.0.kill(Cause::Cancelled);
    }
}
