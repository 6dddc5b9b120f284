//! Finds, starts, lists and ends holders.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;
use std::{fmt, panic, thread};

use futures_util::future::join_all;
use tollrun_completion::SessionName;
use tollrun_request::Timeout;
use tollrun_socket::frames;

use super::connection::{Connection, PATIENCE};
use crate::directory::{self, Address};
use crate::error::{MORE_PROCESSES, SessionError};
use crate::info::Listed;
use crate::protocol::{Startup, VERSION};

/// A list does not wait long for a holder that is stopped.
const PATIENCE_FOR_A_LIST: Duration = Duration::from_secs(3);

/// Where the sockets of holders are, and how to start a holder. Clones are cheap.
#[derive(Clone)]
#[must_use]
pub struct Holders {
    directory: Arc<Path>,
    command: Arc<dyn Fn() -> Command + Send + Sync>,
    pub(super) stores: String,
    tied: Option<SessionName>,
    /// The standard input of the tied session's holder, which ends when this closes.
    tie: Arc<Mutex<Option<ChildStdin>>>,
}

impl Holders {
    /// The holders whose sockets are in `directory`, which sandboxes must hide. `command` is a program
    /// that calls [`hold`](crate::hold).
    pub fn new(
        directory: impl AsRef<Path>,
        command: impl Fn() -> Command + Send + Sync + 'static,
    ) -> Self {
        let directory = directory.as_ref();
        let directory = std::path::absolute(directory).unwrap_or_else(|_| directory.to_owned());
        let (directory, command) = (directory.into(), Arc::new(command));
        Self { directory, command, stores: directory::hash(&[]), tied: None, tie: Arc::default() }
    }

    /// Says which ledger and store the runs are to go to, in any words, if those can differ between the
    /// callers of one directory. A holder that was started with other words is not used.
    pub fn with_stores(self, description: &str) -> Self {
        Self { stores: directory::hash(&[description.as_bytes()]), ..self }
    }

    /// Ties the session of this name to this process, so that it ends when this process does. The name
    /// must be one that no other process starts.
    pub fn with_tied(self, name: SessionName) -> Self {
        Self { tied: Some(name), ..self }
    }

    /// Connects to the session's holder. It gives `None` if there is none.
    pub(super) async fn connect(
        &self,
        address: Address,
    ) -> Result<Option<Connection>, SessionError> {
        self.connect_within(address, PATIENCE).await
    }

    async fn connect_within(
        &self,
        address: Address,
        patience: Duration,
    ) -> Result<Option<Connection>, SessionError> {
        let directory = Arc::clone(&self.directory);
        let connect = move || match address.connect()? {
            Some(stream) => Ok(Some((stream, directory::open_lock(&directory)?))),
            None => Ok(None),
        };
        match on_a_blocking_thread(connect).await? {
            Some((stream, lock)) => Connection::open(stream, &lock, patience).await,
            None => Ok(None),
        }
    }

    pub(super) fn address(&self, workspace: &Path, name: &SessionName) -> Address {
        Address::of(&self.directory, workspace, name)
    }

    /// Returns once some holder listens for the session. If several start at once, all but one exit.
    pub(super) async fn start(
        &self,
        workspace: PathBuf,
        name: SessionName,
        idle_limit: Timeout,
    ) -> Result<(), SessionError> {
        let startup = Startup {
            protocol: VERSION,
            is_tied: self.tied.as_ref() == Some(&name),
            name,
            workspace: workspace.into(),
            directory: self.directory.as_os_str().to_owned(),
            stores: self.stores.clone(),
            idle_limit,
        };
        let holders = self.clone();
        on_a_blocking_thread(move || holders.start_and_wait(&startup)).await
    }

