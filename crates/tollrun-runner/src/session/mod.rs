//! What the runs of one session share.
//!
//! [`memory`] is what one run leaves for the next. [`activity`] counts the runs and the calls, and ends the
//! session. Each run takes part through a [`Member`].

pub(crate) mod activity;
pub(crate) mod host_answers;
pub(crate) mod memory;

use std::future::pending;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tollrun_completion::{Reason, SessionName};

use crate::execution::control::{Control, Order};
use crate::plugins::spawning::SharedEnvironment;
use activity::{Activity, CallInProgress, Registration};
use memory::Memory;

pub(crate) struct SessionState {
    pub(crate) name: SessionName,
    pub(crate) activity: Activity,
    memory: Mutex<Memory>,
    /// This is `None` once the session is over.
    environment: Mutex<Option<Arc<SharedEnvironment>>>,
}

/// One run's part in a session. The session is not over until this has been dropped.
pub(crate) struct Member {
    pub(crate) session: Arc<SessionState>,
    /// It comes before the registration, so that a session without runs holds the last reference to it.
    pub(crate) environment: Arc<SharedEnvironment>,
    /// An error says why the session takes no further run.
    pub(crate) registration: Result<Registration, Reason>,
}

impl SessionState {
    pub(crate) fn new(name: SessionName, activity: Activity) -> Self {
        Self {
            name,
            activity,
            memory: Mutex::default(),
            environment: Mutex::new(Some(Arc::default())),
        }
    }

    pub(crate) fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn join(self: &Arc<Self>) -> Member {
        let registration = self.activity.register();
        let environment =
            self.environment().clone().filter(|_| registration.is_ok()).unwrap_or_default();
        Member { session: Arc::clone(self), environment, registration }
    }

    /// Waits until the session is to end, or until `shut_down`, and then for its runs to settle. Last,
    /// it takes the environment down.
    pub(crate) async fn supervise(&self, shut_down: impl Future<Output = ()>) {
        tokio::select! {
            () = self.activity.ends() => {}
            () = shut_down => self.activity.end("its runner shut down".into()),
        }
        self.activity.until_empty().await;
        let environment = self.environment().take();
        // That waits for processes to die, and removes files.
        let _ = tokio::task::spawn_blocking(move || drop(environment)).await;
        self.activity.note_over();
    }

    fn environment(&self) -> MutexGuard<'_, Option<Arc<SharedEnvironment>>> {
        self.environment.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Member {
    /// The part of the job that this run hands its leftovers to. A session always has room for that.
    pub(crate) fn for_a_job(&self) -> Self {
        let (session, environment) = (Arc::clone(&self.session), Arc::clone(&self.environment));
        Self { registration: Ok(session.activity.register_without_a_limit()), session, environment }
    }

    /// Cancels the run when the session ends. The call lasts until its caller detaches from the run.
    pub(crate) async fn oversee<Never>(
        &self,
        control: &Control,
        call: Option<CallInProgress>,
    ) -> Never {
        let follow_the_call = async {
            if control.order_beyond(None).await == Order::Detach {
                drop(call);
            }
            pending().await
        };
        let cancel_at_the_end = async {
            if self.registration.is_ok() {
                let why = self.session.activity.until_ending().await;
                control.add_note(format!("[session] it ended, because {why}"));
                control.cancel();
            }
            pending().await
        };
        tokio::select! {
            biased;
            never = cancel_at_the_end => never,
            never = follow_the_call => never,
        }
    }
}
