//! Finds a running command's input by name, and lets other processes find this one's.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::io::BufReader;
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};
use tollrun_completion::Reason;
use tollrun_socket::{frames, peer};

use crate::protocol::{Greeting, Server, VERSION};
use crate::{Connection, RunInput};

/// Further senders wait. Each can make the host hold one send.
const MAX_CONNECTIONS: usize = 32;
/// A side that takes longer than this to say its first word is stopped or stuck.
const FIRST_WORD_WITHIN: Duration = Duration::from_secs(5);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(50);
/// A socket refuses connections for a moment after it is made, so only older ones are removed.
const MIN_AGE_TO_REMOVE: Duration = Duration::from_mins(1);
const UNTRUSTED: &str = "a run takes no input from a sandbox or from another user";

/// The inputs of running commands. Clones are the same. By default they are only this process's.
#[derive(Clone, Debug, Default)]
pub struct Inputs {
    own: Arc<Mutex<BTreeMap<String, RunInput>>>,
    directory: Option<Arc<Path>>,
}

/// The name of a command that is about to start. Senders from other processes wait until it is served.
#[derive(Debug)]
pub struct Listener {
    inputs: Inputs,
    name: String,
    socket: Option<Socket>,
}

/// An input that senders can find. Dropping it ends that input.
#[derive(Debug)]
#[must_use]
pub struct Serving {
    inputs: Inputs,
    name: String,
    input: RunInput,
    _file: Option<SocketFile>,
}

#[derive(Debug)]
struct Socket {
    listener: UnixListener,
    lock: File,
    file: SocketFile,
}

#[derive(Debug)]
struct SocketFile(PathBuf);

impl Inputs {
    /// Inputs that any of this user's processes can reach, by sockets in `directory`. Sandboxes must hide
    /// that.
    pub fn in_directory(directory: impl AsRef<Path>) -> Self {
        let directory = directory.as_ref();
        let directory = std::path::absolute(directory).unwrap_or_else(|_| directory.to_owned());
        Self { directory: Some(directory.into()), ..Self::default() }
    }

    /// Where the sockets are.
    pub fn directory(&self) -> Option<&Path> {
        self.directory.as_deref()
    }

    /// Takes a name that no other run has.
    ///
    /// # Errors
    /// The socket cannot be made.
    pub async fn listen(&self, name: &str) -> io::Result<Listener> {
        let mut socket = None;
        if let Some((directory, path)) = self.paths(name) {
            let bind = move || {
                let lock = tollrun_socket::open_lock(&directory)?;
                remove_those_of_dead_hosts(&directory);
                let listener = UnixListener::from_std(tollrun_socket::listen(&path)?)?;
                io::Result::Ok(Socket { listener, lock, file: SocketFile(path) })
            };
            socket = Some(spawn_blocking(bind).await?.map_err(|error| with_a_remedy(&error))?);
        }
        Ok(Listener { inputs: self.clone(), name: name.to_owned(), socket })
    }

    /// It gives `None` if no command on this machine has that input now.
    ///
    /// # Errors
    /// The command's host refuses this process, or does not answer.
    pub async fn connect(&self, name: &str) -> Result<Option<Connection>, Reason> {
        if let Some(input) = self.own().get(name) {
            return Ok(Some(Connection::in_this_process(input.clone())));
        }
        let Some((directory, path)) = self.paths(name) else { return Ok(None) };
        let connect = move || match tollrun_socket::connect(&path)? {
            Some(it) => {
                Ok(Some((UnixStream::from_std(it)?, tollrun_socket::open_lock(&directory)?)))
            }
            None => io::Result::Ok(None),
        };
        let connected = spawn_blocking(connect).await.map_err(io::Error::from).flatten();
        let cannot = |error| {
            Reason::from(format!("cannot reach the run's input: {error}")).with_source(error)
        };
        let Some((stream, lock)) = connected.map_err(cannot)? else { return Ok(None) };
        let stuck = "the run's host does not answer; continue it if it is stopped";
        timeout(FIRST_WORD_WITHIN, Connection::through(stream, &lock)).await.map_err(|_| stuck)?
    }

    fn paths(&self, name: &str) -> Option<(Arc<Path>, PathBuf)> {
        let directory = self.directory.clone()?;
        // The name may come from a damaged record, so it must not leave the directory.
        let path = directory.join(name.replace(['/', '.'], "_") + ".sock");
        Some((directory, path))
    }

    fn own(&self) -> MutexGuard<'_, BTreeMap<String, RunInput>> {
        self.own.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn with_a_remedy(error: &io::Error) -> io::Error {
    /// It has this number on every Unix.
    const EMFILE: i32 = 24;
    let remedy = match error.raw_os_error() {
        Some(EMFILE) => "raise `ulimit -n`",
        _ => "mend the state directory, or use another",
    };
    io::Error::new(error.kind(), format!("{error}; {remedy}"))
}

fn remove_those_of_dead_hosts(directory: &Path) {
    for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
        let (path, age) = (entry.path(), || entry.metadata().ok()?.modified().ok()?.elapsed().ok());
        if path.extension().is_some()
            && age() > Some(MIN_AGE_TO_REMOVE)
            && matches!(tollrun_socket::connect(&path), Ok(None))
        {
            drop(SocketFile(path));
        }
    }
}

impl Listener {
    /// Lets senders reach this input.
    pub fn serve(self, input: RunInput) -> Serving {
        let Self { inputs, name, socket } = self;
        inputs.own().insert(name.clone(), input.clone());
        let file = socket.map(|Socket { listener, lock, file }| {
            let input = input.clone();
            tokio::spawn(async move {
                tokio::select! {
                    () = input.until_over() => {}
                    () = accept(listener, lock.into(), &input) => {}
                }
            });
            file
        });
        Serving { inputs, name, input, _file: file }
    }
}

async fn accept(listener: UnixListener, lock: Arc<File>, input: &RunInput) {
    let room = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(permit) = Arc::clone(&room).acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            sleep(PAUSE_AFTER_FAILURE).await;
            continue;
        };
        let (lock, input) = (Arc::clone(&lock), input.clone());
        tokio::spawn(async move {
            // An error means only that this sender has gone.
            drop((converse(stream, &lock, input).await, permit));
        });
    }
}

async fn converse(stream: UnixStream, lock: &File, input: RunInput) -> io::Result<()> {
    // This comes first, while the sender's process id is least likely to have been reused.
    let is_trusted = peer::is_trusted(&stream);
    let proof = timeout(FIRST_WORD_WITHIN, peer::receive_proof(&stream, lock)).await?;
    let greeting: Greeting = match proof {
        Ok(true) if is_trusted => Ok(VERSION),
        Ok(_) => Err(UNTRUSTED.into()),
        Err(error) => {
            Err(format!("the process that runs it cannot take this call: {error}").into())
        }
    };
    let mut stream = BufReader::new(stream);
    frames::write(&mut stream, &greeting).await?;
    let mut server = Server { input, attached: None };
    while greeting.is_ok() {
        let (call, text) = tokio::select! {
            read = frames::read(&mut stream) => read?,
            () = server.input.until_over() => break,
        };
        frames::write(&mut stream, &server.answer(call, text).await).await?;
    }
    Ok(())
}

impl Serving {
    /// The input that is served.
    pub fn input(&self) -> &RunInput {
        &self.input
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        self.inputs.own().remove(&self.name);
        self.input.close();
    }
}

impl Drop for SocketFile {
    fn drop(&mut self) {
        // If this fails, a later run removes it.
        let _ = fs::remove_file(&self.0);
    }
}