    /// Every session in the directory, or why its holder gives no answer.
    pub(crate) async fn list(&self) -> Result<Vec<Listed>, SessionError> {
        let directory = Arc::clone(&self.directory);
        let addresses = on_a_blocking_thread(move || Ok(directory::addresses(&directory))).await?;
        let ask = async |address| {
            let connection = self.connect_within(address, PATIENCE_FOR_A_LIST).await.transpose()?;
            Some(connection.map(|connection| connection.hello.session))
        };
        let mut all: Vec<Listed> =
            join_all(addresses.into_iter().map(ask)).await.into_iter().flatten().collect();
        all.sort_by_key(|it| it.as_ref().ok().map(|it| (it.workspace.clone(), it.name.clone())));
        Ok(all)
    }

    /// Keeps the session from being idle, until the future is dropped or the session ends.
    pub(crate) async fn keep_alive(&self, workspace: &Path, name: &SessionName) {
        if let Ok(Some(connection)) = self.connect(self.address(workspace, name)).await {
            connection.keep_alive().await;
        }
    }

    /// It also removes the remains of a session that has ended.
    pub(crate) async fn end(
        &self,
        workspace: &Path,
        name: &SessionName,
    ) -> Result<(), SessionError> {
        let (address, directory) = (self.address(workspace, name), Arc::clone(&self.directory));
        if let Some(connection) = self.connect(address.clone()).await? {
            return connection.end().await;
        }
        let (workspace, name) = (workspace.to_owned(), name.clone());
        on_a_blocking_thread(move || {
            if directory.exists() && address.clear(&directory::open_lock(&directory)?)? {
                return Ok(());
            }
            Err(match directory::namesake_above(&directory, &workspace, &name) {
                Some(above) => SessionError::new(format!(
                    "the session `{name}` belongs to the workspace {above:?}; end it from there"
                )),
                None => SessionError::not_found(&name, &workspace),
            })
        })
        .await
    }

    fn start_and_wait(&self, startup: &Startup) -> Result<(), SessionError> {
        // This process starts one holder at a time, so that the tie is to the one that has the session.
        let mut tie = self.tie.lock().unwrap_or_else(PoisonError::into_inner);
        if self.address(startup.workspace.as_ref(), &startup.name).connect()?.is_some() {
            return Ok(());
        }
        let mut command = (self.command)();
        // It must not keep the caller's directory in use.
        command
            .current_dir("/")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut holder =
            command.spawn().map_err(SessionError::cannot("start the session's holder"))?;
        let Ok(input) = introduce(&mut holder, startup) else {
            let ended =
                holder.wait_with_output().map_err(SessionError::cannot("start a holder"))?;
            let complaint = String::from_utf8_lossy(&ended.stderr);
            return Err(SessionError::new(
                match complaint.trim().trim_start_matches("tollrun: ") {
                    "" => {
                        format!("the session's holder ended at once ({}); try again", ended.status)
                    }
                    complaint => complaint.to_owned(),
                },
            ));
        };
        if startup.is_tied {
            *tie = Some(input);
        }
        holder.stderr = None;
        // Without this thread, the holder only stays a zombie until this process ends.
        drop(thread::Builder::new().name("tollrun-reap".to_owned()).spawn(move || holder.wait()));
        Ok(())
    }
}

/// Tells a new holder its session, and waits until it answers. It gives the holder's standard input.
fn introduce(holder: &mut Child, startup: &Startup) -> io::Result<ChildStdin> {
    let (mut input, mut output) =
        holder.stdin.take().zip(holder.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
    input.write_all(&frames::encode(startup, &[])?)?;
    output.read_exact(&mut [0]).map(|()| input)
}

pub(crate) async fn on_a_blocking_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, SessionError> + Send + 'static,
) -> Result<T, SessionError> {
    // tokio panics if it cannot start a first thread.
    let started =
        panic::catch_unwind(panic::AssertUnwindSafe(|| tokio::task::spawn_blocking(work)));
    let no_thread = |_| SessionError::new(format!("cannot start a thread{MORE_PROCESSES}"));
    let done = started.map_err(no_thread)?.await;
    done.map_err(|error| SessionError::cannot("reach the session")(error.into()))?
}

impl fmt::Debug for Holders {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Holders").field("directory", &self.directory).finish_non_exhaustive()
    }
}
