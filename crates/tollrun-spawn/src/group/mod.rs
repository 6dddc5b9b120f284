//! The spawner that confines nothing: a session of its own, and care in ending it.

mod leader;
#[cfg_attr(not(target_os = "linux"), path = "members_unlisted.rs")]
mod members;
mod posix_spawn;
mod timer;
mod tree;

use std::path::Path;
use std::{env, io};

use async_trait::async_trait;
use nix::unistd::{AccessFlags, access};
use tollrun_completion::{Reason, Sandbox};
use tollrun_policy::Tier;

use crate::unix::{self, Exec, Pipes, SecretFiles, ShellFile, secret_files};
use crate::{Child, Launch, LostRun, Report, SpawnError, Spawner};
use leader::Leader;
use tree::Group;

/// Runs a command in its own session and process group, with the host's rights.
///
/// It refuses any policy whose tier is not [`Tier::None`], so that it is never chosen by accident.
/// It uses `posix_spawn`, so its cost does not grow with the host's memory. It needs a tokio
/// runtime with I/O and time enabled. It cannot [hand over](Child::hand_over) what a command leaves
/// running; the sandbox's spawner can, in this tier too.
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
        unix::check_needs_no_sandbox(launch.policy())?;
        // If this future is dropped, so is the child that the thread makes, and that kills it.
        let child = on_a_blocking_thread(move || start(&launch)).await?;
        Ok(child.with_unenforced(unix::UNENFORCED_WITHOUT_A_SANDBOX))
    }

    async fn kill_survivors(&self, run: &LostRun) -> Result<Report, SpawnError> {
        let run = run.clone();
        on_a_blocking_thread(move || {
            if let Some(tag) = &run.tag {
                secret_files::remove_left_by(tag);
                ShellFile::remove_left_by(tag, &env::temp_dir());
            }
            #[cfg(target_os = "linux")]
            return crate::unix::lost::kill_survivors(&run);
            #[cfg(not(target_os = "linux"))]
            Ok(Report::default())
        })
        .await
    }
}

async fn on_a_blocking_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, SpawnError> + Send + 'static,
) -> Result<T, SpawnError> {
    let done = tokio::task::spawn_blocking(work).await;
    done.map_err(|error| SpawnError::failed(Reason::from_error(&error)))?
}

/// It blocks while it looks for the program, and until that has been executed.
fn start(launch: &Launch) -> Result<Child, SpawnError> {
    if leader::host_discards_wait_statuses() {
        return Err(SpawnError::failed(
            "this process ignores SIGCHLD, so no exit status could be read; restore the default",
        ));
    }
    let mut variables = launch.variables();
    let secret_files = SecretFiles::write(launch, &mut variables)?;
    let mut shell_file = ShellFile::create(launch, &env::temp_dir())?;
    let exec = Exec::new(launch, &variables, shell_file.as_mut())?;
    let (mut pipes, ends) = Pipes::open(launch).map_err(SpawnError::cannot_start)?;
    let spawned = exec
        .locate()
        .and_then(|program| posix_spawn::spawn(&program, &exec, &ends, pipes.terminal()));
    drop(ends);
    let pid = match spawned.map_err(io::Error::from) {
        Ok(pid) => pid,
        Err(error) => {
            // The same errors can come from entering the directory.
            check_directory(launch.directory())?;
            if error.kind() == io::ErrorKind::NotFound && exec.locate().is_ok() {
                return Ok(exec.child_without_an_interpreter(launch, Sandbox::None));
            }
            let child = exec.failed_child(&error, launch, Sandbox::None);
            return child.ok_or_else(|| SpawnError::cannot_start(error));
        }
    };
    let open_input = pipes.take_open_input(pid.as_raw_pid());
    let (stdin, output, watch) = pipes.into_parts();
    let group = Group::new(Leader::new(pid), watch, launch.timeout());
    let child = Child::new(group, output, Sandbox::None).with_stdin(stdin);
    let child = child.with_open_input(open_input).with_shell_file(shell_file);
    #[cfg(target_os = "linux")]
    let child = child.with_trace(crate::unix::trace_of(pid.as_raw_pid()));
    Ok(match secret_files {
        Some(files) => child.keeping(files),
        None => child,
    })
}

fn check_directory(directory: &Path) -> Result<(), SpawnError> {
    access(&directory.join("."), AccessFlags::X_OK).map_err(|errno| {
        SpawnError::failed(format!(
            "{directory:?} cannot be entered: {}; choose another",
            errno.desc()
        ))
    })
}
