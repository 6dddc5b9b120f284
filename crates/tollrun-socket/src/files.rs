//! The files of sockets, and their directory. Every function here blocks.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;

/// A socket's address has room for about this much of a path.
const LONGEST_ADDRESS: usize = 100;

/// Opens the directory's file `lock` for writing, which is a caller's [proof](crate::peer). It makes the
/// directory if that is missing.
///
/// # Errors
/// The directory cannot be made or written.
pub fn open_lock(directory: &Path) -> io::Result<File> {
    let mut options = File::options();
    options.append(true).create(true).mode(0o600);
    let open = || options.open(directory.join("lock"));
    match open() {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            DirBuilder::new().recursive(true).mode(0o700).create(directory).and_then(|()| open())
        }
        opened => opened,
    }
}

/// Gives a listener that does not block, and that only this user can reach.
///
/// # Errors
/// The path exists, or its directory cannot be written.
pub fn listen(path: &Path) -> io::Result<UnixListener> {
    let listener = with_a_short_path(path, |path| UnixListener::bind(path))?;
    fs::set_permissions(path, Permissions::from_mode(0o600))?;
    listener.set_nonblocking(true).map(|()| listener)
}

/// Gives a stream that does not block, or `None` if nothing listens there.
///
/// # Errors
/// The socket is out of this user's reach. On Linux, a listener whose backlog stays full gives
/// [`ErrorKind::TimedOut`].
pub fn connect(path: &Path) -> io::Result<Option<UnixStream>> {
    match with_a_short_path(path, connect_or_give_up) {
        Ok(stream) => stream.set_nonblocking(true).map(|()| Some(stream)),
        Err(it) if matches!(it.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused) => {
            Ok(None)
        }
        Err(error) => Err(error),
    }
}

/// While a listener's backlog is full, Linux has `connect` wait for as long as the socket's timeout for
/// sending allows. The standard library cannot set that before it connects.
#[cfg(target_os = "linux")]
fn connect_or_give_up(path: &Path) -> io::Result<UnixStream> {
    use std::time::Duration;

    use rustix::io::{Errno, retry_on_intr};
    use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

    /// A listener that is only busy makes room well within this time.
    const PATIENCE: Duration = Duration::from_secs(2);

    let socket =
        net::socket_with(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
    let (stream, address) = (UnixStream::from(socket), SocketAddrUnix::new(path)?);
    stream.set_write_timeout(Some(PATIENCE))?;
    match retry_on_intr(|| net::connect(&stream, &address)) {
        Ok(()) => Ok(stream),
        Err(Errno::AGAIN) => Err(io::Error::new(
            ErrorKind::TimedOut,
            "the process that listens there takes no more calls; kill it, or continue it if it is stopped",
        )),
        Err(error) => Err(error.into()),
    }
}

/// macOS does not wait for room in a backlog. It refuses the connection, just as if nothing listened.
#[cfg(not(target_os = "linux"))]
fn connect_or_give_up(path: &Path) -> io::Result<UnixStream> {
    UnixStream::connect(path)
}

/// Linux can reach a socket with a long path through a descriptor of its directory.
fn with_a_short_path<T>(path: &Path, work: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let is_too_long = cfg!(target_os = "linux") && path.as_os_str().len() > LONGEST_ADDRESS;
    let Some((directory, name)) = path.parent().zip(path.file_name()).filter(|_| is_too_long)
    else {
        return work(path);
    };
    let directory = File::open(directory)?;
    work(&Path::new("/proc/self/fd").join(directory.as_raw_fd().to_string()).join(name))
}
