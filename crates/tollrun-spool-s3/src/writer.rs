use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use object_store::UpdateVersion;
use tokio::sync::Mutex;
use tollrun_spool::{SpoolError, SpoolWriter};

use crate::folder::{BLOCK_BYTES, Folder};

/// An open block is written whole each time, so a larger one waits longer: from 1 s to 4 s.
const BYTES_PER_SECOND_OF_WAITING: usize = 1 << 20;

pub(crate) struct Writer(pub(crate) Arc<Mutex<Upload>>);

pub(crate) struct Upload {
    folder: Folder,
    /// The content of the artifact's marker, which no other artifact under its key has.
    marker: Bytes,
    /// The upload that must never be behind this one.
    leader: Option<Arc<Mutex<Upload>>>,
    /// The open block's number and content, and how much of that is stored as which version.
    number: u64,
    open: Vec<u8>,
    stored: usize,
    version: Option<UpdateVersion>,
    has_timer: bool,
    is_finished: bool,
}

impl Writer {
    pub(crate) fn new(folder: Folder, marker: Bytes, leader: Option<Arc<Mutex<Upload>>>) -> Self {
        let upload = Upload {
            folder,
            marker,
            leader,
            number: 0,
            open: Vec::new(),
            stored: 0,
            version: None,
            has_timer: false,
            is_finished: false,
        };
        Self(Arc::new(Mutex::new(upload)))
    }
}

#[async_trait]
impl SpoolWriter for Writer {
    async fn append(&mut self, mut bytes: Bytes) -> Result<(), SpoolError> {
        let mut upload = self.0.lock().await;
        if upload.is_finished {
            return Err(SpoolError::Finished);
        }
        while !bytes.is_empty() {
            let room = BLOCK_BYTES - upload.open.len();
            upload.open.extend_from_slice(&bytes.split_to(room.min(bytes.len())));
            if upload.open.len() == BLOCK_BYTES {
                upload.flush().await?;
                upload.open.clear();
                (upload.number, upload.stored, upload.version) = (upload.number + 1, 0, None);
            }
        }
        if !std::mem::replace(&mut upload.has_timer, true) {
            tokio::spawn(flush_soon(Arc::clone(&self.0), upload.open.len()));
        }
        Ok(())
    }

    async fn finish(&mut self) -> Result<(), SpoolError> {
        let mut upload = self.0.lock().await;
        upload.flush().await?;
        (upload.is_finished, upload.open) = (true, Vec::new());
        Ok(())
    }
}

impl Upload {
    async fn flush(&mut self) -> Result<(), SpoolError> {
        if self.open.len() > self.stored {
            if let Some(leader) = &self.leader {
                flush(leader).await?;
            }
            let bytes = Bytes::copy_from_slice(&self.open);
            let write = self.folder.write(&self.marker, self.number, bytes, self.version.clone());
            self.version = write.await?;
            self.stored = self.open.len();
        }
        Ok(())
    }
}

pub(crate) fn flush(upload: &Mutex<Upload>) -> BoxFuture<'_, Result<(), SpoolError>> {
    Box::pin(async { upload.lock().await.flush().await })
}

/// Lets readers see the last words of a command that has gone quiet.
async fn flush_soon(shared: Arc<Mutex<Upload>>, open_bytes: usize) {
    let wait = Duration::from_secs(1 + (open_bytes / BYTES_PER_SECOND_OF_WAITING) as u64);
    loop {
        tokio::time::sleep(wait).await;
        let mut upload = shared.lock().await;
        // A failure loses nothing while the writer lives, whose next flush reports it.
        if upload.flush().await.is_ok() || Arc::strong_count(&shared) == 1 {
            upload.has_timer = false;
            return;
        }
    }
}
