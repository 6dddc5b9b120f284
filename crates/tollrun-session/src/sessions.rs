//! Sessions by name, wherever they live.

use std::future::pending;
use std::path::PathBuf;
use std::sync::Arc;

use tollrun_completion::{Details, RunId, SessionName, Status};
use tollrun_request::Request;
use tollrun_runner::{Run, Runner, StartOptions};

use crate::caller::call::{HeldCall, failed};
use crate::caller::{Holders, on_a_blocking_thread};
use crate::error::SessionError;
use crate::info::SessionInfo;
use crate::local::LocalSessions;

/// The sessions of one runner's workspace, by name. Clones are the same sessions.
#[derive(Clone, Debug)]
pub struct Sessions {
    runner: Runner,
    home: Home,
}

#[derive(Clone, Debug)]
enum Home {
    ThisProcess(Arc<LocalSessions>),
    Holders(Holders),
}

impl Sessions {
    /// Sessions that live in this process. They end with the last clone of this, and with the runner.
    pub fn in_process(runner: &Runner) -> Self {
        Self { runner: runner.clone(), home: Home::ThisProcess(Arc::default()) }
    }

    /// Sessions that live in holders, and so outlast this process.
    ///
    /// `runner` gives the workspace, the policy, the shell, the approver and the hook. It must have the
    /// holders' ledger. Before this process exits, [shut it down](Runner::shutdown): that waits until the
    /// holders know of the runs that were [detached](Run::detach), and cancels the others.
    pub fn in_holders(runner: &Runner, holders: Holders) -> Self {
        Self { runner: runner.clone(), home: Home::Holders(holders) }
    }

    /// As [`Runner::start_with`], in the session of this name. It starts that session if there is none.
    /// If that fails, as when there are too many, the run settles as `error`.
    pub fn start(&self, name: &SessionName, request: Request, options: StartOptions) -> Run {
        let refusal = match &self.home {
            Home::ThisProcess(local) => match local.get_or_open(&self.runner, name) {
                Ok(session) => return session.start_with(request, options),
                Err(refusal) => refusal,
            },
            Home::Holders(holders) => {
                let (run, relay) = self.runner.relay(request, options);
                let (runner, holders, name) = (self.runner.clone(), holders.clone(), name.clone());
                tokio::spawn(HeldCall { runner, holders, name }.serve(relay));
                return run;
            }
        };
        let (run, relay) = self.runner.relay(request, options);
        tokio::spawn(relay.settle_as(failed(refusal.0)));
        run
    }

    /// Awaits `wait`, which is a wait for the run with this id. If that run is a command of one of these
    /// sessions, and no job, the wait counts as a call. So that session does not end for idleness meanwhile.
    pub async fn keep_alive_during<T>(&self, id: &RunId, wait: impl Future<Output = T>) -> T {
        let keep_alive = async {
            if let Ok(Status::Running(running)) = self.runner.status(id).await
                && let Details { session: Some(name), background_of: None, .. } = running.details()
            {
                self.keep_alive(name).await;
            }
            pending().await
        };
        tokio::select! {
            biased;
            waited = wait => waited,
            never = keep_alive => never,
        }
    }

    /// Every session, by workspace and name. With holders, that includes other workspaces' sessions, and
    /// first an error for each holder that has not answered in 3 s.
    ///
    /// # Errors
    /// No thread could be started to look.
    pub async fn list(&self) -> Result<Vec<Result<SessionInfo, SessionError>>, SessionError> {
        match &self.home {
            Home::ThisProcess(local) => {
                let workspace = self.workspace().await?;
                Ok(local.open().iter().map(|it| Ok(SessionInfo::of(it, &workspace))).collect())
            }
            Home::Holders(holders) => holders.list().await,
        }
    }

    /// Cancels the session's runs, and waits until nothing of it is left.
    ///
    /// # Errors
    /// There is no such session, or its holder does not answer.
    pub async fn end(&self, name: &SessionName) -> Result<(), SessionError> {
        let workspace = self.workspace().await?;
        match &self.home {
            Home::ThisProcess(local) => {
                local
                    .remove(name)
                    .ok_or_else(|| SessionError::not_found(name, &workspace))?
                    .end()
                    .await;
                Ok(())
            }
            Home::Holders(holders) => holders.end(&workspace, name).await,
        }
    }

    async fn keep_alive(&self, name: &SessionName) {
        match &self.home {
            Home::ThisProcess(local) => {
                if let Some(session) = local.open().into_iter().find(|it| it.name() == name) {
                    session.keep_alive().await;
                }
            }
            Home::Holders(holders) => {
                if let Ok(workspace) = self.workspace().await {
                    holders.keep_alive(&workspace, name).await;
                }
            }
        }
    }

    async fn workspace(&self) -> Result<PathBuf, SessionError> {
        let runner = self.runner.clone();
        on_a_blocking_thread(move || Ok(runner.workspace())).await
    }
}
