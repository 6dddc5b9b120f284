//! Moves what a command planted at a protected path out of the user's tree.
//!
//! Init has already given it a harmless name. It is kept and not deleted, because init cannot always
//! tell the command's file from one that the user made at the same moment.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Mode, OFlags, ResolveFlags};
use tollrun_spawn::Report;

use super::caches::store::make_directories;
use super::init::{AbsentPaths, Renamed};

/// In the state directory. `1` is the version of the layout: a directory for each file.
pub(super) const DIRECTORY: &str = "quarantine/1";

pub(super) struct Quarantine(PathBuf);

impl Quarantine {
    pub(super) fn new(state: &Path) -> Self {
        Self(state.join(DIRECTORY))
    }

    /// For when the command is gone. It adds a note for each file, and no denial, since the file
    /// may be the user's.
    pub(super) async fn collect(&self, absent: &AbsentPaths, report: &mut Report) {
        for Renamed { path, new_name } in absent.renamed() {
            let path = PathBuf::from(OsStr::from_bytes(path));
            let renamed = path.with_file_name(new_name.as_path());
            let kept = self.0.join(new_name.as_path()).join(path.file_name().unwrap_or_default());
            let (from, to) = (renamed.clone(), kept.clone());
            let moved = tokio::task::spawn_blocking(move || move_out(&from, &to)).await;
            let place = if matches!(moved, Ok(Ok(()))) { kept } else { renamed };
            report.diagnostics.push(format!(
                "[sandbox] protected path {path:?} appeared during the run, and was moved to \
                 {place:?}; if it is yours, move it back before it expires with the output"
            ));
        }
        if let count @ 1.. = absent.unrecorded() {
            report.diagnostics.push(format!(
                "[sandbox] {count} more appeared, and were renamed to tollrun-quarantined-*"
            ));
        }
    }
}

/// It fails if the state directory is on another file system. Copying a command's files with the
/// host's rights is not worth the risk.
fn move_out(file: &Path, to: &Path) -> io::Result<()> {
    let (parent, name) = file.parent().zip(file.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    // Another run in this workspace may have put a link on the way.
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    let parent = rustix::fs::openat2(CWD, parent, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?;
    rustix::fs::statat(&parent, name, AtFlags::SYMLINK_NOFOLLOW)?;
    let holder = to.parent().ok_or(io::ErrorKind::InvalidInput)?;
    make_directories(holder)?;
    let moved = rustix::fs::renameat(&parent, name, CWD, to);
    Ok(moved.inspect_err(|_| drop(std::fs::remove_dir(holder)))?)
}
