//! The rules that need no race: each makes its calls, and knows every answer.

use std::ops::Range;

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::future::try_join_all;

use super::handles::{Checked, with_timeout};
use super::probe::{Probe, sample};
use crate::{CreateOptions, SpoolError, SpoolKey};

pub(super) async fn a_new_artifact_is_empty_and_readable(probe: &Probe<'_>) -> Checked {
    let key = SpoolKey::generate();
    // A store that remembers this answer would go on giving it.
    probe.expect_missing(&key).await?;
    let mut writer = probe.create_as(&key).await?;
    probe.expect_whole(&key, b"").await?;
    writer.finish().await?;
    probe.expect_whole(&key, b"").await
}

pub(super) async fn appended_bytes_come_back_in_order(probe: &Probe<'_>) -> Checked {
    let content = sample(100_000, 1);
    let (key, mut writer) = probe.start(&Bytes::new()).await?;
    let mut rest = content.clone();
    for size in [1, 0, 2, 4095, 0, 65_537, 1, 1] {
        writer.append(rest.split_to(size)).await?;
    }
    writer.append(rest).await?;
    writer.finish().await?;
    probe.expect_whole(&key, &content).await
}

/// Large enough to cross the part sizes of object stores.
pub(super) async fn a_large_artifact_comes_back_whole(probe: &Probe<'_>) -> Checked {
    let content = sample((17 << 20) + 3, 2);
    let (key, mut writer) = probe.start(&content.slice(..9 << 20)).await?;
    for chunk in content[9 << 20..].chunks(65_521) {
        writer.append(content.slice_ref(chunk)).await?;
    }
    writer.finish().await?;
    probe.expect_whole(&key, &content).await?;
    for border in (1..=17_usize).map(|mebibytes| mebibytes << 20) {
        let range = border as u64 - 2..border as u64 + 2;
        probe.expect_range(&key, range, &content[border - 2..border + 2]).await?;
    }
    Ok(())
}

pub(super) async fn a_range_is_cut_to_the_artifact(probe: &Probe<'_>) -> Checked {
    let key = probe.put(&Bytes::from_static(b"0123456789")).await?;
    for (start, end, expected) in [
        (0, 1, "0"),
        (3, 7, "3456"),
        (9, 10, "9"),
        (8, 11, "89"),
        (8, u64::MAX, "89"),
        (4, 4, ""),
        (7, 3, ""),
        (10, 12, ""),
        (u64::MAX - 1, u64::MAX, ""),
    ] {
        probe.expect_range(&key, Range { start, end }, expected.as_bytes()).await?;
    }
    Ok(())
}

/// An offset that is cut to fewer bits, or read as signed, lands within even a small artifact.
pub(super) async fn offsets_have_64_bits(probe: &Probe<'_>) -> Checked {
    let key = probe.put(&Bytes::from_static(b"0123456789")).await?;
    for far in [1 << 31, 1 << 32, 5 << 32, 1 << 48, 1 << 63] {
        probe.expect_range(&key, far..far + 4, b"").await?;
        probe.expect_range(&key, far - 4..far - 1, b"").await?;
        probe.expect_range(&key, 2..far + 4, b"23456789").await?;
    }
    Ok(())
}

pub(super) async fn an_unfinished_artifact_is_readable(probe: &Probe<'_>) -> Checked {
    let chunk_bytes = probe.more_than_buffered()?.div_ceil(3);
    let content = sample(chunk_bytes * 12, 3);
    let (key, mut writer) = probe.start(&Bytes::new()).await?;
    let mut readable = 0;
    for end in (1..=12).map(|chunks| chunks * chunk_bytes) {
        writer.append(content.slice(end - chunk_bytes..end)).await?;
        let now = probe.expect_prefix(&key, &content[..end]).await?;
        if now < readable {
            return Err(format!("the length shrank from {readable} to {now}").into());
        }
        readable = now;
    }
    writer.finish().await?;
    probe.expect_whole(&key, &content).await
}

pub(super) async fn a_dropped_writer_leaves_its_bytes(probe: &Probe<'_>) -> Checked {
    let content = sample(probe.more_than_buffered()?, 4);
    let (key, writer) = probe.start(&content).await?;
    drop(writer);
    probe.expect_prefix(&key, &content).await.map(drop)
}

pub(super) async fn an_artifact_is_never_ahead_of_the_one_that_it_follows(
    probe: &Probe<'_>,
) -> Checked {
    let content = sample(20, 13);
    let (first, mut leader) = probe.start(&content.slice(..10)).await?;
    let options = CreateOptions { follows: Some(first.clone()) };
    let mut follower = probe.create_with(&SpoolKey::generate(), options).await?;
    probe.expect_whole(&first, &content[..10]).await?;
    leader.append(content.slice(10..)).await?;
    follower.append(sample(probe.more_than_buffered()?, 14)).await?;
    probe.expect_whole(&first, &content).await
}

