//! The rules for calls that overlap, and for writers that outlive their artifact.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::{join, join_all, join3};
use tokio::task::yield_now;
use tokio::time::sleep;

use super::handles::{Checked, Writer, may_fail};
use super::probe::{Probe, sample};
use crate::{CreateOptions, SpoolError, SpoolKey};

const RACES: usize = 8;
/// How long a store that buffers is given to write in the background what it should not.
const BACKGROUND_FLUSH: Duration = Duration::from_secs(3);

/// Starts `call` after yielding so many times, which staggers calls that race within one task.
pub(super) async fn after_yields<T>(yields: usize, call: impl Future<Output = T>) -> T {
    for _ in 0..yields {
        yield_now().await;
    }
    call.await
}

/// Lets `racers` calls create `key` at once, `stagger` yields apart, and gives the winners' writers.
pub(super) async fn race_to_create(
    probe: &Probe<'_>,
    key: &SpoolKey,
    racers: usize,
    stagger: usize,
) -> Checked<Vec<Writer>> {
    probe.delete_afterwards(key);
    let create = |racer: usize| {
        let store = if racer.is_multiple_of(2) { probe.store } else { probe.store.swapped() };
        after_yields(racer * stagger, store.create(key, CreateOptions::default()))
    };
    let answers = join_all((0..racers).map(create)).await.into_iter();
    let winners = answers.filter(|answer| !matches!(answer, Err(SpoolError::AlreadyExists(_))));
    Ok(winners.collect::<Result<_, _>>()?)
}

pub(super) async fn one_of_racing_creates_wins(probe: &Probe<'_>) -> Checked {
    for race in 0..RACES {
        let (key, content) = (SpoolKey::generate(), sample(100, 21));
        let mut winners = race_to_create(probe, &key, 6, race % 3).await?;
        let [winner] = &mut winners[..] else {
            return Err(format!("{} of 6 racing creates got the key", winners.len()).into());
        };
        // The losers must have left the winner's artifact alone.
        winner.append(content.clone()).await?;
        winner.finish().await?;
        probe.expect_whole(&key, &content).await?;
    }
    Ok(())
}

/// How a reader finds out that there is more to read.
#[derive(Clone, Copy)]
enum Follower {
    AsksTheLength,
    OnlyReads,
}

/// Follows an artifact while it is written and finished, as `tollrun output --follow` does.
pub(super) async fn a_reader_sees_only_appended_bytes(probe: &Probe<'_>) -> Checked {
    let chunk_bytes = probe.more_than_buffered()?.div_ceil(4).max(50_000);
    let content = sample(chunk_bytes * 8 + 100, 22);
    let (key, mut writer) = probe.start(&Bytes::new()).await?;
    let is_over = AtomicBool::new(false);
    let write = async {
        let written = async {
            for (chunk, nth) in content.chunks(chunk_bytes).zip(0..) {
                writer.append(content.slice_ref(chunk)).await?;
                // Uneven pauses keep a store with a steady latency from being read in lockstep.
                sleep(Duration::from_millis(nth)).await;
            }
            writer.finish().await
        };
        let written = written.await;
        is_over.store(true, Ordering::Relaxed);
        written
    };
    let follow = async |follower: Follower| {
        let mut seen = 0;
        while !is_over.load(Ordering::Relaxed) {
            let length = match follower {
                Follower::AsksTheLength => Some(probe.store.length(&key).await?),
                Follower::OnlyReads => None,
            };
            seen = read_new_bytes(probe, &key, &content, seen, length).await?;
            next_turn().await;
        }
        Checked::Ok(())
    };
    let (written, by_length, by_reads) =
        join3(write, follow(Follower::AsksTheLength), follow(Follower::OnlyReads)).await;
    written?;
    by_length.and(by_reads)?;
    probe.expect_whole(&key, &content).await
}

