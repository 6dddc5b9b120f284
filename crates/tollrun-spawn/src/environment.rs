//! What is prepared once for many runs.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use tollrun_policy::Policy;

use crate::{Child, Launch, SpawnError};

/// What the runs in one workspace and under one policy share. It is not a command's variables.
///
/// [`Spawner::prepare`](crate::Spawner::prepare) makes one. Its runs share what it holds, such as a
/// private `/tmp` and a loopback, so that one run can start a server and the next can query it. Each
/// run is still a process tree of its own, and can signal another only in a
/// [session](EnvironmentOptions::with_session). What the environment holds lasts until it is dropped and its last run has ended.
#[async_trait]
pub trait Environment: Send + Sync + 'static {
    /// Starts a command in this environment, on the terms of [`Spawner::spawn`](crate::Spawner::spawn).
    ///
    /// The launch's own policy is the one to enforce, on the files as they are by now. Its workspace
    /// is the environment's, or a [checkout](Launch::with_checkout) that stands in for that. A
    /// command that has secrets must share nothing with other runs.
    ///
    /// # Errors
    /// The command was not started. It is refused if its policy needs another environment.
    async fn spawn(&self, launch: Launch) -> Result<Child, SpawnError>;
}

/// What an [`Environment`] is prepared for.
#[derive(Clone, Debug)]
pub struct EnvironmentOptions {
    policy: Arc<Policy>,
    workspace: PathBuf,
    is_session: bool,
}

impl EnvironmentOptions {
    /// For runs under `policy` in `workspace`.
    pub fn new(policy: impl Into<Arc<Policy>>, workspace: impl AsRef<Path>) -> Self {
        let workspace = workspace.as_ref();
        let workspace = std::path::absolute(workspace).unwrap_or_else(|_| workspace.to_owned());
        Self { policy: policy.into(), workspace, is_session: false }
    }

    /// Whether it is for a session. As far as the spawner can, it then lets the runs see each other's
    /// processes, and lets each [hand over](Child::hand_over) what it leaves running. Their policies
    /// may differ in every way.
    #[must_use]
    pub fn with_session(self, is_session: bool) -> Self {
        Self { is_session, ..self }
    }

    /// Whether it is for a session.
    pub fn is_session(&self) -> bool {
        self.is_session
    }

    /// What its runs are to be confined by.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// The workspace's root, as an absolute path.
    pub fn workspace(&self) -> &Path {
        &self.workspace
    }
}
