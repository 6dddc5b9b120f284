//! The two files of a lease: one that its owner keeps locked, and a named pipe to reach the owner.
//!
//! The kernel lets go of the lock when the owner dies, so no clock and no pid is involved. It also
//! closes the owner's end of the pipe, which wakes those who wait for the attempt.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use nix::sys::stat::Mode;
use tokio::io::Interest;
use tokio::net::unix::pipe::Receiver;
use tollrun_completion::{RunId, Signal};

use super::durability::Durability;
use crate::Interruption;

const PIPE_EXTENSION: &str = "bell";
/// The bytes that are sent through the pipe, one for each kind of [`Interruption`].
const STOP: u8 = b's';
const LOST: u8 = b'l';
/// This follows a signal's name, which has no lower-case letters.
const END_OF_SIGNAL: u8 = b'\n';
/// A token with this ending tells that its owner knows of signals. One that does not would take any
/// other byte than [`STOP`] for [`LOST`].
const TAKES_SIGNALS: &str = "-2";
/// A token starts with this if its attempt's intent is not synced.
const UNSYNCED: &str = "unsynced-";
/// A lock file is unlocked for a moment after it is created, so a sweep leaves new ones alone.
const MIN_AGE_TO_SWEEP: Duration = Duration::from_mins(1);

/// Where the files of one lease are, whoever holds it.
#[derive(Clone)]
pub(super) struct LockPath {
    path: PathBuf,
}

/// A lock that this process holds. Dropping it removes the files, and so may block.
pub(super) struct HeldLock {
    pub(super) token: String,
    files: LockPath,
    pipe: Receiver,
    /// What has come through the pipe of signals' names.
    signals: Mutex<String>,
    lock: File,
}

/// What the intent of the attempt with this token must survive.
pub(super) fn durability_of_intent(token: &str) -> Durability {
    if token.starts_with(UNSYNCED) { Durability::ProcessCrash } else { Durability::PowerLoss }
}

impl LockPath {
    pub(super) fn new(directory: &Path, token: &str) -> Self {
        // The token comes from the database, which may be damaged, so it must not leave the directory.
        Self { path: directory.join("leases").join(token.replace(['/', '.'], "_")) }
    }

    pub(super) fn is_held(&self) -> io::Result<bool> {
        match File::open(&self.path).map(|file| file.try_lock_shared()) {
            Ok(Err(TryLockError::WouldBlock)) => Ok(true),
            Ok(Ok(())) => Ok(false),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            Err(error) | Ok(Err(TryLockError::Error(error))) => Err(error),
        }
    }

    /// Sends `interruption` to the lease's owner.
    pub(super) fn send(&self, interruption: Interruption) -> io::Result<()> {
        self.write(&[if interruption == Interruption::Stop { STOP } else { LOST }])
    }

    pub(super) fn send_signal(&self, signal: &Signal) -> io::Result<()> {
        if !self.path.as_os_str().as_encoded_bytes().ends_with(TAKES_SIGNALS.as_bytes()) {
            let why = "an earlier release of tollrun runs this command, and takes no signal";
            return Err(io::Error::new(ErrorKind::Unsupported, why));
        }
        self.write(&[signal.as_str().as_bytes(), &[END_OF_SIGNAL]].concat())
    }

    /// Opens the pipe for [`closed_by_the_owner`]. It gives `None` if the owner has removed it.
    pub(super) fn listen(&self) -> io::Result<Option<Receiver>> {
        let open = |options: &mut OpenOptions| {
            options.custom_flags(nix::libc::O_NONBLOCK).open(self.pipe_path())
        };
        // Linux reports that a named pipe has no writer only to a reader that has seen one.
        match open(File::options().read(true))
            .and_then(|it| open(File::options().write(true)).and(Ok(it)))
        {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            opened => Receiver::from_file(opened?).map(Some),
        }
    }

