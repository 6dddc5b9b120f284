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

/// Syncing along the way keeps the disk busy while the command still writes, and so keeps the last
/// sync short.
const START_A_SYNC_AFTER_BYTES: usize = 16 << 20;
/// Writes wait for the disk once they are this far ahead. A last sync of gigabytes could take so long
/// that the runner would think that the store hangs.
const WAIT_FOR_A_SYNC_AFTER_BYTES: usize = 128 << 20;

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
        self.finish_with(sync).await
    }

    async fn finish_without_sync(&mut self) -> Result<(), SpoolError> {
        self.finish_with(|_, _| Ok(())).await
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

    async fn finish_with(
        &mut self,
        sync: fn(&File, &Path) -> io::Result<()>,
    ) -> Result<(), SpoolError> {
        let Some(file) = self.unfinished.clone() else {
            return Ok(());
        };
        let directory = Arc::clone(&self.directory);
        let finish = move || check_that_it_exists(&file).and_then(|()| sync(&file, &directory));
        let finished = self.wait_for_background_sync().await.and(unblock(finish).await);
        finished.map_err(|error| with_remedy(&self.directory, error))?;
        self.close();
        Ok(())
    }

    fn close(&mut self) {
        if let Some(file) = self.unfinished.take() {
            close_in_background(file);
        }
    }

    async fn write(&mut self, file: Arc<File>, bytes: Bytes) -> io::Result<()> {
        self.unsynced_bytes += bytes.len();
        let file = unblock(move || (&*file).write_all(&bytes).map(|()| file)).await?;
        let is_syncing = self.background_sync.as_ref().is_some_and(|sync| !sync.is_finished());
        let due = if is_syncing { WAIT_FOR_A_SYNC_AFTER_BYTES } else { START_A_SYNC_AFTER_BYTES };
        if self.unsynced_bytes >= due {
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

/// Writes to a removed file succeed, so without this check the output would seem to be stored.
fn check_that_it_exists(file: &File) -> io::Result<()> {
    if file.metadata()?.nlink() == 0 {
        return Err(io::Error::new(ErrorKind::NotFound, "the artifact was removed meanwhile"));
    }
    Ok(())
}

/// Makes both the file's bytes and its name durable.
fn sync(file: &File, directory: &Path) -> io::Result<()> {
    file.sync_data()?;
    File::open(directory)?.sync_all()
}
