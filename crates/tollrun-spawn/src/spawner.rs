//! The interface that every way of starting commands has.

use std::sync::Arc;
use std::time::SystemTime;

use async_trait::async_trait;

use crate::unix::inspect;
use crate::{Child, Environment, EnvironmentOptions, Launch, LostRun, Report, SpawnError};

/// Starts commands.
#[async_trait]
pub trait Spawner: Send + Sync + 'static {
    /// Starts the command under the launch's policy, in an environment that it has to itself.
    ///
    /// A runner awaits this even if the run is cancelled meanwhile, and then stops the child. If
    /// the future is dropped all the same, it must kill whatever it has started.
    ///
    /// A program that is missing or cannot be executed is no error. As in a shell, it is a child
    /// that writes why and exits with 127 or 126.
    ///
    /// # Errors
    /// The command was not started.
    async fn spawn(&self, launch: Launch) -> Result<Child, SpawnError>;

    /// Prepares an environment that many runs can share.
    ///
    /// The default gives `None`, which means that this spawner has nothing to prepare. A runner then
    /// calls [`spawn`](Self::spawn) for each run. A spawner that wraps another can keep the default,
    /// and so sees every launch.
    ///
    /// # Errors
    /// No run could start in it. A runner tries again for its next run.
    async fn prepare(
        &self,
        _options: EnvironmentOptions,
    ) -> Result<Option<Box<dyn Environment>>, SpawnError> {
        Ok(None)
    }

    /// Kills what is provably left of a lost run on this machine, and waits until it is gone. The
    /// default suits a spawner whose processes cannot outlive their host.
    ///
    /// # Errors
    /// Some of it may still run, so no further attempt starts.
    async fn kill_survivors(&self, _run: &LostRun) -> Result<Report, SpawnError> {
        Ok(Report::default())
    }

    /// Whether a process of the child with this [trace](Child::with_trace) listens on a TCP port, or `None`
    /// if that cannot be told from here. The default knows the traces of this machine's processes on Linux.
    async fn is_listening(&self, trace: &str, port: u16) -> Option<bool> {
        let trace = trace.to_owned();
        tokio::task::spawn_blocking(move || inspect::is_listening(&trace, port)).await.ok()?
    }

    /// Removes what it keeps between runs, such as caches, if no run has used it since then.
    async fn remove_unused(&self, _since: SystemTime) {}

    /// Removes what it keeps between runs, by age and then by size, and counts that. It may have to
    /// look at every file. The default goes by age alone, and counts nothing.
    async fn trim(&self, options: TrimOptions) -> Trimmed {
        self.remove_unused(options.unused_since).await;
        Trimmed::default()
    }
}

/// What [`Spawner::trim`] is to remove. What a run is using always stays.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TrimOptions {
    /// All that no run has used since then.
    pub unused_since: SystemTime,
    /// And the least recently used of the rest, while there is more than this.
    pub most_bytes: u64,
}

impl TrimOptions {
    /// The two limits.
    pub fn new(unused_since: SystemTime, most_bytes: u64) -> Self {
        Self { unused_since, most_bytes }
    }
}

/// What [`Spawner::trim`] did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Trimmed {
    /// How many things it removed, such as the caches of one workspace.
    pub removed: u64,
    /// Their size.
    pub removed_bytes: u64,
    /// The size of what is left.
    pub kept_bytes: u64,
}

macro_rules! spawner_behind {
    ($pointer:ident) => {
        #[async_trait]
        impl<S: Spawner + ?Sized> Spawner for $pointer<S> {
            async fn spawn(&self, launch: Launch) -> Result<Child, SpawnError> {
                S::spawn(self, launch).await
            }

            async fn prepare(
                &self,
                options: EnvironmentOptions,
            ) -> Result<Option<Box<dyn Environment>>, SpawnError> {
                S::prepare(self, options).await
            }

            async fn kill_survivors(&self, run: &LostRun) -> Result<Report, SpawnError> {
                S::kill_survivors(self, run).await
            }

            async fn is_listening(&self, trace: &str, port: u16) -> Option<bool> {
                S::is_listening(self, trace, port).await
            }

            async fn remove_unused(&self, since: SystemTime) {
                S::remove_unused(self, since).await;
            }

            async fn trim(&self, options: TrimOptions) -> Trimmed {
                S::trim(self, options).await
            }
        }
    };
}

spawner_behind!(Arc);
spawner_behind!(Box);
