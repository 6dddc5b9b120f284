//! The runner's use of its spawner: hiding the stores, and keeping one environment for its runs.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use async_trait::async_trait;
use tokio::sync::OnceCell;
use tollrun_spawn::{
    Child, Environment, EnvironmentOptions, Launch, LostRun, Report, SpawnError, Spawner,
    TrimOptions, Trimmed,
};

/// A spawner or an environment that hides the stores' paths in every launch, a checkout's included.
pub(crate) struct Hiding<T: ?Sized> {
    pub(crate) inner: Box<T>,
    pub(crate) paths: Arc<[PathBuf]>,
}

#[async_trait]
impl Spawner for Hiding<dyn Spawner> {
    async fn spawn(&self, launch: Launch) -> Result<Child, SpawnError> {
        self.inner.spawn(launch.with_hidden(self.paths.iter().cloned())).await
    }

    async fn prepare(
        &self,
        options: EnvironmentOptions,
    ) -> Result<Option<Box<dyn Environment>>, SpawnError> {
        let Some(inner) = self.inner.prepare(options).await? else { return Ok(None) };
        Ok(Some(Box::new(Hiding { inner, paths: Arc::clone(&self.paths) })))
    }

    async fn kill_survivors(&self, run: &LostRun) -> Result<Report, SpawnError> {
        self.inner.kill_survivors(run).await
    }

    async fn is_listening(&self, trace: &str, port: u16) -> Option<bool> {
        self.inner.is_listening(trace, port).await
    }

    async fn remove_unused(&self, since: SystemTime) {
        self.inner.remove_unused(since).await;
    }

    async fn trim(&self, options: TrimOptions) -> Trimmed {
        self.inner.trim(options).await
    }
}

#[async_trait]
impl Environment for Hiding<dyn Environment> {
    async fn spawn(&self, launch: Launch) -> Result<Child, SpawnError> {
        self.inner.spawn(launch.with_hidden(self.paths.iter().cloned())).await
    }
}

/// The environment that a runner's runs share. It is prepared when the first of them needs it.
#[derive(Default)]
pub(crate) struct SharedEnvironment(OnceCell<Box<dyn Environment>>);

impl SharedEnvironment {
    /// After a failure, the next call tries again.
    pub(crate) async fn get_or_prepare(
        &self,
        spawner: &Arc<dyn Spawner>,
        options: EnvironmentOptions,
    ) -> Result<&dyn Environment, SpawnError> {
        let prepare = async || {
            let prepared = spawner.prepare(options).await?;
            Ok(prepared.unwrap_or_else(|| Box::new(Unprepared::new(spawner))))
        };
        self.0.get_or_try_init(prepare).await.map(Box::as_ref)
    }
}

/// Stands for the environment of a spawner that prepares none.
///
/// Such a spawner may share through `Commons`, or wrap one that does, so each launch gets those.
struct Unprepared {
    spawner: Arc<dyn Spawner>,
    #[expect(deprecated, reason = "see above")]
    commons: tollrun_spawn::Commons,
}

#[expect(deprecated, reason = "see above")]
impl Unprepared {
    fn new(spawner: &Arc<dyn Spawner>) -> Self {
        Self { spawner: Arc::clone(spawner), commons: tollrun_spawn::Commons::new() }
    }
}

#[async_trait]
impl Environment for Unprepared {
    #[expect(deprecated, reason = "see above")]
    async fn spawn(&self, launch: Launch) -> Result<Child, SpawnError> {
        self.spawner.spawn(launch.with_commons(Some(self.commons.clone()))).await
    }
}
