//! The rules that need no race: each makes its calls, and knows every answer.

use std::num::NonZeroU32;
use std::time::{Duration, SystemTime};

use futures_util::future::{join, try_join_all};
use tokio::time::{sleep, timeout};
use tollrun_completion::{Details, RunId, Running, Status};

use super::hosts::{Finding, Hosts, MOMENT, claim, completion, first_hours, fresh, next, same};
use crate::{Claim, Depth, Entry, Expiry, Interruption, LedgerError, Query, Selection};

pub(super) async fn records(hosts: &Hosts) -> Finding {
    let mut details = fresh();
    same("an unclaimed id", &hosts.0[1].read(&details.id, None).await?, &None)?;
    let lease = hosts.claim(&details).await?;
    let claimed = hosts.entry(&details).await?;
    let right = Entry::new(claimed.sequence, Status::Running(Running::new(&details)), "print");
    let mut right =
        Entry { workspace: "/space".to_owned(), output: Some("key".to_owned()), ..right };
    same("after the claim", &claimed, &right)?;

    details.artifact_ref = Some("key".to_owned());
    lease.record_intent(&Running::new(&details)).await?;
    right.status = Status::Running(Running::new(&details));
    same("after the intent", &hosts.entry(&details).await?, &right)?;

    lease.record_start(&Running::new(&details), Some("trace")).await?;
    details.tail = "é".repeat(1_000_000);
    lease.settle(&completion(&details, "over")).await?;
    drop(lease);
    (right.status, right.trace) =
        (Status::Settled(completion(&details, "over")), Some("trace".to_owned()));
    same("the settled entry is whole", &(hosts.entry(&details).await? == right), &true)
}

pub(super) async fn distinct_ids(hosts: &Hosts) -> Finding {
    let mut details = fresh();
    let stem = details.id.to_string();
    for ending in ["a", "A", "a ", "%", "_", "é", "e\u{301}", "/../a", "'; --", &"😀".repeat(160)]
    {
        details.id = RunId::new(format!("{stem}{ending}"))?;
        same("the id", &hosts.settled(&details).await?.status.details().id, &details.id)?;
    }
    Ok(())
}

/// Ids of the greatest length, which differ only at one end.
pub(super) async fn long_ids(hosts: &Hosts) -> Finding {
    let mut details = fresh();
    let stem = details.id.to_string();
    for filler in ["x", "😀"] {
        let middle = format!("{stem}{}", filler.repeat(198 - stem.len()));
        for (first, last) in [('a', 'a'), ('a', 'b'), ('b', 'a')] {
            details.id = RunId::new(format!("{first}{middle}{last}"))?;
            same("an unclaimed id", &hosts.0[1].read(&details.id, None).await?, &None)?;
            same("the id", &hosts.settled(&details).await?.status.details().id, &details.id)?;
        }
    }
    Ok(())
}

pub(super) async fn long_texts(hosts: &Hosts) -> Finding {
    let details = fresh();
    let long = |name: &str| format!("/{}/{}/{name}", details.id, "é".repeat(500));
    let bid = Claim::new(Running::new(&details), long("print"));
    let bid = Claim { workspace: long("space"), output: Some("k".repeat(128)), ..bid };
    let lease = hosts.0[0].claim(bid.clone()).await?.ok_or("a claim that was due was refused")?;
    lease.record_start(&Running::new(&details), Some(&long("trace"))).await?;
    let entry = hosts.entry(&details).await?;
    same("the fingerprint", &entry.fingerprint, &bid.fingerprint)?;
    same("the workspace", &entry.workspace, &bid.workspace)?;
    same("the output", &entry.output, &bid.output)?;
    same("the trace", &entry.trace, &Some(long("trace")))?;
    for name in ["space", "spac", "space/a", "Space", "spac_", "spac%"] {
        let page = hosts.0[1].list(Query::new(Selection::InWorkspace(long(name)), 9)).await?;
        same(&format!("entries in …/{name}"), &page.len(), &usize::from(name == "space"))?;
    }
    Ok(())
}

