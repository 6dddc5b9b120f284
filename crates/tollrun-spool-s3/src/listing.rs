//! Finds the artifacts among the objects below a prefix.

use std::time::SystemTime;

use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use object_store::aws::AmazonS3;
use object_store::path::Path;
use object_store::{Error, ObjectMeta, ObjectStore};
use tollrun_spool::{Listed, Listing, SpoolKey};

use crate::error::with_remedy;
use crate::objects::{MARKER, end_of_block};

/// S3 lists by name, so one artifact's objects come together, and only that one is held in memory.
pub(crate) fn list(bucket: &AmazonS3, prefix: Path) -> Listing {
    let objects = all_objects(bucket.clone(), prefix.clone()).map_err(with_remedy);
    let objects = objects.try_filter_map(move |object| {
        std::future::ready(Ok(key_of(&prefix, &object).map(|key| (key, object))))
    });
    Box::pin(stream::try_unfold(objects.boxed().fuse().peekable(), |mut objects| async move {
        while let Some((key, first)) = objects.try_next().await? {
            let (mut artifact, mut has_marker) =
                (Listed::new(key, 0, SystemTime::UNIX_EPOCH), false);
            let mut next = Some(first);
            while let Some(object) = next {
                has_marker |= object.location.filename() == Some(MARKER);
                artifact.bytes = artifact.bytes.max(end_of_block(&object).unwrap_or(0));
                artifact.modified = artifact.modified.max(object.last_modified.into());
                // Take the next object unless it is of another artifact. An error is taken too, so
                // that half an artifact is never listed.
                let same = std::pin::Pin::new(&mut objects)
                    .next_if(|next| !matches!(next, Ok((key, _)) if *key != artifact.key));
                next = same.await.transpose()?.map(|(_, object)| object);
            }
            // Objects without a marker are not ours. Listing them would let garbage collection delete
            // them.
            if has_marker {
                return Ok(Some((artifact, objects)));
            }
        }
        Ok(None)
    }))
}

/// `SeaweedFS` counts the empty directories of deleted objects towards a page, and then says that the
/// listing is complete. So a listing that has ended is resumed, until that finds nothing more.
fn all_objects(bucket: AmazonS3, prefix: Path) -> impl Stream<Item = Result<ObjectMeta, Error>> {
    let start = (bucket.list(Some(&prefix)), None::<Path>);
    stream::try_unfold(start, move |(mut objects, last)| {
        let (bucket, prefix) = (bucket.clone(), prefix.clone());
        async move {
            let mut next = objects.try_next().await?;
            if let (None, Some(last)) = (&next, &last) {
                objects = bucket.list_with_offset(Some(&prefix), last);
                // A store that ignores the offset would be listed for ever.
                next = objects.try_next().await?.filter(|object| object.location > *last);
            }
            Ok(next.map(|object| {
                let last = Some(object.location.clone());
                (object, (objects, last))
            }))
        }
    })
}

/// The key of the artifact that an object belongs to, if its path is `prefix/key/name`. Deeper
/// objects belong to another store, whose prefix is below this one's.
fn key_of(prefix: &Path, object: &ObjectMeta) -> Option<SpoolKey> {
    let parts: Vec<_> = object.location.prefix_match(prefix)?.collect();
    let [key, _] = parts.as_slice() else { return None };
    key.as_ref().parse().ok()
}
