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
    Checked, Hosts, RACES, after_yields, claim, completion, early_expiry, expect_eq, new_details,
    next_attempt,
};
use crate::{Entry, Lease, LedgerError, Query, Selection};

pub(super) async fn racing_claims(hosts: &Hosts) -> Checked {
    let mut details = new_details();
    for _ in 0..RACES {
        let claims = try_join_all(hosts.all.iter().map(|host| host.claim(claim(&details)))).await?;
        let winners: Vec<Box<dyn Lease>> = claims.into_iter().flatten().collect();
        expect_eq("winners", &winners.len(), &1)?;
        winners[0].settle(&completion(&details, "over")).await?;
        details = next_attempt(&details);
    }
    Ok(())
}

pub(super) async fn racing_finders(hosts: &Hosts) -> Checked {
    let all: Vec<Details> = (0..RACES).map(|_| new_details()).collect();
    let lose = async |details: &Details| hosts.lose(details, hosts.claim(details).await?).await;
    try_join_all(all.iter().map(lose)).await?;
    for details in &all {
        let views: Vec<Completion> =
            (0..hosts.all.len()).map(|nth| completion(details, &nth.to_string())).collect();
        let won =
            try_join_all(hosts.all.iter().zip(&views).map(|(host, view)| host.settle_lost(view)))
                .await?;
        let winners = views.into_iter().zip(won).filter(|(_, won)| *won);
        let winners: Vec<Status> = winners.map(|(view, _)| Status::Settled(view)).collect();
        expect_eq("the winners", &winners, &vec![hosts.entry(details).await?.status])?;
    }
    Ok(())
}

/// An owner's note of the start may still be under way when it settles.
pub(super) async fn racing_writes(hosts: &Hosts) -> Checked {
    for race in 0..RACES {
        let details = new_details();
        let (lease, running) = (hosts.claim(&details).await?, Running::new(&details));
        let views = ["one", "other"].map(|reason| completion(&details, reason));
        let (started, one, other) = join3(
            after_yields(race % 3, lease.record_start(&running, None)),
            after_yields(1, lease.settle(&views[0])),
            after_yields(1 + race / 5, lease.settle(&views[1])),
        )
        .await;
        took_effect(started)?;
        let won = views.into_iter().zip([took_effect(one)?, took_effect(other)?]);
        let winners: Vec<Status> =
            won.filter(|(_, won)| *won).map(|(view, _)| Status::Settled(view)).collect();
        expect_eq("the winners", &winners, &vec![hosts.entry(&details).await?.status])?;
    }
    Ok(())
}

fn took_effect(write: Result<(), LedgerError>) -> Checked<bool> {
    match write {
        Err(LedgerError::LeaseLost) => Ok(false),
        write => Ok(write.map(|()| true)?),
    }
}

pub(super) async fn racing_runs(hosts: &Hosts) -> Checked {
    let before = hosts.reader().output_bytes().await?;
    let all: Vec<Details> = hosts.all.iter().map(|_| new_details()).collect();
    let runs = hosts.all.iter().zip(&all).map(|(host, details)| async move {
        let lease = host.claim(claim(details)).await?.ok_or("a claim that was due was refused")?;
        lease.settle(&completion(details, "over")).await?;
        Checked::Ok(hosts.entry(details).await?.sequence)
    });
    let sequences = BTreeSet::from_iter(try_join_all(runs).await?);
    expect_eq("different sequences", &sequences.len(), &all.len())?;
    let added: u64 = all.iter().map(|details| details.output_bytes).sum();
    expect_eq("the total", &hosts.reader().output_bytes().await?, &(before + added))
}

/// Either the retry is claimed and the id stays, or the id is forgotten and the claim refused.
pub(super) async fn racing_collectors(hosts: &Hosts) -> Checked {
    for race in 0..RACES {
        let (first, bystander) = (new_details(), new_details());
        hosts.expired(&first).await?;
        hosts.expired(&bystander).await?;
        let collectors = hosts.all[1..3].iter().map(|host| host.forget(early_expiry()));
        let retry = after_yields(race % 5, hosts.writer().claim(claim(&next_attempt(&first))));
        let (forgotten, lease) = join(after_yields(1, try_join_all(collectors)), retry).await;
        let (forgotten, lease) = (forgotten?.iter().sum::<u64>(), lease?);
        // A collector may leave an id that another call is busy with.
        let forgotten = forgotten + hosts.reader().forget(early_expiry()).await?;
        expect_eq("ids forgotten", &forgotten, &if lease.is_some() { 1 } else { 2 })?;
        for attempt in [first.attempt, next_attempt(&first).attempt] {
            let is_kept = hosts.reader().read(&first.id, Some(attempt)).await?.is_some();
            expect_eq(&format!("attempt {attempt} is kept"), &is_kept, &lease.is_some())?;
        }
        if let Some(lease) = lease {
            lease.settle(&completion(&next_attempt(&first), "over")).await?;
        }
    }
    Ok(())
}

/// Another host reads and lists all the while. It must see each write wholly or not at all.
pub(super) async fn torn_reads(hosts: &Hosts) -> Checked {
    for race in 0..RACES / 2 {
        let (details, is_over) = (new_details(), AtomicBool::new(false));
        let write = async {
            let written = write_and_read_back(hosts, &details).await;
            is_over.store(true, Ordering::Relaxed);
            written
        };
        let watch = async {
            let mut seen = Vec::new();
            while !is_over.load(Ordering::Relaxed) {
                seen.push(if race % 2 == 0 {
                    hosts.all[2].read(&details.id, None).await?
                } else {
                    let newest = hosts.all[2].list(Query::new(Selection::All, 1)).await?.pop();
                    newest.filter(|entry| entry.status.details().id == details.id)
                });
                seen.dedup();
                next_turn().await;
            }
            Checked::Ok(seen)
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
) -> Checked<(Box<dyn Lease>, Vec<Option<Entry>>)> {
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
