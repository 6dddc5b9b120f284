//! The sandbox on Linux.
//!
//! The host starts a small process of its own, [`init`], for each run. Meanwhile it lays the policy
//! over the file system ([`rules`]), which gives a map of [`zones`]. From that come the [`mounts`]
//! and the [`landlock`] rules, as steps for init to take. Init then starts the command under the
//! seccomp [`filter`], and stays to watch it. A run that shares, or has a way out, joins [`namespaces`]
//! that its [`network`] made beforehand.

mod caches;
mod doctor;
mod errand;
mod filter;
mod gap;
mod identity;
mod init;
mod landlock;
mod limits;
mod mounts;
mod namespaces;
mod network;
mod path_map;
mod plan;
mod process;
mod quarantine;
mod retention;
mod rules;
mod sockets;
mod start;
#[cfg(test)]
mod tests;
mod tree;
mod tripwires;
mod zones;

use std::collections::BTreeMap;
use std::ffi::{CString, OsString};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;
use std::{env, io};

use tollrun_completion::Sandbox;
use tollrun_egress::Egress;
use tollrun_policy::Tier;
use tollrun_spawn::kit::failed;
use tollrun_spawn::{Child, Launch, SpawnError, TrimOptions, Trimmed};

use crate::spawner::{no_sandbox, refusal};
use caches::Method;
use gap::Gap;
use landlock::Version;
use start::Setback;

type Environment = BTreeMap<OsString, OsString>;

#[derive(Debug)]
pub(crate) struct Host {
    state: PathBuf,
    home: Option<PathBuf>,
    landlock: Version,
    egress: Egress,
    /// The best way to give package caches that has not failed here.
    caches: Mutex<Method>,
}

impl Host {
    pub(crate) fn new(state_dir: &Path, egress: Egress) -> Self {
        Self {
            egress,
            state: std::path::absolute(state_dir).unwrap_or_else(|_| state_dir.to_owned()),
            home: env::home_dir().filter(|home| home.is_absolute()),
            landlock: Version::of_this_kernel(),
            caches: Mutex::default(),
        }
    }

    pub(crate) async fn spawn(self: &Arc<Self>, launch: Launch) -> Result<Child, SpawnError> {
        self.unblock(move |host| host.choose_and_start(&launch)).await?
    }

    pub(crate) async fn remove_unused(self: &Arc<Self>, since: SystemTime) {
        // What stays is tried again next time.
        let _ = self.unblock(move |host| retention::remove_unused(&host.state, since)).await;
    }

    pub(crate) async fn trim(self: &Arc<Self>, options: TrimOptions) -> Trimmed {
        self.unblock(move |host| retention::trim(&host.state, &options)).await.unwrap_or_default()
    }

    fn choose_and_start(&self, launch: &Launch) -> Result<Child, SpawnError> {
        let tier = launch.policy().tier();
        let choices: &[(Sandbox, Tier)] = match tier {
            Tier::Auto => &[(Sandbox::Full, Tier::Full), (Sandbox::Landlock, Tier::Landlock)],
            Tier::Full => &[(Sandbox::Full, tier)],
            Tier::Landlock => &[(Sandbox::Landlock, tier)],
            _ => return Err(refusal(format!("this sandbox has no tier `{tier}`; upgrade it"))),
        };
        let mut gaps = Vec::new();
        for &(sandbox, name) in choices {
            match self.start(launch, sandbox)? {
                Ok(child) => return Ok(child),
                Err(gap) => gaps.push(format!("the {name} tier {gap}")),
            }
        }
        Err(no_sandbox(&gaps.join(", and ")))
    }

    fn start(&self, launch: &Launch, sandbox: Sandbox) -> Result<Result<Child, Gap>, SpawnError> {
        let best = || self.caches.lock().unwrap_or_else(PoisonError::into_inner);
        let mut method = if sandbox == Sandbox::Full { *best() } else { Method::Variables };
        loop {
            match start::start(self, launch, sandbox, method) {
                Ok(child) => return Ok(Ok(child)),
                Err(Setback::Gap(gap)) => return Ok(Err(gap)),
                Err(Setback::Final(error)) => return Err(error),
                Err(Setback::Overlay(errno)) => {
                    method = method.next();
                    if gap::LASTING.contains(&errno) {
                        *best() = method;
                    }
                }
            }
        }
    }

    /// If this is dropped, so is the child that `work` makes, and that kills it.
    async fn unblock<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> Result<T, SpawnError> {
        let host = Arc::clone(self);
        let done = tokio::task::spawn_blocking(move || work(&host)).await;
        done.map_err(|error| failed(format!("the sandbox could not be started: {error}")))
    }

    /// It has to exist, or it could not be hidden.
    fn state(&self) -> io::Result<PathBuf> {
        caches::store::make_directories(&self.state)?;
        self.state.canonicalize()
    }

    fn bad_state(&self, error: &io::Error) -> SpawnError {
        failed(format!("state directory {:?}: {error}; mend that, or use another", self.state))
    }
}

/// A path with a NUL names no file, and neither does the empty string that it becomes.
fn c_path(path: impl AsRef<Path>) -> CString {
    CString::new(path.as_ref().as_os_str().as_encoded_bytes()).unwrap_or_default()
}