pub(super) async fn finishing_twice_changes_nothing(probe: &Probe<'_>) -> Checked {
    let content = sample(100, 5);
    let (key, mut writer) = probe.start(&content).await?;
    writer.finish().await?;
    writer.finish().await?;
    probe.expect_whole(&key, &content).await
}

pub(super) async fn a_finished_artifact_takes_no_more(probe: &Probe<'_>) -> Checked {
    let content = sample(100, 6);
    let (key, mut writer) = probe.start(&content).await?;
    writer.finish().await?;
    match writer.append(sample(1, 7)).await {
        Err(SpoolError::Finished) => probe.expect_whole(&key, &content).await,
        other => Err(format!("append gave {other:?}, and should give Finished").into()),
    }
}

pub(super) async fn a_key_is_created_once(probe: &Probe<'_>) -> Checked {
    let content = sample(100, 8);
    let (key, mut writer) = probe.start(&content).await?;
    for _unfinished_then_finished in 0..2 {
        match probe.store.swapped().create(&key, CreateOptions::default()).await.map(drop) {
            Err(SpoolError::AlreadyExists(_)) => writer.finish().await?,
            other => return Err(format!("a second create gave {other:?}").into()),
        }
    }
    probe.expect_whole(&key, &content).await
}

pub(super) async fn a_missing_artifact_is_not_found(probe: &Probe<'_>) -> Checked {
    probe.expect_missing(&SpoolKey::generate()).await
}

pub(super) async fn deleting_is_complete_and_repeatable(probe: &Probe<'_>) -> Checked {
    let finished = probe.put(&sample(100, 9)).await?;
    let (abandoned, _) = probe.start(&sample(100, 10)).await?;
    probe.expect_whole(&finished, &sample(100, 9)).await?;
    for key in [finished, abandoned] {
        probe.store.delete(&key).await?;
        probe.expect_missing(&key).await?;
        probe.store.delete(&key).await?;
        probe.create_as(&key).await?.finish().await?;
        probe.expect_whole(&key, b"").await?;
    }
    Ok(())
}

/// A run keeps a side artifact under its key and a suffix.
pub(super) async fn similar_keys_are_separate(probe: &Probe<'_>) -> Checked {
    let short = probe.put(&sample(10, 11)).await?;
    let long: SpoolKey = format!("{:a<128}", format!("{short}.a_b-")).parse()?;
    let content = sample(20, 12);
    let mut writer = probe.create_as(&long).await?;
    writer.append(content.clone()).await?;
    writer.finish().await?;
    probe.expect_whole(&short, &sample(10, 11)).await?;
    probe.store.delete(&short).await?;
    probe.expect_whole(&long, &content).await
}

/// Keys of the greatest length that differ in one place, and keys that differ in punctuation.
pub(super) async fn every_character_of_a_key_counts(probe: &Probe<'_>) -> Checked {
    let stem = SpoolKey::generate();
    let longest = format!("{stem:a<128}");
    let mut names = vec![longest.clone(), longest[..127].to_owned()];
    for place in [0, 32, 48, 64, 80, 96, 112, 127] {
        names.push(format!("{}z{}", &longest[..place], &longest[place + 1..]));
    }
    let endings = ["", ".", "..", ".a", ".b", "_a", "-a", "aa", "a", ".a.tmp", ".tmp"];
    names.extend(endings.map(|ending| format!("{stem}{ending}")));
    let keys = names.iter().map(|name| name.parse()).collect::<Result<Vec<SpoolKey>, _>>()?;
    for key in &keys {
        let mut writer = probe.create_as(key).await?;
        writer.append(key.to_string().into()).await?;
        writer.finish().await?;
    }
    // Each is deleted once it is read, so the later ones also show a delete that reaches too far.
    for key in &keys {
        probe.expect_whole(key, key.as_str().as_bytes()).await?;
        probe.store.delete(key).await?;
    }
    Ok(())
}

pub(super) async fn writers_at_once_do_not_mix(probe: &Probe<'_>) -> Checked {
    let write = |seed: u64| async move {
        let content = sample(50_000, seed);
        let (key, mut writer) = probe.start(&Bytes::new()).await?;
        for chunk in content.chunks(5000) {
            tokio::task::yield_now().await;
            writer.append(content.slice_ref(chunk)).await?;
        }
        writer.finish().await?;
        probe.expect_whole(&key, &content).await
    };
    try_join_all((100..116).map(write)).await.map(drop)
}

/// A store that cannot watch passes.
pub(super) async fn a_watch_announces_new_bytes(probe: &Probe<'_>) -> Checked {
    let (key, mut writer) = probe.start(&sample(1, 21)).await?;
    let Some(mut appends) = probe.store.reading.watch(&key).await else { return Ok(()) };
    for seed in [22, 23] {
        let before = probe.store.length(&key).await?;
        writer.append(sample(probe.more_than_buffered()?, seed)).await?;
        while with_timeout(async { Ok(appends.next().await) }).await?.is_some()
            && probe.store.length(&key).await? == before
        {}
    }
    Ok(())
}
