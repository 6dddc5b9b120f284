//! The two files of a lease: one that its owner keeps locked, and a named pipe to reach the owner.
//!
//! The kernel lets go of the lock when the owner dies, so no clock and no pid is involved.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::sys::stat::Mode;
use tokio::net::unix::pipe::Receiver;
use tollrun_completion::RunId;

use crate::Interruption;

const PIPE_EXTENSION: &str = "bell";
/// The bytes that are sent through the pipe, one for each kind of [`Interruption`].
const STOP: u8 = b's';
const LOST: u8 = b'l';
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
    lock: File,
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
        let byte = if interruption == Interruption::Stop { STOP } else { LOST };
        // Without a pipe there is no owner to tell, and a full pipe already holds a message.
        match self.open_pipe().and_then(|mut pipe| pipe.write_all(&[byte])) {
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
    pub(super) fn acquire(directory: &Path) -> io::Result<Self> {
        let token = RunId::generate().to_string();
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
        Ok(Self { token, files, pipe, lock })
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
            if let Ok(1) = self.pipe.try_read(&mut byte) {
                return if byte == [STOP] { Interruption::Stop } else { Interruption::Lost };
            }
        }
        std::future::pending().await
    }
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
