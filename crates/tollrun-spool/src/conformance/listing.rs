//! The rules for [`SpoolStore::list`](crate::SpoolStore::list). A store that cannot list passes.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, SystemTime};

use futures_util::StreamExt;
use futures_util::future::try_join_all;

use super::handles::{Checked, with_timeout};
use super::probe::{CALLS_AT_ONCE, Probe, sample};
use crate::{Listed, SpoolKey};

/// More than one page of an object store, which has 1,000.
const MANY: usize = 1100;
/// How far a store's clock may be from this machine's. S3 allows as much.
const CLOCK_SKEW: Duration = Duration::from_mins(15);

pub(super) async fn a_listing_describes_each_artifact_once(probe: &Probe<'_>) -> Checked {
    if probe.store.reading.list().is_none() {
        return Ok(());
    }
    let (start, large) = (SystemTime::now(), probe.more_than_buffered()?);
    let finished = probe.put(&sample(large, 18)).await?;
    let (unfinished, _writer) = probe.start(&sample(100, 19)).await?;
    let empty: SpoolKey = format!("{finished}.streams").parse()?;
    probe.create_as(&empty).await?.finish().await?;
    let deleted = probe.put(&sample(100, 20)).await?;
    probe.store.delete(&deleted).await?;

    let listed = list(probe, [&finished, &unfinished, &empty, &deleted]).await?;
    if listed.contains_key(&deleted) {
        return Err("a deleted artifact is listed".into());
    }
    let readable = 100_u64.saturating_sub(probe.store.max_buffered());
    for (kind, key, bytes) in [
        ("a finished", &finished, large as u64..=large as u64),
        ("an unfinished", &unfinished, readable..=100),
        ("an empty", &empty, 0..=0),
    ] {
        let seen = listed.get(key).ok_or_else(|| format!("{kind} artifact is not listed"))?;
        if !bytes.contains(&seen.bytes) {
            return Err(format!("{kind} artifact of {bytes:?} bytes is listed as {seen:?}").into());
        }
        // Garbage collection assumes that no run is writing an artifact that looks old.
        if !(start - CLOCK_SKEW..SystemTime::now() + CLOCK_SKEW).contains(&seen.modified) {
            return Err(format!("{kind} artifact of just now is listed as {seen:?}").into());
        }
    }
    Ok(())
}

pub(super) async fn a_long_listing_is_complete(probe: &Probe<'_>) -> Checked {
    if probe.store.reading.list().is_none() {
        return Ok(());
    }
    let keys: Vec<SpoolKey> = (0..MANY).map(|_| SpoolKey::generate()).collect();
    for some in keys.chunks(CALLS_AT_ONCE) {
        try_join_all(some.iter().map(|key| probe.create_as(key))).await?;
    }
    match list(probe, &keys).await?.len() {
        MANY => Ok(()),
        listed => Err(format!("{listed} of {MANY} artifacts are listed").into()),
    }
}

/// What the listing says of `keys`. The store may hold any number of other artifacts.
async fn list<'k>(
    probe: &Probe<'_>,
    keys: impl IntoIterator<Item = &'k SpoolKey>,
) -> Checked<HashMap<SpoolKey, Listed>> {
    let (keys, mut found) = (HashSet::<_>::from_iter(keys), HashMap::new());
    let mut listing = probe.store.reading.list().ok_or("the store lists only at times")?;
    while let Some(listed) = with_timeout(async { listing.next().await.transpose() }).await? {
        if keys.contains(&listed.key)
            && let Some(twice) = found.insert(listed.key.clone(), listed)
        {
            return Err(format!("{} is listed twice", twice.key).into());
        }
    }
    Ok(found)
}
