//! Opens files with the host's rights, at paths that a command may be changing.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::time::{Duration, SystemTime};

use rustix::fs::{AtFlags, CWD, Mode, OFlags, ResolveFlags, StatxFlags, openat2, statx};
use tollrun_settings::MAX_BYTES;
use tollrun_spawn::unix::above_stdio;

/// Opens a regular file. `path` had no links when it was resolved, and must not have gained any.
pub(super) fn open_plain(path: &Path, flags: OFlags) -> io::Result<File> {
    // A named pipe would otherwise block the open.
    let flags = flags | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let mode =
        if flags.contains(OFlags::CREATE) { Mode::from_raw_mode(0o666) } else { Mode::empty() };
    let file = File::from(openat2(CWD, path, flags, mode, ResolveFlags::NO_SYMLINKS)?);
    if file.metadata()?.is_file() {
        Ok(file)
    } else {
        Err(io::Error::other("it is no regular file"))
    }
}

pub(super) fn read_plain(path: &Path) -> io::Result<Vec<u8>> {
    read(&open_plain(path, OFlags::RDONLY)?)
}

/// It stops one byte past the most that a settings file may have, which is enough to refuse it.
pub(super) fn read(file: &File) -> io::Result<Vec<u8>> {
    let mut content = Vec::new();
    file.take(MAX_BYTES as u64 + 1).read_to_end(&mut content).map(|_| content)
}

/// Opens the directory that holds `path`, on the same terms, and gives the name in it.
pub(super) fn open_parent(path: &Path) -> io::Result<(OwnedFd, &OsStr)> {
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    Ok((openat2(CWD, parent, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?, name))
}

/// When the file was made, if its file system records that. With musl, the standard library never asks.
pub(super) fn birth_of(path: &Path) -> Option<SystemTime> {
    let found = statx(CWD, path, AtFlags::empty(), StatxFlags::BTIME).ok()?;
    let time = Some(found.stx_btime).filter(|_| found.stx_mask & StatxFlags::BTIME.bits() != 0)?;
    SystemTime::UNIX_EPOCH.checked_add(Duration::new(time.tv_sec.try_into().ok()?, time.tv_nsec))
}

/// Opens one of a process's namespaces, such as `mnt`. It lasts for as long as the descriptor is open.
pub(super) fn open_namespace(pid: i32, kind: &str) -> io::Result<OwnedFd> {
    above_stdio(File::open(format!("/proc/{pid}/ns/{kind}"))?.into())
}
