//! The one place through which a run is stopped.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::watch;
use tollrun_completion::{Reason, Running, Signal};
use tollrun_input::OutputGauge;
use tollrun_spawn::Stopper;

use super::cause::Cause;

/// Whoever stops a run tells this why. It signals the command, and keeps the causes in order.
#[derive(Debug, Default)]
pub(crate) struct Control {
    state: watch::Sender<State>,
    pub(crate) gauge: Arc<OutputGauge>,
}

#[derive(Debug, Default)]
struct State {
    causes: Vec<Cause>,
    /// Set with [`Cause::Cancelled`], for a spawner that prepares on another thread.
    cancel_flag: Arc<AtomicBool>,
    killing: bool,
    stopper: Option<Stopper>,
    tree: TreeState,
    /// Set once the command runs, here or in the attempt that this call waits for.
    started: Option<Running>,
    /// Whether the caller has left the run to go on by itself.
    is_detached: bool,
    /// What was done to the run that its outcome does not show.
    notes: Vec<String>,
}

/// How far a run's processes have come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum TreeState {
    #[default]
    Running,
    /// They are being stopped, or the first of them has ended.
    Ending,
    Gone,
}

/// What a caller wants done with its run. A later variant overrules an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Order {
    /// Let it [go on](crate::Run::detach) without the caller.
    Detach,
    /// [Stop](crate::Canceller::cancel) it.
    Cancel,
    /// [Kill](crate::Canceller::kill) it.
    Kill,
}

impl Control {
    pub(crate) fn cancel(&self) {
        self.stop(Cause::Cancelled);
    }

    pub(crate) fn kill(&self, cause: Cause) {
        self.update(|state| {
            state.killing = true;
            state.note(cause);
        });
    }

    pub(crate) fn stop(&self, cause: Cause) {
        self.update(|state| state.note(cause));
    }

    /// Sends a signal that someone has asked for. It is no cause: the command decides what follows.
    pub(crate) fn signal(&self, signal: &Signal) {
        let stopper = self.state.borrow().stopper.clone();
        let send = AssertUnwindSafe(|| stopper.is_some_and(|stopper| stopper.signal(signal)));
        self.add_note(match catch_unwind(send) {
            Ok(true) => format!("it was sent {signal} on request"),
            _ => format!("{signal} was asked for, and could not be sent"),
        });
    }

    pub(crate) fn add_note(&self, note: String) {
        self.state.send_modify(|state| {
            if !state.notes.contains(&note) {
                state.notes.push(note);
            }
        });
    }

    pub(crate) fn notes(&self) -> Vec<String> {
        self.state.borrow().notes.clone()
    }

    pub(crate) fn detach(&self) {
        self.state.send_modify(|state| state.is_detached = true);
    }

    pub(crate) fn order(&self) -> Option<Order> {
        self.state.borrow().order()
    }

    /// Waits until the caller has given a stronger order than `obeyed`.
    pub(crate) async fn order_beyond(&self, obeyed: Option<Order>) -> Order {
        let mut state = self.state.subscribe();
        // This fails only without a sender, and `self` holds it.
        let given = state.wait_for(|state| state.order() > obeyed).await.ok();
        given.and_then(|state| state.order()).unwrap_or(Order::Kill)
    }

    /// Notes a timeout that the spawner enforced. It came before any cause that is noted here,
    /// since each of those would have stopped the command first.
    pub(crate) fn note_enforced_timeout(&self) {
        self.state.send_modify(|state| {
            state.causes.retain(|cause| *cause != Cause::Timeout);
            state.causes.insert(0, Cause::Timeout);
        });
    }

    pub(crate) fn cancel_flag(&self) -> Arc<AtomicBool> {
        Arc::clone(&self.state.borrow().cancel_flag)
    }

    /// Connects the child, and passes on a stop that came while it was being spawned.
    pub(crate) fn attach(&self, stopper: Stopper) {
        self.update(|state| state.stopper = Some(stopper));
    }

    pub(crate) fn note_start(&self, running: Running) {
        self.state.send_modify(|state| state.started = Some(running));
    }

    pub(crate) async fn started(&self) -> Option<Running> {
        self.state.subscribe().wait_for(|state| state.started.is_some()).await.ok()?.started.clone()
    }

    pub(crate) fn advance(&self, tree_state: TreeState) {
        self.state.send_modify(|state| state.tree = state.tree.max(tree_state));
    }

    pub(crate) fn tree_state(&self) -> TreeState {
        self.state.borrow().tree
    }

    pub(crate) async fn reaches(&self, tree_state: TreeState) {
        // This fails only without a sender, and `self` holds it.
        drop(self.state.subscribe().wait_for(|state| state.tree >= tree_state).await);
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        self.state.borrow().causes.contains(&Cause::Cancelled)
    }

    /// Gives up `work` if the run is cancelled first. This is for the phases before there is a child.
    pub(crate) async fn unless_cancelled<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut state = self.state.subscribe();
        tokio::select! {
            biased;
            _ = state.wait_for(|state| state.causes.contains(&Cause::Cancelled)) => None,
            output = work => Some(output),
        }
    }

    pub(crate) fn causes(&self) -> Vec<Cause> {
        self.state.borrow().causes.clone()
    }

    /// Signals from the caller's own thread, so that neither a busy runtime nor an idle one
    /// delays it.
    fn update(&self, change: impl FnOnce(&mut State)) {
        let mut order = None;
        self.state.send_modify(|state| {
            change(state);
            let stopper = state.stopper.clone().filter(|_| !state.causes.is_empty());
            order = stopper.zip(Some(state.killing));
        });
        let Some((stopper, killing)) = order else { return };
        let signal = || if killing { stopper.kill() } else { stopper.stop() };
        if let Err(panic) = catch_unwind(AssertUnwindSafe(signal)) {
            let reason = format!("the spawner panicked: {}", Reason::from_panic(&*panic));
            self.state.send_modify(|state| state.note(Cause::Failed(reason.into())));
        }
        self.advance(TreeState::Ending);
    }
}

impl State {
    fn order(&self) -> Option<Order> {
        match (self.causes.contains(&Cause::Cancelled), self.killing) {
            (true, true) => Some(Order::Kill),
            (true, false) => Some(Order::Cancel),
            (false, _) => self.is_detached.then_some(Order::Detach),
        }
    }

    fn note(&mut self, cause: Cause) {
        self.cancel_flag.fetch_or(cause == Cause::Cancelled, Ordering::Relaxed);
        if !self.causes.contains(&cause) {
            self.causes.push(cause);
        }
    }
}