/// Reads and checks the bytes after the first `seen`. If the store has just given a `length`, at
/// least that many must exist. Returns how many bytes have been seen now.
async fn read_new_bytes(
    probe: &Probe<'_>,
    key: &SpoolKey,
    content: &[u8],
    seen: usize,
    length: Option<u64>,
) -> Checked<usize> {
    let length = length.map_or(Ok(seen), usize::try_from)?;
    if length < seen {
        return Err(format!("the length shrank from {seen} to {length}").into());
    }
    let new = probe.store.read(key, seen as u64..u64::MAX).await?;
    let end = seen + new.len();
    if content.get(seen..end) != Some(&new[..]) {
        return Err(format!("during a write, {seen}..{end} held bytes that nobody appended").into());
    }
    if end < length {
        return Err(format!("the length was {length}, and then only {end} bytes were read").into());
    }
    Ok(end)
}

/// Waits until anything wakes this task, or else for a millisecond.
///
/// This gives a reader a turn at each of a writer's awaits. `yield_now` would do that too, but a task
/// that is always ready keeps paused time from advancing, and a writer that sleeps would never wake.
async fn next_turn() {
    let (mut timer, mut has_waited) = (pin!(sleep(Duration::from_millis(1))), false);
    poll_fn(|context| {
        if std::mem::replace(&mut has_waited, true) {
            Poll::Ready(())
        } else {
            timer.as_mut().poll(context)
        }
    })
    .await;
}

pub(super) async fn a_deleted_artifact_stays_deleted(probe: &Probe<'_>) -> Checked {
    let stays_deleted = async |key: &SpoolKey, after: &str| -> Checked {
        let missing = probe.expect_missing(key).await;
        missing.map_err(|seen| format!("after {after}, {seen}").into())
    };
    let delete_under_its_writer = async || -> Checked<(SpoolKey, Writer)> {
        let (key, writer) = probe.start(&sample(100, 23)).await?;
        probe.store.delete(&key).await?;
        Ok((key, writer))
    };

    let (appended, mut writer) = delete_under_its_writer().await?;
    may_fail(writer.append(sample(probe.more_than_buffered()?, 24)).await)?;
    stays_deleted(&appended, "its writer's append").await?;

    let (finished, mut writer) = delete_under_its_writer().await?;
    may_fail(writer.finish().await)?;
    stays_deleted(&finished, "its writer's finish").await?;

    let (dropped, writer) = delete_under_its_writer().await?;
    drop(writer);
    let (idle, _writer) = delete_under_its_writer().await?;
    if probe.store.max_buffered() > 0 {
        sleep(BACKGROUND_FLUSH).await;
    }
    stays_deleted(&dropped, "its writer was dropped").await?;
    stays_deleted(&idle, "a wait with its writer open").await?;

    for yields in 0..RACES {
        let (key, mut writer) = probe.start(&Bytes::new()).await?;
        let write = write_after_delete(&mut writer, sample(100, 25));
        let (written, deleted) = join(write, after_yields(yields, probe.store.delete(&key))).await;
        written?;
        deleted?;
        stays_deleted(&key, "a write that raced with the delete").await?;
    }
    Ok(())
}

pub(super) async fn an_old_writer_cannot_reach_a_new_artifact(probe: &Probe<'_>) -> Checked {
    let (key, mut old) = probe.start(&sample(100, 26)).await?;
    probe.store.delete(&key).await?;
    let (mut new, content) = (probe.create_as(&key).await?, sample(50, 27));
    new.append(content.clone()).await?;
    new.finish().await?;
    write_after_delete(&mut old, sample(100, 28)).await?;
    drop(old);
    probe.expect_whole(&key, &content).await
}

/// Appends and finishes, as a runner would that does not know of the delete. Either call may fail.
pub(super) async fn write_after_delete(writer: &mut Writer, bytes: Bytes) -> Checked {
    if may_fail(writer.append(bytes).await)?.is_some() {
        may_fail(writer.finish().await)?;
    }
    Ok(())
}
