//! Keeps a runner's commands away from its stores.

use std::path::PathBuf;
use std::time::SystemTime;

use async_trait::async_trait;
use tollrun_spawn::{Child, Launch, LostRun, Report, SpawnError, Spawner, TrimOptions, Trimmed};

/// A spawner that hides these paths in every launch, a checkout's included.
pub(crate) struct Hiding {
    pub(crate) spawner: Box<dyn Spawner>,
    pub(crate) paths: Vec<PathBuf>,
}

#[async_trait]
impl Spawner for Hiding {
    async fn spawn(&self, launch: Launch) -> Result<Child, SpawnError> {
        self.spawner.spawn(launch.with_hidden(self.paths.iter().cloned())).await
    }

    async fn kill_survivors(&self, run: &LostRun) -> Result<Report, SpawnError> {
        self.spawner.kill_survivors(run).await
    }

    async fn remove_unused(&self, since: SystemTime) {
        self.spawner.remove_unused(since).await;
    }

    async fn trim(&self, options: TrimOptions) -> Trimmed {
        self.spawner.trim(options).await
    }
}
