//! Appends to an artifact's file, and syncs it.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use tokio::task::{JoinHandle, spawn_blocking};

use super::blocking::{close_in_background, unblock};
use super::error::with_remedy;
use crate::{SpoolError, SpoolWriter};

/// Syncing along the way keeps the last sync short. A sync of gigabytes on a slow disk could take so
/// long that the runner would think that the store hangs.
const SYNC_EVERY_BYTES: usize = 128 << 20;

pub(super) struct FileWriter {
    /// `None` once the artifact is finished.
    unfinished: Option<Arc<File>>,
    unsynced_bytes: usize,
    /// A sync that runs beside the next writes. The kernel reports a failed write to only one sync,
    /// so this one's result must not be dropped.
    background_sync: Option<JoinHandle<io::Result<()>>>,
    directory: Arc<Path>,
}

#[async_trait]
impl SpoolWriter for FileWriter {
    async fn append(&mut self, bytes: Bytes) -> Result<(), SpoolError> {
        let file = self.unfinished.clone().ok_or(SpoolError::Finished)?;
        self.write(file, bytes).await.map_err(|error| with_remedy(&self.directory, error))
    }

    async fn finish(&mut self) -> Result<(), SpoolError> {
        let Some(file) = self.unfinished.clone() else {
            return Ok(());
        };
        let directory = Arc::clone(&self.directory);
        let synced = self
            .wait_for_background_sync()
            .await
            .and(unblock(move || sync(&file, &directory)).await);
        synced.map_err(|error| with_remedy(&self.directory, error))?;
        self.close();
        Ok(())
    }
}

impl Drop for FileWriter {
    fn drop(&mut self) {
        self.close();
    }
}

impl FileWriter {
    pub(super) fn new(file: File, directory: Arc<Path>) -> Self {
        Self {
            unfinished: Some(Arc::new(file)),
            unsynced_bytes: 0,
            background_sync: None,
            directory,
        }
    }

    fn close(&mut self) {
        if let Some(file) = self.unfinished.take() {
            close_in_background(file);
        }
    }

    async fn write(&mut self, file: Arc<File>, bytes: Bytes) -> io::Result<()> {
        self.unsynced_bytes += bytes.len();
        let file = unblock(move || (&*file).write_all(&bytes).map(|()| file)).await?;
        if self.unsynced_bytes >= SYNC_EVERY_BYTES {
            self.wait_for_background_sync().await?;
            (self.unsynced_bytes, self.background_sync) =
                (0, Some(spawn_blocking(move || file.sync_data())));
        }
        Ok(())
    }

    async fn wait_for_background_sync(&mut self) -> io::Result<()> {
        let Some(background_sync) = self.background_sync.take() else { return Ok(()) };
        background_sync.await?
    }
}

/// Makes both the file's bytes and its name durable.
fn sync(file: &File, directory: &Path) -> io::Result<()> {
    // Writes to a removed file succeed, so without this check the output would seem to be stored.
    if file.metadata()?.nlink() == 0 {
        return Err(io::Error::new(ErrorKind::NotFound, "the artifact was removed meanwhile"));
    }
    file.sync_data()?;
    File::open(directory)?.sync_all()
}
