//! [`S3Store`], and its implementation of [`SpoolStore`].

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use async_trait::async_trait;
use bytes::Bytes;
use object_store::aws::AmazonS3;
use object_store::path::Path;
use tollrun_spool::{CreateOptions, Listing, SpoolError, SpoolKey, SpoolStore, SpoolWriter};

use crate::objects::{ArtifactObjects, BLOCK_BYTES};
use crate::writer::{Upload, Writer, flush};
use crate::{InvalidUrl, listing, settings};

/// The unfinished artifacts of this store, so that a new one can find the one that it
/// [follows](CreateOptions::follows).
type Uploads = HashMap<SpoolKey, Weak<tokio::sync::Mutex<Upload>>>;

/// Keeps artifacts below a prefix of a bucket that has conditional writes. Clones are the same store.
/// It needs a tokio runtime with I/O and time enabled.
#[derive(Clone)]
pub struct S3Store {
    bucket: AmazonS3,
    prefix: Path,
    lists_in_order: bool,
    paths: Vec<PathBuf>,
    uploads: Arc<Mutex<Uploads>>,
}

impl S3Store {
    /// Takes `s3://bucket/prefix`, perhaps with `?region=…&endpoint=…&profile=…`. Unless the URL has
    /// keys, as `key:secret@`, they come from where the AWS tools look: the `AWS_*` variables, the
    /// profile in the shared files, or the machine's role. Those files are read now, once,
    /// so this call blocks briefly. Make it at start-up, or in `spawn_blocking`.
    ///
    /// # Errors
    /// The URL cannot be read, or the profile is missing or of a kind that is not supported.
    pub fn from_url(url: &str) -> Result<Self, InvalidUrl> {
        let settings = settings::read(url)?;
        Ok(Self {
            bucket: settings.client()?,
            lists_in_order: settings.lists_in_order(),
            prefix: settings.prefix,
            paths: settings.paths,
            uploads: Arc::default(),
        })
    }

    fn uploads(&self) -> MutexGuard<'_, Uploads> {
        self.uploads.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn objects(&self, key: &SpoolKey) -> ArtifactObjects {
        ArtifactObjects {
            bucket: self.bucket.clone(),
            path: self.prefix.clone().join(key.as_str()),
            key: key.clone(),
        }
    }
}

#[async_trait]
impl SpoolStore for S3Store {
    async fn create(
        &self,
        key: &SpoolKey,
        options: CreateOptions,
    ) -> Result<Box<dyn SpoolWriter>, SpoolError> {
        let leader = options.follows.and_then(|leader| self.uploads().get(&leader)?.upgrade());
        if let Some(leader) = &leader {
            flush(leader).await?;
        }
        let objects = self.objects(key);
        let marker = objects.create().await?;
        let (writer, mut uploads) = (Writer::new(objects, marker, leader), self.uploads());
        uploads.retain(|_, upload| upload.strong_count() > 0);
        uploads.insert(key.clone(), Arc::downgrade(&writer.upload));
        Ok(Box::new(writer))
    }

    async fn read(&self, key: &SpoolKey, range: Range<u64>) -> Result<Bytes, SpoolError> {
        self.objects(key).read(range).await
    }

    async fn length(&self, key: &SpoolKey) -> Result<u64, SpoolError> {
        self.objects(key).length().await
    }

    async fn delete(&self, key: &SpoolKey) -> Result<(), SpoolError> {
        self.objects(key).delete().await
    }

    fn max_buffered(&self) -> u64 {
        BLOCK_BYTES as u64
    }

    fn paths(&self) -> Vec<PathBuf> {
        self.paths.clone()
    }

    fn list(&self) -> Option<Listing> {
        self.lists_in_order.then(|| listing::list(&self.bucket, self.prefix.clone()))
    }
}

impl fmt::Debug for S3Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("S3Store").field("prefix", &self.prefix.as_ref()).finish_non_exhaustive()
    }
}
