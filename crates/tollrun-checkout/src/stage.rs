//! The directories that checkouts are made in, and their removal.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::task::spawn_blocking;
use tollrun_completion::Reason;
use tollrun_spawn::unix::remove_tree;

use crate::CheckoutError;

const PREFIX: &str = "checkout-";
/// A stage is locked before anything is put in it, so an empty one may be about to be.
const TIME_TO_LOCK: Duration = Duration::from_mins(1);

/// The directory that checkouts are made in. Any number of processes may share it.
#[derive(Clone, Debug)]
pub struct Checkouts(PathBuf);

/// The directory that one checkout is made in. Dropping it removes that, and blocks meanwhile.
#[derive(Debug)]
pub struct Stage {
    pub(crate) path: PathBuf,
    /// This lock ends with the process, so a stage that is not locked has been abandoned.
    _lock: File,
}

impl Checkouts {
    /// Makes them in `directory`, which is created along with the first.
    pub fn new(directory: impl AsRef<Path>) -> Self {
        let directory = directory.as_ref();
        Self(std::path::absolute(directory).unwrap_or_else(|_| directory.to_owned()))
    }

    /// Makes an empty stage. It blocks while it does so.
    ///
    /// # Errors
    /// The directory cannot be written.
    pub fn stage(&self) -> Result<Stage, CheckoutError> {
        let make = || -> io::Result<Stage> {
            DirBuilder::new().recursive(true).mode(0o700).create(&self.0)?;
            let path = tempfile::TempDir::with_prefix_in(PREFIX, self.0.canonicalize()?)?.keep();
            let lock = File::open(&path)?;
            lock.lock().map(|()| Stage { path, _lock: lock })
        };
        make().map_err(|error| {
            let reason = format!("no checkout can be made in {:?}: {error}; mend that", self.0);
            CheckoutError::Failed(Reason::from(reason).with_source(error))
        })
    }

    /// Removes the stages of processes that have died. What stays is tried again next time.
    pub async fn remove_abandoned(&self) {
        let directory = self.0.clone();
        let sweep = move || {
            for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
                if entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes())
                    && !is_new(&entry.path())
                    && let Ok(stage) = File::open(entry.path())
                    && stage.try_lock().is_ok()
                {
                    remove_tree(&entry.path());
                }
            }
        };
        drop(spawn_blocking(sweep).await);
    }
}

fn is_new(stage: &Path) -> bool {
    let age = stage.metadata().and_then(|it| it.modified()).ok().and_then(|it| it.elapsed().ok());
    age.is_none_or(|age| age < TIME_TO_LOCK)
        && fs::read_dir(stage).is_ok_and(|mut it| it.next().is_none())
}

impl Stage {
    /// Removes it, with all that is in it.
    ///
    /// # Errors
    /// Some of it is still there.
    pub async fn remove(self) -> Result<(), CheckoutError> {
        let path = self.path.clone();
        let remove = move || {
            let path = self.path.clone();
            drop(self);
            path.exists()
        };
        if spawn_blocking(remove).await.unwrap_or(true) {
            let reason = format!("the checkout {path:?} could not be removed; gc will try again");
            return Err(CheckoutError::Failed(reason.into()));
        }
        Ok(())
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        remove_tree(&self.path);
    }
}
