//! Moves what a command planted at a protected path out of the user's tree.
//!
//! Init has already given it a harmless name. It is kept and not deleted, because init cannot always
//! tell the command's file from one that the user made at the same moment.

use std::ffi::OsStr;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{AtFlags, CWD, Mode};
use tollrun_init::{AbsentPaths, Renamed};

use super::directories::make_directories;
use crate::linux::files;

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
        notes.push(keep(state, path, new_name));
    }
    if let count @ 1.. = absent.unrecorded() {
        notes.push(format!(
            "[sandbox] {count} more appeared, and were renamed to tollrun-quarantined-*"
        ));
    }
    notes
}

/// Does both init's part and the host's for one file, and gives the note.
pub(crate) fn take(state: &Path, path: &Path) -> String {
    let new_name = format!("tollrun-quarantined-{:016x}", RandomState::new().hash_one(path));
    let rename = || -> io::Result<()> {
        let (parent, name) = files::open_parent(path)?;
        Ok(rustix::fs::renameat(&parent, name, &parent, &new_name)?)
    };
    match rename() {
        Ok(()) => keep(state, path, new_name.as_ref()),
        Err(error) => format!(
            "[sandbox] protected path {path:?} appeared during the run, and cannot be moved: \
             {error}; look at it before you use git there"
        ),
    }
}

/// Moves out the file that was at `path` and now has `new_name`, and gives the note.
fn keep(state: &Path, path: &Path, new_name: &Path) -> String {
    let renamed = path.with_file_name(new_name);
    let kept = state.join(DIRECTORY).join(new_name).join(path.file_name().unwrap_or_default());
    let place = if move_out(&renamed, &kept).is_ok() { kept } else { renamed };
    format!(
        "[sandbox] protected path {path:?} appeared during the run, and was moved to \
         {place:?}; if it is yours, move it back before it expires with the output"
    )
}

/// It fails if the state directory is on another file system. Copying a command's files with the
/// host's rights is not worth the risk.
fn move_out(file: &Path, to: &Path) -> io::Result<()> {
    let (parent, name) = files::open_parent(file)?;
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
