//! The rules for calls that overlap.

use std::collections::BTreeSet;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Poll;
use std::time::Duration;

use futures_util::future::{join, join3, try_join_all};
use tokio::time::sleep;
use tollrun_completion::{Completion, Details, Running, Status};

use super::hosts::{
    Finding, Hosts, RACES, after_turns, claim, completion, first_hours, fresh, next, same,
};
use crate::{Entry, Lease, LedgerError, Query, Selection};

pub(super) async fn racing_claims(hosts: &Hosts) -> Finding {
    let mut details = fresh();
    for _ in 0..RACES {
        let bids = try_join_all(hosts.0.iter().map(|host| host.claim(claim(&details)))).await?;
        let winners: Vec<Box<dyn Lease>> = bids.into_iter().flatten().collect();
        same("winners", &winners.len(), &1)?;
        winners[0].settle(&completion(&details, "over")).await?;
        details = next(&details);
    }
    Ok(())
}

pub(super) async fn racing_finders(hosts: &Hosts) -> Finding {
    let all: Vec<Details> = (0..RACES).map(|_| fresh()).collect();
    let lose = async |details: &Details| hosts.lose(details, hosts.claim(details).await?).await;
    try_join_all(all.iter().map(lose)).await?;
    for details in &all {
        let views: Vec<Completion> =
            (0..hosts.0.len()).map(|nth| completion(details, &nth.to_string())).collect();
        let won =
            try_join_all(hosts.0.iter().zip(&views).map(|(host, view)| host.settle_lost(view)))
                .await?;
        let winners = views.into_iter().zip(won).filter(|(_, won)| *won);
        let winners: Vec<Status> = winners.map(|(view, _)| Status::Settled(view)).collect();
        same("the winners", &winners, &vec![hosts.entry(details).await?.status])?;
    }
    Ok(())
}

/// An owner's note of the start may still be under way when it settles.
pub(super) async fn racing_writes(hosts: &Hosts) -> Finding {
    for race in 0..RACES {
        let details = fresh();
        let (lease, running) = (hosts.claim(&details).await?, Running::new(&details));
        let views = ["one", "other"].map(|reason| completion(&details, reason));
        let (started, one, other) = join3(
            after_turns(race % 3, lease.record_start(&running, None)),
            after_turns(1, lease.settle(&views[0])),
            after_turns(1 + race / 5, lease.settle(&views[1])),
        )
        .await;
        took_effect(started)?;
        let won = views.into_iter().zip([took_effect(one)?, took_effect(other)?]);
        let winners: Vec<Status> =
            won.filter(|(_, won)| *won).map(|(view, _)| Status::Settled(view)).collect();
        same("the winners", &winners, &vec![hosts.entry(&details).await?.status])?;
    }
    Ok(())
}

fn took_effect(write: Result<(), LedgerError>) -> Finding<bool> {
    match write {
        Err(LedgerError::LeaseLost) => Ok(false),
        write => Ok(write.map(|()| true)?),
    }
}

pub(super) async fn racing_runs(hosts: &Hosts) -> Finding {
    let before = hosts.0[1].output_bytes().await?;
    let all: Vec<Details> = hosts.0.iter().map(|_| fresh()).collect();
    let runs = hosts.0.iter().zip(&all).map(|(host, details)| async move {
        let lease = host.claim(claim(details)).await?.ok_or("a claim that was due was refused")?;
        lease.settle(&completion(details, "over")).await?;
        Finding::Ok(hosts.entry(details).await?.sequence)
    });
    let sequences = BTreeSet::from_iter(try_join_all(runs).await?);
    same("different sequences", &sequences.len(), &all.len())?;
    let added: u64 = all.iter().map(|details| details.output_bytes).sum();
    same("the total", &hosts.0[1].output_bytes().await?, &(before + added))
}

/// Either the retry is claimed and the id stays, or the id is forgotten and the claim refused.
pub(super) async fn racing_collectors(hosts: &Hosts) -> Finding {
    for race in 0..RACES {
        let (first, bystander) = (fresh(), fresh());
        hosts.expired(&first).await?;
        hosts.expired(&bystander).await?;
        let collectors = hosts.0[1..3].iter().map(|host| host.forget(first_hours()));
        let retry = after_turns(race % 5, hosts.0[0].claim(claim(&next(&first))));
        let (forgotten, lease) = join(after_turns(1, try_join_all(collectors)), retry).await;
        let (forgotten, lease) = (forgotten?.iter().sum::<u64>(), lease?);
        // A collector may leave an id that another call is busy with.
        let forgotten = forgotten + hosts.0[1].forget(first_hours()).await?;
        same("ids forgotten", &forgotten, &if lease.is_some() { 1 } else { 2 })?;
        for attempt in [first.attempt, next(&first).attempt] {
            let is_kept = hosts.0[1].read(&first.id, Some(attempt)).await?.is_some();
            same(&format!("attempt {attempt} is kept"), &is_kept, &lease.is_some())?;
        }
        if let Some(lease) = lease {
            lease.settle(&completion(&next(&first), "over")).await?;
        }
    }
    Ok(())
}

/// Another host reads and lists all the while. It must see each write wholly or not at all.
pub(super) async fn torn_reads(hosts: &Hosts) -> Finding {
    for race in 0..RACES / 2 {
        let (details, is_over) = (fresh(), AtomicBool::new(false));
        let write = async {
            let written = write_and_read_back(hosts, &details).await;
            is_over.store(true, Ordering::Relaxed);
            written
        };
        let watch = async {
            let mut seen = Vec::new();
            while !is_over.load(Ordering::Relaxed) {
                seen.push(if race % 2 == 0 {
                    hosts.0[2].read(&details.id, None).await?
                } else {
                    let newest = hosts.0[2].list(Query::new(Selection::All, 1)).await?.pop();
                    newest.filter(|entry| entry.status.details().id == details.id)
                });
                seen.dedup();
                next_turn().await;
            }
            Finding::Ok(seen)
        };
        let (written, seen) = join(write, watch).await;
        let (_lease, states) = written?;
        let mut states = states.iter();
        if let Some(torn) = seen?.iter().find(|seen| !states.any(|state| state == *seen)) {
            return Err(format!("a reader saw {torn:?}, which is half written or old").into());
        }
    }
    Ok(())
}

/// Gives the lease, so that the attempt is never lost, and the entry before and after each write.
async fn write_and_read_back(
    hosts: &Hosts,
    details: &Details,
) -> Finding<(Box<dyn Lease>, Vec<Option<Entry>>)> {
    let (lease, mut details) = (hosts.claim(details).await?, details.clone());
    let mut states = vec![None, Some(hosts.entry(&details).await?)];
    details.artifact_ref = Some("key".to_owned());
    lease.record_start(&Running::new(&details), Some("trace")).await?;
    states.push(Some(hosts.entry(&details).await?));
    lease.settle(&completion(&details, "over")).await?;
    states.push(Some(hosts.entry(&details).await?));
    Ok((lease, states))
}

/// Waits until anything wakes this task, or else for a millisecond.
///
/// So a reader gets a turn at each of a writer's awaits. `yield_now` would do that too, but a task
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
