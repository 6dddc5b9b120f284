//! Reads and writes the objects that make up one artifact.
//!
//! The artifact exists as long as its marker does, an object named `format`. Its bytes are in blocks
//! named `1-0`, `1-1` and so on, where `1` is the format's version. Every block but the last is full.

use std::ops::Range;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::aws::AmazonS3;
use object_store::path::Path;
use object_store::{Error, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, UpdateVersion};
use tokio::time::{Instant, sleep};
use tollrun_spool::{SpoolError, SpoolKey};

use crate::error::{is_forbidden, with_remedy};
use crate::settings::RETRY_TIMEOUT;

pub(crate) const BLOCK_BYTES: usize = 4 << 20;
const BLOCK_LENGTH: u64 = BLOCK_BYTES as u64;
const FORMAT: &str = "tollrun-spool-s3 1\n";
pub(crate) const MARKER: &str = "format";
const BLOCK_PREFIX: &str = "1-";
const RETRY_PAUSE: Duration = Duration::from_millis(200);

pub(crate) struct ArtifactObjects {
    pub(crate) bucket: AmazonS3,
    pub(crate) path: Path,
    pub(crate) key: SpoolKey,
}

impl ArtifactObjects {
    /// Creates the marker, and returns its content.
    pub(crate) async fn create(&self) -> Result<Bytes, SpoolError> {
        // The second line is unique. If a retry finds the marker there, that line tells whether our
        // own earlier request wrote it and only the response was lost.
        let ours = Bytes::from(format!("{FORMAT}{}\n", SpoolKey::generate()));
        let create = || async {
            match self
                .bucket
                .put_opts(&self.marker(), ours.clone().into(), PutMode::Create.into())
                .await
            {
                Err(Error::AlreadyExists { .. }) => {
                    Ok(self.read_marker().await?.as_ref() == Some(&ours))
                }
                created => created.map(|_| true),
            }
        };
        let is_ours = retry(create).await.map_err(with_remedy)?;
        is_ours.then_some(ours).ok_or_else(|| SpoolError::AlreadyExists(self.key.clone()))
    }

    /// Stores block `number`, and returns its new version. The write is conditional on the version
    /// that it replaces, so an old request that arrives late cannot undo a newer one.
    ///
    /// Returns `None`, and stores nothing, if the artifact with this `marker` has been deleted.
    pub(crate) async fn write(
        &self,
        marker: &Bytes,
        number: u64,
        bytes: Bytes,
        replaced: Option<UpdateVersion>,
    ) -> Result<Option<UpdateVersion>, SpoolError> {
        let path = self.block(number);
        let put = |replaced: Option<UpdateVersion>| {
            let mode = replaced.map_or(PutMode::Create, PutMode::Update);
            self.bucket.put_opts(&path, bytes.clone().into(), mode.into())
        };
        let write = || async {
            if self.read_marker().await?.as_ref() != Some(marker) {
                return Ok(None);
            }
            let written = match put(replaced.clone()).await {
                // An earlier try succeeded, though its response was lost. Replace what it wrote.
                Err(Error::AlreadyExists { .. } | Error::Precondition { .. }) => {
                    let ObjectMeta { e_tag, version, .. } = self.bucket.head(&path).await?;
                    put(Some(UpdateVersion { e_tag, version })).await?
                }
                written => written?,
            };
            // A deletion that began meanwhile may have listed the blocks without this one.
            if replaced.is_none() && self.read_marker().await?.as_ref() != Some(marker) {
                return self.bucket.delete(&path).await.map(|()| None);
            }
            Ok(Some(written))
        };
        Ok(retry(write).await.map_err(with_remedy)?.map(UpdateVersion::from))
    }

    pub(crate) async fn read(&self, mut range: Range<u64>) -> Result<Bytes, SpoolError> {
        let mut pieces = Vec::new();
        while !range.is_empty() {
            let (path, start) =
                (self.block(range.start / BLOCK_LENGTH), range.start % BLOCK_LENGTH);
            // The client's error for a range past the end looks like an outage, so get the size first.
            let block =
                self.if_present(&path, || self.bucket.head(&path)).await.map_err(with_remedy)?;
            let size = block.map_or(0, |block| block.size);
            let wanted = size.saturating_sub(start).min(range.end - range.start);
            if wanted > 0 {
                pieces.push(
                    self.bucket
                        .get_range(&path, start..start + wanted)
                        .await
                        .map_err(with_remedy)?,
                );
            }
            range.start = if size < BLOCK_LENGTH { range.end } else { range.start + wanted };
        }
        if pieces.is_empty() {
            self.check_format().await?;
        }
        Ok(if pieces.len() == 1 { pieces.swap_remove(0) } else { pieces.concat().into() })
    }

