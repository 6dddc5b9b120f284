//! The directories in which each workspace's caches are kept.

use std::fs::{DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use sha2::{Digest, Sha256};

/// `1` is the version of the layout.
pub(crate) const STORES: &str = "caches/1";

pub(crate) fn of(state: &Path, workspace: &Path) -> PathBuf {
    let digest = Sha256::digest(workspace.as_os_str().as_encoded_bytes());
    let name = digest.iter().take(16).fold(0, |name: u128, &byte| name << 8 | u128::from(byte));
    state.join(STORES).join(format!("{name:032x}"))
}

/// Marks a store as used now, and keeps it from being removed while the result is open.
pub(crate) fn occupy(store: &Path) -> io::Result<File> {
    make_directories(store)?;
    let directory = File::open(store)?;
    directory.lock_shared()?;
    directory.set_modified(SystemTime::now()).map(|()| directory)
}

pub(crate) fn make_directories(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}