/// A number that is cut to fewer bits, or read as signed, lands on an entry that exists.
pub(super) async fn wide_numbers(hosts: &Hosts) -> Finding {
    let mut details = fresh();
    details.started_at = SystemTime::UNIX_EPOCH + Duration::from_secs((1 << 32) + 1);
    let entry = hosts.settled(&details).await?;
    for attempt in [(1 << 16) + 1, (1 << 31) + 1, u32::MAX] {
        let seen = hosts.0[1].read(&details.id, NonZeroU32::new(attempt)).await?;
        same(&format!("attempt {attempt}"), &seen, &None)?;
    }
    let far = [1 << 32, 1 << 63, u64::MAX - entry.sequence].map(|far| far + entry.sequence);
    for after in far.map(Some) {
        let newest = hosts.0[1].list(Query { after, ..Query::new(Selection::All, 1) }).await?;
        same(&format!("the newest below {after:?}"), &newest.first(), &Some(&entry))?;
        let later = Query { after, ..Query::new(Selection::WithOutput, 1) };
        same(&format!("entries after {after:?}"), &hosts.0[1].list(later).await?.len(), &0)?;
    }
    let after = entry.sequence.checked_sub(1);
    let page = hosts.0[1].list(Query { after, ..Query::new(Selection::WithOutput, u32::MAX) });
    same("a page without a limit", &page.await?.len(), &1)?;
    hosts.0[0].clear_output(&far).await?;
    same("the entry after others were cleared", &hosts.entry(&details).await?, &entry)?;

    hosts.0[0].clear_output(&[entry.sequence]).await?;
    hosts.0[0].forget(first_hours()).await?;
    let kept = hosts.0[1].read(&details.id, None).await?.is_some();
    same("an id that settled in 2106 is kept", &kept, &true)
}

pub(super) async fn no_false_damage(hosts: &Hosts) -> Finding {
    for depth in [Depth::Quick, Depth::Thorough] {
        same("the damage", &hosts.0[1].find_damage(depth).await?, &Vec::new())?;
    }
    Ok(())
}

pub(super) async fn order(hosts: &Hosts) -> Finding {
    let wins =
        async |details: &Details| hosts.0[1].claim(claim(details)).await.map(|it| it.is_some());
    let (first, second) = (fresh(), NonZeroU32::MIN.saturating_add(1));
    same("claiming a second attempt first", &wins(&next(&first)).await?, &false)?;
    let lease = hosts.claim(&first).await?;
    same("claiming beside a running attempt", &wins(&next(&first)).await?, &false)?;
    hosts.lose(&first, lease).await?;
    same("claiming beside a lost attempt", &wins(&next(&first)).await?, &false)?;
    hosts.0[0].settle_lost(&completion(&first, "lost")).await?;
    same("claiming a settled attempt", &wins(&first).await?, &false)?;

    hosts.settled(&next(&first)).await?;
    let last = hosts.0[1].read(&first.id, None).await?.map(|it| it.status.details().attempt);
    same("the last attempt", &last, &Some(second))?;
    same(
        "the first",
        &hosts.entry(&first).await?.status,
        &Status::Settled(completion(&first, "lost")),
    )
}

pub(super) async fn finality(hosts: &Hosts) -> Finding {
    let details = fresh();
    let lease = hosts.claim(&details).await?;
    lease.settle(&completion(&details, "first")).await?;
    let (running, second) = (Running::new(&details), completion(&details, "second"));
    for late in
        [lease.settle(&second), lease.record_intent(&running), lease.record_start(&running, None)]
    {
        same("a late write is refused", &matches!(late.await, Err(LedgerError::LeaseLost)), &true)?;
    }
    drop(lease);
    same("settling it as lost", &hosts.0[1].settle_lost(&second).await?, &false)?;
    same(
        "the status",
        &hosts.entry(&details).await?.status,
        &Status::Settled(completion(&details, "first")),
    )
}

pub(super) async fn loss(hosts: &Hosts) -> Finding {
    let details = fresh();
    let (lease, lost) = (hosts.claim(&details).await?, completion(&details, "lost"));
    for host in &hosts.0[..2] {
        same("settling a held attempt as lost", &host.settle_lost(&lost).await?, &false)?;
    }
    same("a held attempt is lost", &hosts.entry(&details).await?.lost, &false)?;
    hosts.lose(&details, lease).await?;
    same("settling a lost attempt", &hosts.0[1].settle_lost(&lost).await?, &true)?;
    same("a settled attempt is lost", &hosts.entry(&details).await?.lost, &false)
}

pub(super) async fn stopping(hosts: &Hosts) -> Finding {
    let first = fresh();
    hosts.settled(&first).await?;
    let (second, other) = (next(&first), fresh());
    let (lease, others) = (hosts.claim(&second).await?, hosts.claim(&other).await?);
    hosts.0[1].request_stop(&first.id, first.attempt).await?;
    // Asked for before anyone waits for it.
    hosts.0[1].request_stop(&other.id, other.attempt).await?;
    same("the owner hears", &others.interruption().await, &Interruption::Stop)?;
    same("a bystander hears", &timeout(MOMENT, lease.interruption()).await.ok(), &None)?;

    let (heard, asked) =
        join(lease.interruption(), hosts.0[1].request_stop(&second.id, second.attempt)).await;
    asked?;
    same("a waiting owner hears", &heard, &Interruption::Stop)
}