    pub(crate) async fn length(&self) -> Result<u64, SpoolError> {
        match self.list().await.map_err(with_remedy)?.iter().filter_map(end_of_block).max() {
            Some(length) => Ok(length),
            None => self.check_format().await.map(|()| 0),
        }
    }

    /// Deletes the marker first, which tells a writer that is still open to add no more blocks.
    pub(crate) async fn delete(&self) -> Result<(), SpoolError> {
        match self.bucket.delete(&self.marker()).await {
            Err(Error::NotFound { .. }) => {}
            deleted => deleted.map_err(with_remedy)?,
        }
        let objects = self.list().await.map_err(with_remedy)?;
        let paths = stream::iter(objects).map(|object| Ok(object.location));
        let mut deleted = self.bucket.delete_stream(paths.boxed());
        while deleted.try_next().await.map_err(with_remedy)?.is_some() {}
        Ok(())
    }

    async fn list(&self) -> Result<Vec<ObjectMeta>, Error> {
        self.bucket.list(Some(&self.path)).try_collect().await
    }

    async fn check_format(&self) -> Result<(), SpoolError> {
        match self.read_marker().await.map_err(with_remedy)? {
            Some(marker) if marker.starts_with(FORMAT.as_bytes()) => Ok(()),
            Some(_) => Err(SpoolError::backend(format!(
                "the artifact {} is damaged, or from a newer release; upgrade tollrun",
                self.key
            ))),
            None => Err(SpoolError::NotFound(self.key.clone())),
        }
    }

    async fn read_marker(&self) -> Result<Option<Bytes>, Error> {
        let path = self.marker();
        self.if_present(&path, || async { self.bucket.get(&path).await?.bytes().await }).await
    }

    /// Gives `None` if the object that `request` asks for does not exist.
    ///
    /// S3 answers 403 for a missing object unless the caller may list the bucket. A right to list
    /// only one prefix may not count for that, so after a 403 the listing decides.
    async fn if_present<T, Request: Future<Output = Result<T, Error>>>(
        &self,
        path: &Path,
        request: impl Fn() -> Request,
    ) -> Result<Option<T>, Error> {
        match request().await {
            Err(Error::NotFound { .. }) => Ok(None),
            Err(Error::PermissionDenied { .. }) => {
                let is_listed = self.list().await?.iter().any(|object| object.location == *path);
                // It may have been written since the refusal.
                if is_listed { request().await.map(Some) } else { Ok(None) }
            }
            found => found.map(Some),
        }
    }

    fn marker(&self) -> Path {
        self.path.clone().join(MARKER)
    }

    fn block(&self, number: u64) -> Path {
        self.path.clone().join(format!("{BLOCK_PREFIX}{number}"))
    }
}

/// The artifact's length up to the end of this object, if it is a block.
pub(crate) fn end_of_block(object: &ObjectMeta) -> Option<u64> {
    let number: u64 = object.location.filename()?.strip_prefix(BLOCK_PREFIX)?.parse().ok()?;
    number.checked_mul(BLOCK_LENGTH)?.checked_add(object.size)
}

/// Repeats `write` through an outage. The client does not repeat a conditional write whose
/// connection broke, since it cannot know that this is safe. Ours are written to be repeated.
async fn retry<T, Try: Future<Output = Result<T, Error>>>(
    write: impl Fn() -> Try,
) -> Result<T, Error> {
    let deadline = Instant::now() + RETRY_TIMEOUT;
    loop {
        match write().await {
            Err(error @ (Error::Generic { .. } | Error::Precondition { .. }))
                if !is_forbidden(&error) && Instant::now() < deadline =>
            {
                sleep(RETRY_PAUSE).await;
            }
            written => return written,
        }
    }
}
