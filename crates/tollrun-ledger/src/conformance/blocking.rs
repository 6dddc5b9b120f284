//! Finds calls that block their thread, by how long one poll of their future takes.
//!
//! A slow ledger is not a blocking one: its time passes between polls. A busy machine is not one
//! either: time spent waiting for a processor is taken off where the kernel reports it, and a call
//! counts only if it blocks in most of its tries.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::pin;
use std::time::{Duration, Instant};

use tokio::time::timeout;
use tollrun_completion::Running;

use super::hosts::{Checked, Hosts, SHORT_WAIT, completion, early_expiry, new_details};
use crate::{Depth, Query, Selection};

/// Ends the message for a call that blocks. The suite recognises such a violation by it.
pub(super) const REMEDY: &str = "move such work to spawn_blocking";
const TRIES: usize = 7;
/// Hundreds of times what a poll that only computes needs for one record.
const LONGEST_POLL: Duration = Duration::from_millis(20);

pub(super) async fn blocking(hosts: &Hosts) -> Checked {
    let (mut polls, ledger) = (LongestPolls::default(), hosts.writer());
    for _ in 0..TRIES {
        let details = new_details();
        let (running, over) = (Running::new(&details), completion(&details, "over"));
        let lease = polls.measure("claim", hosts.claim(&details)).await?;
        polls.measure("record_intent", lease.record_intent(&running)).await?;
        polls.measure("record_start", lease.record_start(&running, None)).await?;
        polls.measure("interruption", timeout(SHORT_WAIT, lease.interruption())).await.ok();
        polls.measure("request_stop", ledger.request_stop(&details.id, details.attempt)).await?;
        polls.measure("settle_lost", ledger.settle_lost(&over)).await?;
        polls.measure("settle", lease.settle(&over)).await?;
        polls.measure("dropping a lease", async { drop(lease) }).await;
        let sequence = polls.measure("read", hosts.entry(&details)).await?.sequence;
        polls.measure("list", ledger.list(Query::new(Selection::All, 1))).await?;
        polls.measure("output_bytes", ledger.output_bytes()).await?;
        polls.measure("clear_output", ledger.clear_output(&[sequence])).await?;
        polls.measure("forget", ledger.forget(early_expiry())).await?;
        polls.measure("find_damage", ledger.find_damage(Depth::Quick)).await?;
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