pub(super) async fn listing(hosts: &Hosts) -> Finding {
    let before = hosts.settled(&fresh()).await?.sequence;
    let (cleared, kept) = (hosts.settled(&fresh()).await?, hosts.settled(&fresh()).await?);
    hosts.0[0].clear_output(&[cleared.sequence]).await?;
    let details = fresh();
    let _lease = hosts.claim(&details).await?;
    let running = hosts.entry(&details).await?;

    let [cleared, kept, last] = [&cleared, &kept, &running].map(|entry| entry.sequence);
    for (selection, after, limit, right) in [
        (Selection::All, None, 2, vec![last, kept]),
        (Selection::All, Some(kept), 2, vec![cleared, before]),
        (Selection::InWorkspace(running.workspace.clone()), Some(last), 1, vec![kept]),
        (Selection::InWorkspace(fresh().id.to_string()), None, 9, vec![]),
        (Selection::Unsettled, Some(before), 9, vec![last]),
        (Selection::WithOutput, Some(before), 9, vec![kept, last]),
        (Selection::WithOutput, Some(before), 1, vec![kept]),
    ] {
        let page = hosts.0[1].list(Query { selection: selection.clone(), after, limit }).await?;
        let seen: Vec<u64> = page.iter().map(|entry| entry.sequence).collect();
        same(&format!("{limit} of {selection:?} after {after:?}"), &seen, &right)?;
    }
    same("a listed entry", &hosts.0[1].list(Query::new(Selection::All, 1)).await?, &vec![running])
}

pub(super) async fn counting(hosts: &Hosts) -> Finding {
    let (before, details) = (hosts.0[1].output_bytes().await?, fresh());
    let lease = hosts.claim(&details).await?;
    let sequence = hosts.entry(&details).await?.sequence;
    hosts.0[0].clear_output(&[sequence]).await?;
    lease.settle(&completion(&details, "over")).await?;
    same("the total", &hosts.0[1].output_bytes().await?, &(before + details.output_bytes))?;
    try_join_all(hosts.0.iter().map(|host| host.clear_output(std::slice::from_ref(&sequence))))
        .await?;
    same("the total after clearing", &hosts.0[1].output_bytes().await?, &before)?;
    same("cleared output", &hosts.entry(&details).await?.output, &None)
}

/// An owner may keep its lease long after it has settled, and after its id has been forgotten.
pub(super) async fn old_leases(hosts: &Hosts) -> Finding {
    let details = fresh();
    let old = hosts.expired(&details).await?;
    same("ids forgotten", &hosts.0[1].forget(first_hours()).await?, &1)?;
    let write_late = async || -> Finding {
        let (running, late) = (Running::new(&details), completion(&details, "late"));
        for write in [
            old.record_intent(&running),
            old.record_start(&running, Some("old")),
            old.settle(&late),
        ] {
            let is_refused = matches!(write.await, Err(LedgerError::LeaseLost));
            same("a write through the old lease is refused", &is_refused, &true)?;
        }
        Ok(())
    };
    write_late().await?;
    let is_settled = hosts.0[1].settle_lost(&completion(&details, "lost")).await?;
    same("settling a forgotten attempt", &is_settled, &false)?;
    same("the forgotten id", &hosts.0[1].read(&details.id, None).await?, &None)?;

    let new = hosts.claim(&details).await?;
    let claimed = hosts.entry(&details).await?;
    write_late().await?;
    drop(old);
    sleep(MOMENT).await;
    same("the new attempt", &hosts.entry(&details).await?, &claimed)?;
    Ok(new.settle(&completion(&details, "over")).await?)
}

pub(super) async fn forgetting(hosts: &Hosts) -> Finding {
    let day = |number: u64| SystemTime::UNIX_EPOCH + Duration::from_hours(24 * number);
    let put = async |details: &Details, on: u64, named: bool, has_output: bool| -> Finding {
        let (mut details, output) = (details.clone(), has_output.then(|| "key".to_owned()));
        details.started_at = day(on);
        let lease = hosts.0[0].claim(Claim { named, output, ..claim(&details) }).await?;
        Ok(lease
            .ok_or("a claim that was due was refused")?
            .settle(&completion(&details, "over"))
            .await?)
    };
    let [old, generated, young, retried, with_output, running] = [(); 6].map(|()| fresh());
    put(&generated, 3, false, false).await?;
    put(&young, 3, true, false).await?;
    for details in [&old, &retried, &with_output, &running] {
        put(details, 1, true, details.id == with_output.id).await?;
    }
    let _lease = hosts.claim(&next(&running)).await?;
    put(&next(&retried), 3, true, false).await?;
    put(&next(&with_output), 1, true, false).await?;
    put(&next(&old), 1, true, false).await?;
    let newest = hosts.entry(&next(&old)).await?.sequence;

    for forgotten in [1, 1, 0] {
        same(
            "ids forgotten",
            &hosts.0[0].forget(Expiry::new(day(2), day(4), 1)).await?,
            &forgotten,
        )?;
    }
    for details in [&young, &retried, &with_output, &running] {
        hosts.entry(details).await?;
    }
    same("a forgotten id", &hosts.0[1].read(&generated.id, None).await?, &None)?;
    same("a later claim's sequence is new", &(hosts.settled(&old).await?.sequence > newest), &true)
}
