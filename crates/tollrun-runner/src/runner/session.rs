//! The caller's handle on a session.

use std::fmt;
use std::future::pending;
use std::path::PathBuf;
use std::sync::Arc;

use tollrun_completion::{Completion, Reason, RunId, SessionName};
use tollrun_policy::Policy;
use tollrun_request::Request;

use super::options::StartOptions;
use super::run_handle::Run;
use super::start::Runner;
use crate::session::SessionState;
use crate::session::activity::Activity;

/// Runs that follow on from each other, as the commands in one terminal do. Clones are the same session.
///
/// It keeps the directory in which its last shell text ended, the variables and functions, `/tmp` and the
/// loopback. What a command leaves running goes on as a *job*, which is a run of its own with the id
/// [`background`](tollrun_completion::Details::background). Each command still gets its own completion.
///
/// It lives in this process. It ends by [`end`](Self::end), when its last clone is dropped or its runner
/// shuts down, or after the policy's [`session_idle`](Policy::session_idle) without a call. Its runs are
/// then cancelled, and later ones are denied.
///
/// ```
/// # use tollrun_policy::Tier;
/// use tollrun_runner::{Policy, Request, Runner};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let spawner = tollrun_spawn::ProcessGroupSpawner::new();
/// # let (store, ledger) = (tollrun_spool::MemoryStore::new(), tollrun_ledger::MemoryLedger::new());
/// # let runner = Runner::builder(tollrun_gate::AllowAll, spawner, store, ledger);
/// # let runner = runner.policy(Policy::default().with_tier(Tier::None)).build();
/// let session = runner.session("dev".parse()?);
/// session.run(Request::shell("cd src && export GREETING=hello")).await;
/// let completion = session.run(Request::shell("echo $GREETING from ${PWD##*/}")).await;
/// assert_eq!(completion.tail(), "hello from src\n");
/// session.end().await;
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Session(Arc<Handle>);

struct Handle {
    runner: Runner,
    state: Arc<SessionState>,
}

impl Runner {
    /// Opens a new session, whose completions have this name. It belongs to the workspace of its first
    /// run.
    pub fn session(&self, name: SessionName) -> Session {
        let idle_limit = self.policy().unwrap_or(&Policy::default()).session_idle();
        let state = Arc::new(SessionState::new(name, Activity::new(idle_limit)));
        let (kept, mut shut_down) = (Arc::clone(&state), self.shut_down.subscribe());
        tokio::spawn(async move {
            let shutting_down = async {
                if shut_down.wait_for(|&shut_down| shut_down).await.is_err() {
                    pending::<()>().await;
                }
            };
            kept.supervise(shutting_down).await;
        });
        Session(Arc::new(Handle { runner: self.clone(), state }))
    }
}

impl Session {
    /// As [`Runner::run`], in this session.
    pub async fn run(&self, request: Request) -> Completion {
        self.start_with(request, StartOptions::new().with_sync(false)).wait().await
    }

    /// As [`Runner::start`], in this session.
    pub fn start(&self, request: Request) -> Run {
        self.start_with(request, StartOptions::new())
    }

    /// As [`Runner::start_with`], in this session. Each run may have another policy.
    pub fn start_with(&self, request: Request, options: StartOptions) -> Run {
        self.0.runner.start_in(Some(&self.0.state), request, options)
    }

    /// Its name.
    pub fn name(&self) -> &SessionName {
        &self.0.state.name
    }

    /// Where its next run is to start, relative to the workspace.
    pub fn cwd(&self) -> PathBuf {
        let memory = self.0.state.memory();
        let known = memory.directory().zip(memory.workspace.as_ref());
        known
            .and_then(|(path, root)| path.strip_prefix(root).ok())
            .map(Into::into)
            .unwrap_or_default()
    }

    /// Its runs and jobs that have not settled, from the oldest.
    pub fn running(&self) -> Vec<RunId> {
        self.0.state.activity.running()
    }

    /// Adds a line to the diagnostics of its next completion that is no replay.
    #[doc(hidden)]
    pub fn add_notice(&self, notice: impl Into<String>) {
        self.0.state.memory().add_notice(notice.into());
    }

    /// Counts as a call for as long as it is awaited, so that the session is not idle. It returns when the
    /// session begins to end.
    pub async fn keep_alive(&self) {
        let _call = self.0.state.activity.begin_a_call();
        self.until_ending().await;
    }

    /// Cancels its runs, and waits until they have settled and nothing of the session is left. It goes
    /// on ending if the future is dropped.
    pub async fn end(&self) {
        self.0.state.activity.end("it was told to".into());
        self.0.state.activity.until_over().await;
    }

    /// Why it has ended or is ending, if it has or is.
    pub fn ending(&self) -> Option<Reason> {
        self.0.state.activity.ending()
    }

    /// Waits until it begins to end, and says why it does.
    pub async fn until_ending(&self) -> Reason {
        self.0.state.activity.until_ending().await
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.state.activity.end("it was dropped".into());
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").field("name", self.name()).finish_non_exhaustive()
    }
}
