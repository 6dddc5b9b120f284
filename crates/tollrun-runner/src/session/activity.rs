//! Counts a session's runs and calls, and knows when it is to end.

use std::collections::BTreeMap;
use std::future::pending;

use tokio::sync::watch;
use tollrun_completion::{Reason, RunId};
use tollrun_request::Timeout;

/// The most runs that a session has at once, with its jobs.
const MAX_RUNS: usize = 256;

#[derive(Clone)]
pub(crate) struct Activity(watch::Sender<State>);

struct State {
    /// Each run by its number. It has an id here while it is to be listed as running.
    runs: BTreeMap<u64, Option<RunId>>,
    next_number: u64,
    calls_in_progress: usize,
    calls_ended: u64,
    idle_limit: Timeout,
    /// Why the session is ending or has ended.
    ending: Option<Reason>,
    is_over: bool,
}

/// A run counts as the session's until this is dropped.
pub(crate) struct Registration {
    activity: Activity,
    number: u64,
}

/// While one exists, the session is not idle.
pub(crate) struct CallInProgress(Activity);

impl Activity {
    pub(crate) fn new(idle_limit: Timeout) -> Self {
        Self(watch::Sender::new(State {
            runs: BTreeMap::new(),
            next_number: 0,
            calls_in_progress: 0,
            calls_ended: 0,
            idle_limit,
            ending: None,
            is_over: false,
        }))
    }

    pub(crate) fn begin_a_call(&self) -> CallInProgress {
        self.0.send_modify(|state| state.calls_in_progress += 1);
        CallInProgress(self.clone())
    }

    pub(crate) fn register(&self) -> Result<Registration, Reason> {
        // It registers first, so that the session cannot be over between the check and that.
        let registration = self.register_without_a_limit();
        let state = self.0.borrow();
        let refusal = match &state.ending {
            Some(why) => format!("the session has ended, because {why}; open another"),
            None if state.runs.len() > MAX_RUNS => {
                format!("the session has {MAX_RUNS} runs and jobs; wait for one, or kill one")
            }
            None => return Ok(registration),
        };
        drop(state);
        Err(refusal.into())
    }

    pub(crate) fn register_without_a_limit(&self) -> Registration {
        let mut number = 0;
        self.0.send_modify(|state| {
            (number, state.next_number) = (state.next_number, state.next_number + 1);
            state.runs.insert(number, None);
        });
        Registration { activity: self.clone(), number }
    }

    pub(crate) fn set_idle_limit(&self, limit: Timeout) {
        self.0.send_if_modified(|state| std::mem::replace(&mut state.idle_limit, limit) != limit);
    }

    /// The runs that have an attempt of their own, from the oldest.
    pub(crate) fn running(&self) -> Vec<RunId> {
        self.0.borrow().runs.values().flatten().cloned().collect()
    }

    /// The first reason stands.
    pub(crate) fn end(&self, why: Reason) {
        self.0.send_modify(|state| state.ending = state.ending.take().or(Some(why)));
    }

    pub(crate) fn ending(&self) -> Option<Reason> {
        self.0.borrow().ending.clone()
    }

    /// Returns when the session is to end. It is this that ends an idle one.
    pub(crate) async fn ends(&self) {
        let mut changes = self.0.subscribe();
        while self.ending().is_none() {
            let activity =
                |state: &State| (state.calls_in_progress, state.calls_ended, state.idle_limit);
            let before = activity(&self.0.borrow());
            let idle = async {
                match before {
                    (0, _, Timeout::After(limit)) => tokio::time::sleep(limit).await,
                    _ => pending().await,
                }
            };
            tokio::select! {
                biased;
                _ = changes.wait_for(|state| state.ending.is_some() || activity(state) != before) => {}
                () = idle => {
                    self.end(format!("it had no call for {} (limits.session_idle)", before.2).into());
                }
            }
        }
    }

    pub(crate) async fn until_ending(&self) -> Reason {
        self.until(|state| state.ending.is_some()).await;
        self.ending().unwrap_or_else(|| "it was ended".into())
    }

    pub(crate) async fn until_empty(&self) {
        self.until(|state| state.runs.is_empty()).await;
    }

    pub(crate) fn note_over(&self) {
        self.0.send_modify(|state| state.is_over = true);
    }

    pub(crate) async fn until_over(&self) {
        self.until(|state| state.is_over).await;
    }

    async fn until(&self, condition: fn(&State) -> bool) {
        // This fails only without a sender, and `self` holds it.
        drop(self.0.subscribe().wait_for(condition).await);
    }
}

impl Registration {
    /// Has the run listed as running under this id, or no longer listed.
    pub(crate) fn list_as(&self, id: Option<RunId>) {
        // Nothing waits for this, so nothing is woken.
        self.activity.0.send_if_modified(|state| {
            state.runs.insert(self.number, id);
            false
        });
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.activity.0.send_modify(|state| drop(state.runs.remove(&self.number)));
    }
}

impl Drop for CallInProgress {
    fn drop(&mut self) {
        self.0.0.send_modify(|state| {
            state.calls_in_progress -= 1;
            state.calls_ended += 1;
        });
    }
}