    fn write(&self, message: &[u8]) -> io::Result<()> {
        // Without a pipe there is no owner to tell, and a full pipe already holds a message.
        match self.open_pipe().and_then(|mut pipe| pipe.write_all(message)) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::WouldBlock) => {
                Ok(())
            }
            sent => sent,
        }
    }

    /// A failure is ignored, because [`sweep`] removes what stays behind.
    pub(super) fn remove(&self) {
        let _ = fs::remove_file(self.pipe_path());
        let _ = fs::remove_file(&self.path);
    }

    fn pipe_path(&self) -> PathBuf {
        self.path.with_extension(PIPE_EXTENSION)
    }

    /// Opens the pipe for both reading and writing. That way the call does not wait for the other
    /// end, and a write never raises SIGPIPE.
    fn open_pipe(&self) -> io::Result<File> {
        File::options()
            .read(true)
            .write(true)
            .custom_flags(nix::libc::O_NONBLOCK)
            .open(self.pipe_path())
    }
}

impl HeldLock {
    pub(super) fn acquire(directory: &Path, intent: Durability) -> io::Result<Self> {
        let start = if intent == Durability::ProcessCrash { UNSYNCED } else { "" };
        let token = format!("{start}{}{TAKES_SIGNALS}", RunId::generate());
        let files = LockPath::new(directory, &token);
        DirBuilder::new().recursive(true).mode(0o700).create(directory.join("leases"))?;
        let create = || -> io::Result<(File, Receiver)> {
            let lock =
                File::options().write(true).create_new(true).mode(0o600).open(&files.path)?;
            lock.lock()?;
            nix::unistd::mkfifo(&files.pipe_path(), Mode::S_IRUSR | Mode::S_IWUSR)?;
            Ok((lock, Receiver::from_file(files.open_pipe()?)?))
        };
        let (lock, pipe) = create().inspect_err(|_| files.remove())?;
        Ok(Self { token, files, pipe, signals: Mutex::default(), lock })
    }

    /// Whether the lock file is still there. Once it is deleted, others take the attempt for lost.
    pub(super) fn exists(&self) -> io::Result<bool> {
        Ok(self.lock.metadata()?.nlink() > 0)
    }

    /// If this fails, closing the file releases the lock a moment later.
    pub(super) fn unlock(&self) {
        let _ = self.lock.unlock();
    }

    pub(super) fn remove_files(&self) {
        self.files.remove();
    }

    pub(super) async fn interruption(&self) -> Interruption {
        let mut byte = [0];
        while self.pipe.readable().await.is_ok() {
            match (self.pipe.try_read(&mut byte), byte) {
                (Ok(1), [STOP]) => return Interruption::Stop,
                (Ok(1), [LOST]) => return Interruption::Lost,
                (Ok(1), [byte]) => {
                    self.signals().push(byte.into());
                    if byte == END_OF_SIGNAL {
                        return Interruption::Signal;
                    }
                }
                _ => {}
            }
        }
        std::future::pending().await
    }

    pub(super) fn take_signals(&self) -> Vec<Signal> {
        std::mem::take(&mut *self.signals()).lines().flat_map(Signal::new).collect()
    }

    fn signals(&self) -> MutexGuard<'_, String> {
        self.signals.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Waits until the pipe has no writer. It reads nothing, because what is in there is for the owner.
pub(super) async fn closed_by_the_owner(pipe: &Receiver) -> io::Result<()> {
    while !pipe.ready(Interest::READABLE).await?.is_read_closed() {
        // This makes the runtime wait for the next event.
        let _ = pipe.try_io(|| Err::<(), _>(ErrorKind::WouldBlock.into()));
    }
    Ok(())
}

impl Drop for HeldLock {
    fn drop(&mut self) {
        self.remove_files();
    }
}

/// Removes the files of owners that died just before their claim, or just after settling.
pub(super) fn sweep(directory: &Path) {
    for entry in fs::read_dir(directory.join("leases")).into_iter().flatten().flatten() {
        let files = LockPath { path: entry.path() };
        let age = || entry.metadata().ok()?.modified().ok()?.elapsed().ok();
        if files.path.extension().is_none()
            && age() > Some(MIN_AGE_TO_SWEEP)
            && files.is_held().is_ok_and(|held| !held)
        {
            files.remove();
        }
    }
}
