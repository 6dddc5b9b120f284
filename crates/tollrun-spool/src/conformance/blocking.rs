//! Finds calls that block their thread, by how long one poll of their future takes.
//!
//! A slow store is not a blocking one: its time passes between polls. A busy machine is not one
//! either: time spent waiting for a processor is taken off where the kernel reports it, and a call
//! counts only if it blocks in most of its tries.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::pin;
use std::time::{Duration, Instant};

use futures_util::StreamExt;

use super::handles::{Checked, with_timeout};
use super::probe::{Probe, sample};
use crate::SpoolKey;

/// Ends the message for a call that blocks. The suite recognises such a violation by it.
pub(super) const REMEDY: &str = "move such work to spawn_blocking";
const TRIES: usize = 7;
/// Hundreds of times what a poll that only computes needs for a few bytes.
const LONGEST_POLL: Duration = Duration::from_millis(20);

pub(super) async fn no_call_blocks_its_thread(probe: &Probe<'_>) -> Checked {
    let (mut polls, store) = (LongestPolls::default(), probe.store);
    for _ in 0..TRIES {
        let key = SpoolKey::generate();
        let mut writer = polls.measure("create", probe.create_as(&key)).await?;
        polls.measure("append", writer.append(sample(100, 16))).await?;
        polls.measure("finish", writer.finish()).await?;
        polls.measure("length", store.length(&key)).await?;
        polls.measure("read", store.read(&key, 0..100)).await?;
        let list = with_timeout(async {
            let Some(mut listing) = store.reading.list() else { return Ok(None) };
            listing.next().await.transpose()
        });
        polls.measure("list", list).await?;
        polls.measure("delete", store.delete(&key)).await?;
        let (_, unfinished) = probe.start(&sample(100, 17)).await?;
        polls.measure("dropping a writer", async { drop(unfinished) }).await;
    }
    polls.verdict()
}

/// For each kind of call, the longest poll of each try.
#[derive(Default)]
struct LongestPolls {
    by_call: BTreeMap<&'static str, Vec<Duration>>,
}

impl LongestPolls {
    async fn measure<T>(&mut self, name: &'static str, call: impl Future<Output = T>) -> T {
        let (mut call, mut longest) = (pin!(call), Duration::ZERO);
        let answer = poll_fn(|context| {
            // The clock is the real one, which also runs while tokio's is paused.
            let (waited, start) = (time_waiting_for_a_processor(), Instant::now());
            let polled = call.as_mut().poll(context);
            let elapsed = start.elapsed();
            let waited = time_waiting_for_a_processor().saturating_sub(waited);
            longest = longest.max(elapsed.saturating_sub(waited));
            polled
        })
        .await;
        self.by_call.entry(name).or_default().push(longest);
        answer
    }

    fn verdict(self) -> Checked {
        let blocking = self.by_call.into_iter().filter_map(|(name, mut tries)| {
            tries.sort_unstable();
            let median = *tries.get(tries.len() / 2)?;
            (median > LONGEST_POLL).then(|| format!("{name} held its thread for {median:.0?}"))
        });
        match blocking.collect::<Vec<_>>().join(", ") {
            none if none.is_empty() => Ok(()),
            seen => Err(format!("{seen}; {REMEDY}").into()),
        }
    }
}

/// How long this thread has been ready to run and not running. Zero where Linux does not say.
///
/// The file describes the thread that reads it, so this read cannot move to another thread. The
/// kernel answers it from memory.
fn time_waiting_for_a_processor() -> Duration {
    let statistics = std::fs::read_to_string("/proc/thread-self/schedstat").unwrap_or_default();
    let nanoseconds = statistics.split(' ').nth(1).and_then(|field| field.parse().ok());
    Duration::from_nanos(nanoseconds.unwrap_or(0))
}
