//! Moves what a command planted at a protected path out of the user's tree.
//!
//! Init has already given it a harmless name. It is kept and not deleted, because init cannot always
//! tell the command's file from one that the user made at the same moment.

use std::ffi::OsStr;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{AtFlags, CWD, Mode, OFlags, ResolveFlags};
use tollrun_init::{AbsentPaths, Renamed};

use super::directories::make_directories;

/// This is relative to the state directory, and holds a directory for each file. `1` is the version of
/// that layout.
pub(super) const DIRECTORY: &str = "quarantine/1";

/// Moves the files that init has renamed, past the first `collected`, and counts them there. It gives a
/// note for each. They are not denials, since the file may be the user's.
pub(crate) fn collect(state: &Path, absent: &AbsentPaths, collected: &mut usize) -> Vec<String> {
    let mut notes = Vec::new();
    for Renamed { path, new_name } in absent.renamed().skip(*collected) {
        *collected += 1;
        let [path, new_name] = [path, new_name].map(|bytes| Path::new(OsStr::from_bytes(bytes)));
        let renamed = path.with_file_name(new_name);
        let kept = state.join(DIRECTORY).join(new_name).join(path.file_name().unwrap_or_default());
        let place = if move_out(&renamed, &kept).is_ok() { kept } else { renamed };
        notes.push(format!(
            "[sandbox] protected path {path:?} appeared during the run, and was moved to \
             {place:?}; if it is yours, move it back before it expires with the output"
        ));
    }
    if let count @ 1.. = absent.unrecorded() {
        notes.push(format!(
            "[sandbox] {count} more appeared, and were renamed to tollrun-quarantined-*"
        ));
    }
    notes
}

/// It fails if the state directory is on another file system. Copying a command's files with the
/// host's rights is not worth the risk.
fn move_out(file: &Path, to: &Path) -> io::Result<()> {
    let (parent, name) = file.parent().zip(file.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    // Another run in this workspace may have put a link on the way.
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let parent = rustix::fs::openat2(CWD, parent, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?;
    // The command may have taken its owner's rights on the directory away since init renamed the file.
    let mode = rustix::fs::fstat(&parent)?.st_mode;
    if mode & 0o300 != 0o300 && !rustix::process::geteuid().is_root() {
        let by_descriptor = format!("/proc/self/fd/{}", parent.as_raw_fd());
        rustix::fs::chmod(by_descriptor, Mode::from_raw_mode(mode | 0o700))?;
    }
    rustix::fs::statat(&parent, name, AtFlags::SYMLINK_NOFOLLOW)?;
    let holder = to.parent().ok_or(io::ErrorKind::InvalidInput)?;
    make_directories(holder)?;
    let moved = rustix::fs::renameat(&parent, name, CWD, to);
    Ok(moved.inspect_err(|_| drop(std::fs::remove_dir(holder)))?)
}
