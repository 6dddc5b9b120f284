//! The command's `TMPDIR`, in the tier that has no private `/tmp`.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use tollrun_spawn::unix::remove_tree;

use crate::linux::locking::lock;

/// A private directory in the host's own `TMPDIR`. Dropping it removes it.
pub(crate) struct TemporaryDirectory(PathBuf);

/// Gives each run of a session the same directory.
#[derive(Default)]
pub(crate) struct SessionDirectory(Mutex<Option<Arc<TemporaryDirectory>>>);

impl TemporaryDirectory {
    pub(super) fn new() -> io::Result<Arc<Self>> {
        let mut private = tempfile::Builder::new();
        let made =
            private.prefix("tollrun-").permissions(Permissions::from_mode(0o700)).tempdir()?;
        let real = made.path().canonicalize()?;
        drop(made.keep());
        Ok(Arc::new(Self(real)))
    }

    /// It holds no links.
    pub(super) fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for TemporaryDirectory {
    fn drop(&mut self) {
        remove_tree(&self.0);
    }
}

impl SessionDirectory {
    /// It is made for the first run, and again if the host has cleared it away.
    pub(super) fn get(&self) -> io::Result<Arc<TemporaryDirectory>> {
        let mut kept = lock(&self.0);
        match kept.as_ref().filter(|directory| directory.0.is_dir()) {
            Some(directory) => Ok(Arc::clone(directory)),
            None => Ok(Arc::clone(kept.insert(TemporaryDirectory::new()?))),
        }
    }
}
