//! Buffers an artifact's last block, and uploads it when it is full or has waited a while.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use object_store::UpdateVersion;
use tokio::sync::Mutex;
use tollrun_spool::{SpoolError, SpoolWriter};

use crate::objects::{ArtifactObjects, BLOCK_BYTES};

/// The open block is uploaded whole each time. To limit that waste, the timer waits one more second
/// for each so many bytes in it, which makes 1 s to 4 s.
const BYTES_PER_SECOND_OF_WAITING: usize = 1 << 20;

pub(crate) struct Writer {
    /// It is shared with the timer, and with the uploads that follow this one.
    pub(crate) upload: Arc<Mutex<Upload>>,
}

pub(crate) struct Upload {
    objects: ArtifactObjects,
    /// The content of the artifact's marker, which no other artifact under its key has.
    marker: Bytes,
    /// The upload that must never be behind this one.
    leader: Option<Arc<Mutex<Upload>>>,
    /// The number of the open block, which is the last one and is not yet full.
    number: u64,
    /// The whole content of the open block.
    open: Vec<u8>,
    /// How many of those bytes are in S3 already.
    stored: usize,
    /// The version of the object that holds them.
    version: Option<UpdateVersion>,
    /// Whether a [`flush_soon`] task is waiting.
    has_timer: bool,
    is_finished: bool,
}

impl Writer {
    pub(crate) fn new(
        objects: ArtifactObjects,
        marker: Bytes,
        leader: Option<Arc<Mutex<Upload>>>,
    ) -> Self {
        let upload = Upload {
            objects,
            marker,
            leader,
            number: 0,
            open: Vec::new(),
            stored: 0,
            version: None,
            has_timer: false,
            is_finished: false,
        };
        Self { upload: Arc::new(Mutex::new(upload)) }
    }
}

#[async_trait]
impl SpoolWriter for Writer {
    async fn append(&mut self, mut bytes: Bytes) -> Result<(), SpoolError> {
        let mut upload = self.upload.lock().await;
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
            tokio::spawn(flush_soon(Arc::clone(&self.upload), upload.open.len()));
        }
        Ok(())
    }

    async fn finish(&mut self) -> Result<(), SpoolError> {
        let mut upload = self.upload.lock().await;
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
            let write = self.objects.write(&self.marker, self.number, bytes, self.version.clone());
            self.version = write.await?;
            self.stored = self.open.len();
        }
        Ok(())
    }
}

/// The future is boxed because it is recursive: an upload flushes its leader first.
pub(crate) fn flush(upload: &Mutex<Upload>) -> BoxFuture<'_, Result<(), SpoolError>> {
    Box::pin(async { upload.lock().await.flush().await })
}

/// Uploads the open block after a delay, so that readers see the latest output of a command that
/// has gone quiet.
async fn flush_soon(shared: Arc<Mutex<Upload>>, open_bytes: usize) {
    let wait = Duration::from_secs(1 + (open_bytes / BYTES_PER_SECOND_OF_WAITING) as u64);
    loop {
        tokio::time::sleep(wait).await;
        let mut upload = shared.lock().await;
        // After a failure, try again for as long as the writer lives. The bytes are still buffered,
        // and the writer's own next flush reports the failure if it lasts.
        if upload.flush().await.is_ok() || Arc::strong_count(&shared) == 1 {
            upload.has_timer = false;
            return;
        }
    }
}
