//! The directory of the holders' sockets. Only its owner can enter it.
//!
//! | file | what it is |
//! |---|---|
//! | `lock` | A starting holder locks it, so that a session gets only one. Callers [prove](tollrun_socket::peer) their rights with it. |
//! | `HASH.sock` | A holder's socket. If nothing listens there, the holder was killed. |
//! | `HASH.ended` | Why a session has ended, if nobody asked for that. The next holder says so. |
//!
//! Every function here blocks.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::time::Duration;

use sha2::{Digest, Sha256};
use tollrun_completion::SessionName;

use crate::error::{MAX_SESSIONS, SessionError};

const SOCKET: &str = "sock";
const ENDED: &str = "ended";
/// After this long, nobody is told any more why a session ended.
const REMEMBER_ENDS_FOR: Duration = Duration::from_hours(7 * 24);

/// The place of one session's socket.
#[derive(Clone, Debug)]
pub(crate) struct Address(PathBuf);

/// A socket that this process has bound.
pub(crate) struct Bound {
    pub(crate) listener: UnixListener,
    pub(crate) file: SocketFile,
    /// Why the session before this one ended, unless it was told to.
    pub(crate) earlier_end: Option<String>,
}

pub(crate) struct SocketFile {
    address: Address,
    inode: u64,
}

/// A short text that stands for these parts.
pub(crate) fn hash(parts: &[&[u8]]) -> String {
    let digest = Sha256::digest(parts.join(&0));
    format!("{:024x}", digest.iter().take(12).fold(0, |it: u128, &byte| it << 8 | u128::from(byte)))
}

/// Opens the lock file for writing. It makes the directory if that is missing.
pub(crate) fn open_lock(directory: &Path) -> Result<File, SessionError> {
    let opened = tollrun_socket::open_lock(directory);
    opened.map_err(SessionError::cannot(format_args!("use the sessions in {directory:?}")))
}

/// Every socket in the directory, whether or not something listens there.
pub(crate) fn addresses(directory: &Path) -> Vec<Address> {
    files(directory).filter(|path| path.extension() == Some(SOCKET.as_ref())).map(Address).collect()
}

/// The nearest directory above `workspace` that has a session of this name. A user who has changed
/// directory most likely means that one.
pub(crate) fn namesake_above(
    directory: &Path,
    workspace: &Path,
    name: &SessionName,
) -> Option<PathBuf> {
    let is_held =
        |above: &&Path| matches!(Address::of(directory, above, name).connect(), Ok(Some(_)));
    workspace.ancestors().skip(1).find(is_held).map(Path::to_owned)
}

fn files(directory: &Path) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path())
}

impl Address {
    pub(crate) fn of(directory: &Path, workspace: &Path, name: &SessionName) -> Self {
        let hash = hash(&[workspace.as_os_str().as_encoded_bytes(), name.as_str().as_bytes()]);
        Self(directory.join(hash).with_extension(SOCKET))
    }

    /// It gives `None` if no holder listens here.
    pub(crate) fn connect(&self) -> Result<Option<UnixStream>, SessionError> {
        tollrun_socket::connect(&self.0)
            .map_err(SessionError::cannot(format_args!("reach {:?}", self.0)))
    }

    /// Binds the socket. It gives `None` if the session has a holder already.
    pub(crate) fn bind(&self, lock: &File) -> Result<Option<Bound>, SessionError> {
        lock.lock().map_err(SessionError::cannot("lock the sessions' directory"))?;
        let bound = self.bind_under_the_lock();
        // If this fails, the lock goes when this process ends.
        let _ = lock.unlock();
        bound
    }

    /// Removes what a session that has ended has left here, and says whether there was anything.
    pub(crate) fn clear(&self, lock: &File) -> Result<bool, SessionError> {
        lock.lock().map_err(SessionError::cannot("lock the sessions' directory"))?;
        let cleared = self.connect().map(|held| held.is_none() && self.take_remains().is_some());
        let _ = lock.unlock();
        cleared
    }

    fn bind_under_the_lock(&self) -> Result<Option<Bound>, SessionError> {
        if self.connect()?.is_some() {
            return Ok(None);
        }
        let directory = self.0.parent().unwrap_or(Path::new("/"));
        let is_old = |path: &Path| {
            let age = path.metadata().and_then(|it| it.modified()).map(|it| it.elapsed());
            matches!(age, Ok(Ok(age)) if age > REMEMBER_ENDS_FOR) && path.extension().is_some()
        };
        for old in
            files(directory).filter(|it| is_old(it)).map(|it| Self(it.with_extension(SOCKET)))
        {
            if matches!(old.connect(), Ok(None)) {
                old.take_remains();
            }
        }
        let others = addresses(directory);
        let held = || others.iter().filter(|other| matches!(other.connect(), Ok(Some(_)))).count();
        if others.len() >= MAX_SESSIONS && held() >= MAX_SESSIONS {
            return Err(SessionError::too_many());
        }

        let earlier_end = self.take_remains();
        let bind = || {
            let listener = tollrun_socket::listen(&self.0)?;
            let file = SocketFile { address: self.clone(), inode: self.0.metadata()?.ino() };
            Ok(Some(Bound { listener, file, earlier_end }))
        };
        bind().map_err(SessionError::cannot(format_args!("listen at {:?}", self.0)))
    }

    /// Removes the files of a session that has no holder, and says why that ended.
    fn take_remains(&self) -> Option<String> {
        let note = self.0.with_extension(ENDED);
        let why = fs::read_to_string(&note).ok();
        let _ = fs::remove_file(note);
        let was_killed = fs::remove_file(&self.0).is_ok();
        why.or_else(|| was_killed.then(|| "its holder was killed".to_owned()))
    }
}

impl SocketFile {
    /// Frees the session's name. `why` is left for the next holder to say.
    pub(crate) fn remove(self, why: Option<&str>) {
        let Address(path) = &self.address;
        // If the directory was removed meanwhile, a socket there is another holder's.
        if path.metadata().is_ok_and(|there| there.ino() == self.inode) {
            // Without the note, the next holder only says less.
            let _ = why.map(|why| fs::write(path.with_extension(ENDED), why));
            let _ = fs::remove_file(path);
        }
    }
}
