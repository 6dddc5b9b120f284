//! The spawner that users see. It is the same on every system.

use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use async_trait::async_trait;
use tollrun_egress::Egress;
use tollrun_policy::Tier;
use tollrun_spawn::{
    Child, Environment, EnvironmentOptions, Launch, LostRun, ProcessGroupSpawner, Report,
    SpawnError, Spawner, TrimOptions, Trimmed,
};

use crate::Diagnosis;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
use crate::linux::Host;
#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
use crate::unsupported::Host;

/// Starts each command in the tier that its policy asks for, or refuses it.
///
/// [`Tier::Auto`] takes the stronger of `full` and `landlock`, which need Linux on x86-64 or arm64.
/// [`Tier::None`] goes to the [`ProcessGroupSpawner`]. It needs a tokio runtime with I/O and time
/// enabled.
#[derive(Clone, Debug)]
pub struct SandboxSpawner {
    host: Arc<Host>,
}

impl SandboxSpawner {
    /// A spawner that keeps package caches in `state_dir`, and hides that directory from commands.
    pub fn new(state_dir: impl AsRef<Path>) -> Self {
        Self::new_with_egress(state_dir, Egress::new())
    }

    /// The same, with another way for the host to reach the allowed domains.
    pub fn new_with_egress(state_dir: impl AsRef<Path>, egress: Egress) -> Self {
        Self { host: Arc::new(Host::new(state_dir.as_ref(), egress)) }
    }

    /// Runs a small command in each tier, and says what worked.
    pub async fn diagnose(&self) -> Diagnosis {
        self.host.diagnose().await
    }
}

#[async_trait]
impl Spawner for SandboxSpawner {
    async fn spawn(&self, launch: Launch) -> Result<Child, SpawnError> {
        match launch.policy().tier() {
            Tier::None => ProcessGroupSpawner::new().spawn(launch).await,
            _ => self.host.spawn(launch).await,
        }
    }

    async fn prepare(
        &self,
        options: EnvironmentOptions,
    ) -> Result<Option<Box<dyn Environment>>, SpawnError> {
        match options.policy().tier() {
            Tier::None if !(options.is_session() && Host::CAN_HAND_OVER) => Ok(None),
            _ => self.host.prepare(options).await.map(Some),
        }
    }

    async fn kill_survivors(&self, run: &LostRun) -> Result<Report, SpawnError> {
        self.host.clear_up_after(run).await;
        ProcessGroupSpawner::new().kill_survivors(run).await
    }

    async fn remove_unused(&self, since: SystemTime) {
        self.host.remove_unused(since).await;
    }

    async fn trim(&self, options: TrimOptions) -> Trimmed {
        self.host.trim(options).await
    }
}
