//! Removes directories that a command has filled.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

/// Removes as much of a directory as it can. Unlike [`fs::remove_dir_all`], it also removes
/// directories that were made read-only, as Go and overlays leave them. It follows no link.
pub fn remove_tree(directory: &Path) {
    let mut pending = vec![directory.to_owned()];
    while let Some(next) = pending.pop() {
        if make_accessible(&next) {
            let entries = fs::read_dir(next).into_iter().flatten().flatten();
            let inner = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
            pending.extend(inner.map(|entry| entry.path()));
        }
    }
    let _ = fs::remove_dir_all(directory);
}

/// Gives the owner every right on a directory. It returns false if the path is no directory.
pub fn make_accessible(path: &Path) -> bool {
    let mode = path.symlink_metadata().ok().filter(fs::Metadata::is_dir).map(|it| it.mode());
    if let Some(mode) = mode.filter(|mode| mode & 0o700 != 0o700) {
        let _ = fs::set_permissions(path, Permissions::from_mode(mode | 0o700));
    }
    mode.is_some()
}
