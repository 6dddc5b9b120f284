//! Finds, starts, lists and ends holders.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::{Arc, Mutex, PoisonError};
use std::{fmt, thread};

use tollrun_completion::SessionName;
use tollrun_request::Timeout;

use super::connection::Connection;
use crate::error::SessionError;
use crate::info::SessionInfo;
use crate::protocol::{Startup, VERSION, frames};
use crate::socket::directory::{self, Address};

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
        let directory = Arc::clone(&self.directory);
        let connect = move || match address.connect()? {
            Some(stream) => Ok(Some((stream, directory::open_lock(&directory)?))),
            None => Ok(None),
        };
        match on_a_blocking_thread(connect).await? {
            Some((stream, lock)) => Connection::open(stream, &lock).await,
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

    /// Every session in the directory, by workspace and name.
    pub(crate) async fn list(&self) -> Result<Vec<SessionInfo>, SessionError> {
        let (directory, mut all) = (Arc::clone(&self.directory), Vec::new());
        for address in on_a_blocking_thread(move || Ok(directory::addresses(&directory))).await? {
            all.extend(self.connect(address).await?.map(|connection| connection.hello.session));
        }
        all.sort_by(|a, b| (&a.workspace, &a.name).cmp(&(&b.workspace, &b.name)));
        Ok(all)
    }

    /// Says whether there was such a session, or the remains of one.
    pub(crate) async fn end(
        &self,
        workspace: &Path,
        name: &SessionName,
    ) -> Result<bool, SessionError> {
        let (address, directory) = (self.address(workspace, name), Arc::clone(&self.directory));
        if let Some(connection) = self.connect(address.clone()).await? {
            return connection.end().await.map(|()| true);
        }
        let clear =
            move || Ok(directory.exists() && address.clear(&directory::open_lock(&directory)?)?);
        on_a_blocking_thread(clear).await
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
    let done = tokio::task::spawn_blocking(work).await;
    done.map_err(|error| SessionError::cannot("reach the session")(error.into()))?
}

impl fmt::Debug for Holders {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Holders").field("directory", &self.directory).finish_non_exhaustive()
    }
}
