//! One artifact's objects: `format`, which makes it exist, and its blocks, `1-0`, `1-1` and so on.
//!
//! The `1` is the format's version. Every block but the last is whole.

use std::ops::Range;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::aws::AmazonS3;
use object_store::path::Path;
use object_store::{Error, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, UpdateVersion};
use tokio::time::{Instant, sleep};
use tollrun_spool::{SpoolError, SpoolKey};

use crate::settings::TIME_TO_RETRY;

pub(crate) const BLOCK_BYTES: usize = 4 << 20;
const BLOCK: u64 = BLOCK_BYTES as u64;
const FORMAT: &str = "tollrun-spool-s3 1\n";
pub(crate) const MARKER: &str = "format";
const BLOCK_PREFIX: &str = "1-";
const PAUSE: Duration = Duration::from_millis(200);

pub(crate) struct Folder {
    pub(crate) bucket: AmazonS3,
    pub(crate) path: Path,
    pub(crate) key: SpoolKey,
}

impl Folder {
    /// Gives the marker's content.
    pub(crate) async fn create(&self) -> Result<Bytes, SpoolError> {
        // The second line tells this call's own try, whose answer was lost, from another's.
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
        let is_ours = insist(create).await.map_err(explain)?;
        is_ours.then_some(ours).ok_or_else(|| SpoolError::AlreadyExists(self.key.clone()))
    }

    /// Each write names the version that it replaces, so one that arrives late changes nothing.
    ///
    /// It gives `None`, and stores nothing, if the artifact with this `marker` has been deleted.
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
                // An earlier try got through after all.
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
        Ok(insist(write).await.map_err(explain)?.map(UpdateVersion::from))
    }

    pub(crate) async fn read(&self, mut range: Range<u64>) -> Result<Bytes, SpoolError> {
        let mut pieces = Vec::new();
        while !range.is_empty() {
            let (path, start) = (self.block(range.start / BLOCK), range.start % BLOCK);
            // A range that starts past the end fails like an outage, so the size is asked first.
            let block =
                self.if_present(&path, || self.bucket.head(&path)).await.map_err(explain)?;
            let size = block.map_or(0, |block| block.size);
            let wanted = size.saturating_sub(start).min(range.end - range.start);
            if wanted > 0 {
                pieces.push(
                    self.bucket.get_range(&path, start..start + wanted).await.map_err(explain)?,
                );
            }
            range.start = if size < BLOCK { range.end } else { range.start + wanted };
        }
        if pieces.is_empty() {
            self.check_format().await?;
        }
        Ok(if pieces.len() == 1 { pieces.swap_remove(0) } else { pieces.concat().into() })
    }

    pub(crate) async fn length(&self) -> Result<u64, SpoolError> {
        match self.list().await.map_err(explain)?.iter().filter_map(end_of_block).max() {
            Some(length) => Ok(length),
            None => self.check_format().await.map(|()| 0),
        }
    }

    /// The marker goes first, which tells a writer that is still open to add no block.
    pub(crate) async fn delete(&self) -> Result<(), SpoolError> {
        match self.bucket.delete(&self.marker()).await {
            Err(Error::NotFound { .. }) => {}
            deleted => deleted.map_err(explain)?,
        }
        let objects = self.list().await.map_err(explain)?;
        let paths = stream::iter(objects).map(|object| Ok(object.location));
        let mut deleted = self.bucket.delete_stream(paths.boxed());
        while deleted.try_next().await.map_err(explain)?.is_some() {}
        Ok(())
    }

    async fn list(&self) -> Result<Vec<ObjectMeta>, Error> {
        self.bucket.list(Some(&self.path)).try_collect().await
    }

    async fn check_format(&self) -> Result<(), SpoolError> {
        match self.read_marker().await.map_err(explain)? {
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
    number.checked_mul(BLOCK)?.checked_add(object.size)
}

/// The client does not repeat a conditional write whose connection broke. These are safe to repeat.
async fn insist<T, Try: Future<Output = Result<T, Error>>>(
    write: impl Fn() -> Try,
) -> Result<T, Error> {
    let deadline = Instant::now() + TIME_TO_RETRY;
    loop {
        match write().await {
            Err(error @ (Error::Generic { .. } | Error::Precondition { .. }))
                if !is_forbidden(&error) && Instant::now() < deadline =>
            {
                sleep(PAUSE).await;
            }
            written => return written,
        }
    }
}

/// The client gives a refused listing or deletion no error of its own kind.
fn is_forbidden(error: &Error) -> bool {
    matches!(error, Error::PermissionDenied { .. }) || error.to_string().contains("403 Forbidden")
}

#[expect(clippy::needless_pass_by_value, reason = "for `map_err`")]
pub(crate) fn explain(error: Error) -> SpoolError {
    // The answer's body can echo a token, so only its code is kept.
    let text = error.to_string();
    let (said, body) = text.split_once('<').unwrap_or((&text, ""));
    let code = body.split_once("<Code>").and_then(|(_, rest)| rest.split('<').next());
    let remedy = match error {
        Error::NotFound { .. } => "that the bucket exists",
        _ if is_forbidden(&error) => {
            "the keys, and that they have s3:ListBucket on the bucket, and s3:GetObject, \
             s3:PutObject and s3:DeleteObject below the prefix"
        }
        _ if code.is_some() => "the keys, their rights, and the spool's URL",
        _ => "that the store can be reached, and the spool's URL",
    };
    SpoolError::backend(format!("{said}{}; check {remedy}", code.unwrap_or_default()))
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_error_keeps_the_code_of_its_answer_and_no_token() {
        let source =
            "400: <?xml?><Error><Code>ExpiredToken</Code><Token-0>hunter2</Token-0>".into();
        let said = super::explain(super::Error::Generic { store: "S3", source }).to_string();
        assert!(said.contains("400: ExpiredToken; check the keys") && !said.contains("hunter2"));
    }
}
