//! The directories in which each workspace's package caches, and the files of running shells, are kept.

use std::fs::{DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use sha2::{Digest, Sha256};

/// This is relative to the state directory. `1` is the version of the layout.
pub(super) const CACHES: &str = "caches/1";
/// This is relative to it too. Each file in there lasts only as long as its run.
pub(crate) const SHELL_FILES: &str = "shells";

/// The directory for this workspace's caches. It is named by a hash of the workspace's path.
pub(crate) fn caches_of(state: &Path, workspace: &Path) -> PathBuf {
    let digest = Sha256::digest(workspace.as_os_str().as_encoded_bytes());
    let name = digest.iter().take(16).fold(0, |name: u128, &byte| name << 8 | u128::from(byte));
    state.join(CACHES).join(format!("{name:032x}"))
}

/// Marks a directory of caches as used now, and keeps it from being removed while the result is open.
pub(crate) fn occupy(caches: &Path) -> io::Result<File> {
    make_directories(caches)?;
    let directory = File::open(caches)?;
    directory.lock_shared()?;
    directory.set_modified(SystemTime::now()).map(|()| directory)
}

/// Only their owner can enter them.
pub(crate) fn make_directories(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}
