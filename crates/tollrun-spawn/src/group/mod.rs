//! The spawner that confines nothing: a session of its own, and care in ending it.

mod leader;
#[cfg_attr(not(target_os = "linux"), path = "members_unlisted.rs")]
mod members;
mod posix_spawn;
mod tree;
#[cfg_attr(not(target_os = "linux"), path = "watchdog_unsupported.rs")]
mod watchdog;

use std::path::Path;

use async_trait::async_trait;
use nix::unistd::{AccessFlags, access};
use tollrun_completion::Sandbox;
use tollrun_policy::Tier;

use crate::kit::{
    Image, Pipes, Unrunnable, cannot_start, failed, remove_secret_files, write_secret_files,
};
use crate::{Child, Launch, LostRun, Report, SpawnError, Spawner};
use leader::Leader;
use tree::Group;

const UNENFORCED: [&str; 3] = ["filesystem", "network", "processes"];

/// Runs a command in its own session and process group, with the host's rights.
///
/// It refuses any policy whose tier is not [`Tier::None`], so that it is never chosen by accident.
/// It uses `posix_spawn`, so its cost does not grow with the host's memory. It needs a tokio
/// runtime with I/O and time enabled.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ProcessGroupSpawner {}

impl ProcessGroupSpawner {
    /// The spawner. It holds nothing.
    pub fn new() -> Self {
        Self::default()
    }
}

#[async_trait]
impl Spawner for ProcessGroupSpawner {
    async fn spawn(&self, launch: Launch) -> Result<Child, SpawnError> {
        let tier = launch.policy().tier();
        if tier != Tier::None {
            return Err(SpawnError::Refused(
                format!(
                    "the process-group spawner cannot give the sandbox tier `{tier}`; use the \
                     sandbox's spawner, or set the policy's tier to none"
                )
                .into(),
            ));
        }
        if let Some(key) = launch.policy().rule_needing_a_sandbox() {
            let remedy = "remove the rule, or choose a tier that confines";
            return Err(SpawnError::Refused(
                format!("{key} cannot be enforced without a sandbox; {remedy}").into(),
            ));
        }
        Ok(start(&launch)?.with_unenforced(UNENFORCED))
    }

    async fn kill_survivors(&self, run: &LostRun) -> Result<Report, SpawnError> {
        run.tag.as_deref().inspect(|tag| remove_secret_files(tag));
        #[cfg(target_os = "linux")]
        return crate::kit::kill_survivors(run).await;
        #[cfg(not(target_os = "linux"))]
        Ok(Report::default())
    }
}

fn start(launch: &Launch) -> Result<Child, SpawnError> {
    if leader::host_discards_wait_statuses() {
        return Err(failed(
            "this process ignores SIGCHLD, so no exit status could be read; restore the default",
        ));
    }
    let mut environment = launch.environment();
    let secret_files = write_secret_files(launch, &mut environment)?;
    let image = Image::of(launch, &environment)?;
    let (pipes, ends) = Pipes::open(launch).map_err(|error| cannot_start(&error))?;
    let spawned = image.locate().and_then(|program| posix_spawn::spawn(&program, &image, &ends));
    drop(ends);
    match spawned {
        Ok(pid) => {
            let (stdin, output, watch) = pipes.into_parts();
            let group = Group::new(Leader::new(pid), watch, launch.timeout());
            let child =
                Child::new(group, output, Sandbox::None).with_stdin(stdin).keeping(secret_files);
            #[cfg(target_os = "linux")]
            let child = child.with_trace(crate::kit::trace_of(pid.as_raw_pid()));
            Ok(child)
        }
        Err(errno) => {
            // The same errors can come from entering the directory.
            check_directory(launch.directory())?;
            let unrunnable = Unrunnable::of(errno).ok_or_else(|| cannot_start(&errno.into()))?;
            Ok(unrunnable.into_child(&image, launch, Sandbox::None))
        }
    }
}

fn check_directory(directory: &Path) -> Result<(), SpawnError> {
    access(&directory.join("."), AccessFlags::X_OK).map_err(|errno| {
        failed(format!("{directory:?} cannot be entered: {}; choose another", errno.desc()))
    })
}
