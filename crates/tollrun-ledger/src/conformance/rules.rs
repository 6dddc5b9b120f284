//! The rules that need no race: each makes its calls, and knows every answer.

use std::num::NonZeroU32;
use std::time::{Duration, SystemTime};

use futures_util::future::{join, try_join_all};
use tokio::time::{sleep, timeout};
use tollrun_completion::{Details, RunId, Running, Status};

use super::hosts::{
    Checked, Hosts, SHORT_WAIT, claim, completion, early_expiry, expect_eq, new_details,
    next_attempt,
};
use crate::{Claim, Depth, Entry, Expiry, Interruption, LedgerError, Query, Selection};

pub(super) async fn records(hosts: &Hosts) -> Checked {
    let mut details = new_details();
    expect_eq("an unclaimed id", &hosts.reader().read(&details.id, None).await?, &None)?;
    let lease = hosts.claim(&details).await?;
    let claimed = hosts.entry(&details).await?;
    let expected = Entry::new(claimed.sequence, Status::Running(Running::new(&details)), "print");
    let mut expected =
        Entry { workspace: "/space".to_owned(), output: Some("key".to_owned()), ..expected };
    expect_eq("after the claim", &claimed, &expected)?;

    details.artifact_ref = Some("key".to_owned());
    lease.record_intent(&Running::new(&details)).await?;
    expected.status = Status::Running(Running::new(&details));
    expect_eq("after the intent", &hosts.entry(&details).await?, &expected)?;

    lease.record_start(&Running::new(&details), Some("trace")).await?;
    details.tail = "é".repeat(1_000_000);
    lease.settle(&completion(&details, "over")).await?;
    drop(lease);
    (expected.status, expected.trace) =
        (Status::Settled(completion(&details, "over")), Some("trace".to_owned()));
    expect_eq("the settled entry is whole", &(hosts.entry(&details).await? == expected), &true)
}

pub(super) async fn distinct_ids(hosts: &Hosts) -> Checked {
    let mut details = new_details();
    let stem = details.id.to_string();
    for ending in ["a", "A", "a ", "%", "_", "é", "e\u{301}", "/../a", "'; --", &"😀".repeat(160)]
    {
        details.id = RunId::new(format!("{stem}{ending}"))?;
        expect_eq("the id", &hosts.settled(&details).await?.status.details().id, &details.id)?;
    }
    Ok(())
}

/// Ids of the greatest length, which differ only at one end.
pub(super) async fn long_ids(hosts: &Hosts) -> Checked {
    let mut details = new_details();
    let stem = details.id.to_string();
    for filler in ["x", "😀"] {
        let middle = format!("{stem}{}", filler.repeat(198 - stem.len()));
        for (first, last) in [('a', 'a'), ('a', 'b'), ('b', 'a')] {
            details.id = RunId::new(format!("{first}{middle}{last}"))?;
            expect_eq("an unclaimed id", &hosts.reader().read(&details.id, None).await?, &None)?;
            expect_eq("the id", &hosts.settled(&details).await?.status.details().id, &details.id)?;
        }
    }
    Ok(())
}

pub(super) async fn long_texts(hosts: &Hosts) -> Checked {
    let details = new_details();
    let long = |name: &str| format!("/{}/{}/{name}", details.id, "é".repeat(500));
    let attempted = Claim::new(Running::new(&details), long("print"));
    let attempted = Claim { workspace: long("space"), output: Some("k".repeat(128)), ..attempted };
    let lease =
        hosts.writer().claim(attempted.clone()).await?.ok_or("a claim that was due was refused")?;
    lease.record_start(&Running::new(&details), Some(&long("trace"))).await?;
    let entry = hosts.entry(&details).await?;
    expect_eq("the fingerprint", &entry.fingerprint, &attempted.fingerprint)?;
    expect_eq("the workspace", &entry.workspace, &attempted.workspace)?;
    expect_eq("the output", &entry.output, &attempted.output)?;
    expect_eq("the trace", &entry.trace, &Some(long("trace")))?;
    for name in ["space", "spac", "space/a", "Space", "spac_", "spac%"] {
        let page = hosts.reader().list(Query::new(Selection::InWorkspace(long(name)), 9)).await?;
        expect_eq(&format!("entries in …/{name}"), &page.len(), &usize::from(name == "space"))?;
    }
    Ok(())
}

/// A number that is cut to fewer bits, or read as signed, lands on an entry that exists.
pub(super) async fn wide_numbers(hosts: &Hosts) -> Checked {
    let mut details = new_details();
    details.started_at = SystemTime::UNIX_EPOCH + Duration::from_secs((1 << 32) + 1);
    let entry = hosts.settled(&details).await?;
    for attempt in [(1 << 16) + 1, (1 << 31) + 1, u32::MAX] {
        let seen = hosts.reader().read(&details.id, NonZeroU32::new(attempt)).await?;
        expect_eq(&format!("attempt {attempt}"), &seen, &None)?;
    }
    let far = [1 << 32, 1 << 63, u64::MAX - entry.sequence].map(|far| far + entry.sequence);
    for after in far.map(Some) {
        let newest = hosts.reader().list(Query { after, ..Query::new(Selection::All, 1) }).await?;
        expect_eq(&format!("the newest below {after:?}"), &newest.first(), &Some(&entry))?;
        let later = Query { after, ..Query::new(Selection::WithOutput, 1) };
        expect_eq(
            &format!("entries after {after:?}"),
            &hosts.reader().list(later).await?.len(),
            &0,
        )?;
    }
    let after = entry.sequence.checked_sub(1);
    let page = hosts.reader().list(Query { after, ..Query::new(Selection::WithOutput, u32::MAX) });
    expect_eq("a page without a limit", &page.await?.len(), &1)?;
    hosts.writer().clear_output(&far).await?;
    expect_eq("the entry after others were cleared", &hosts.entry(&details).await?, &entry)?;

    hosts.writer().clear_output(&[entry.sequence]).await?;
    hosts.writer().forget(early_expiry()).await?;
    let kept = hosts.reader().read(&details.id, None).await?.is_some();
    expect_eq("an id that settled in 2106 is kept", &kept, &true)
}

pub(super) async fn no_false_damage(hosts: &Hosts) -> Checked {
    for depth in [Depth::Quick, Depth::Thorough] {
        expect_eq("the damage", &hosts.reader().find_damage(depth).await?, &Vec::new())?;
    }
    Ok(())
}

pub(super) async fn order(hosts: &Hosts) -> Checked {
    let wins =
        async |details: &Details| hosts.reader().claim(claim(details)).await.map(|it| it.is_some());
    let (first, second) = (new_details(), NonZeroU32::MIN.saturating_add(1));
    expect_eq("claiming a second attempt first", &wins(&next_attempt(&first)).await?, &false)?;
    let lease = hosts.claim(&first).await?;
    expect_eq("claiming beside a running attempt", &wins(&next_attempt(&first)).await?, &false)?;
    hosts.lose(&first, lease).await?;
    expect_eq("claiming beside a lost attempt", &wins(&next_attempt(&first)).await?, &false)?;
    hosts.writer().settle_lost(&completion(&first, "lost")).await?;
    expect_eq("claiming a settled attempt", &wins(&first).await?, &false)?;

    hosts.settled(&next_attempt(&first)).await?;
    let last = hosts.reader().read(&first.id, None).await?.map(|it| it.status.details().attempt);
    expect_eq("the last attempt", &last, &Some(second))?;
    expect_eq(
        "the first",
        &hosts.entry(&first).await?.status,
        &Status::Settled(completion(&first, "lost")),
    )
}

pub(super) async fn finality(hosts: &Hosts) -> Checked {
    let details = new_details();
    let lease = hosts.claim(&details).await?;
    lease.settle(&completion(&details, "first")).await?;
    let (running, second) = (Running::new(&details), completion(&details, "second"));
    for late in
        [lease.settle(&second), lease.record_intent(&running), lease.record_start(&running, None)]
    {
        expect_eq(
            "a late write is refused",
            &matches!(late.await, Err(LedgerError::LeaseLost)),
            &true,
        )?;
    }
    drop(lease);
    expect_eq("settling it as lost", &hosts.reader().settle_lost(&second).await?, &false)?;
    expect_eq(
        "the status",
        &hosts.entry(&details).await?.status,
        &Status::Settled(completion(&details, "first")),
    )
}

pub(super) async fn loss(hosts: &Hosts) -> Checked {
    let details = new_details();
    let (lease, lost) = (hosts.claim(&details).await?, completion(&details, "lost"));
    for host in &hosts.all[..2] {
        expect_eq("settling a held attempt as lost", &host.settle_lost(&lost).await?, &false)?;
    }
    expect_eq("a held attempt is lost", &hosts.entry(&details).await?.lost, &false)?;
    hosts.lose(&details, lease).await?;
    expect_eq("settling a lost attempt", &hosts.reader().settle_lost(&lost).await?, &true)?;
    expect_eq("a settled attempt is lost", &hosts.entry(&details).await?.lost, &false)
}

pub(super) async fn stopping(hosts: &Hosts) -> Checked {
    let first = new_details();
    hosts.settled(&first).await?;
    let (second, other) = (next_attempt(&first), new_details());
    let (lease, others) = (hosts.claim(&second).await?, hosts.claim(&other).await?);
    hosts.reader().request_stop(&first.id, first.attempt).await?;
    // Asked for before anyone waits for it.
    hosts.reader().request_stop(&other.id, other.attempt).await?;
    expect_eq("the owner hears", &others.interruption().await, &Interruption::Stop)?;
    expect_eq("a bystander hears", &timeout(SHORT_WAIT, lease.interruption()).await.ok(), &None)?;

    let (heard, asked) =
        join(lease.interruption(), hosts.reader().request_stop(&second.id, second.attempt)).await;
    asked?;
    expect_eq("a waiting owner hears", &heard, &Interruption::Stop)
}

pub(super) async fn listing(hosts: &Hosts) -> Checked {
    let before = hosts.settled(&new_details()).await?.sequence;
    let (cleared, kept) =
        (hosts.settled(&new_details()).await?, hosts.settled(&new_details()).await?);
    hosts.writer().clear_output(&[cleared.sequence]).await?;
    let details = new_details();
    let _lease = hosts.claim(&details).await?;
    let running = hosts.entry(&details).await?;

    let [cleared, kept, last] = [&cleared, &kept, &running].map(|entry| entry.sequence);
    for (selection, after, limit, expected) in [
        (Selection::All, None, 2, vec![last, kept]),
        (Selection::All, Some(kept), 2, vec![cleared, before]),
        (Selection::InWorkspace(running.workspace.clone()), Some(last), 1, vec![kept]),
        (Selection::InWorkspace(new_details().id.to_string()), None, 9, vec![]),
        (Selection::Unsettled, Some(before), 9, vec![last]),
        (Selection::WithOutput, Some(before), 9, vec![kept, last]),
        (Selection::WithOutput, Some(before), 1, vec![kept]),
    ] {
        let page =
            hosts.reader().list(Query { selection: selection.clone(), after, limit }).await?;
        let seen: Vec<u64> = page.iter().map(|entry| entry.sequence).collect();
        expect_eq(&format!("{limit} of {selection:?} after {after:?}"), &seen, &expected)?;
    }
    expect_eq(
        "a listed entry",
        &hosts.reader().list(Query::new(Selection::All, 1)).await?,
        &vec![running],
    )
}

pub(super) async fn counting(hosts: &Hosts) -> Checked {
    let (before, details) = (hosts.reader().output_bytes().await?, new_details());
    let lease = hosts.claim(&details).await?;
    let sequence = hosts.entry(&details).await?.sequence;
    hosts.writer().clear_output(&[sequence]).await?;
    lease.settle(&completion(&details, "over")).await?;
    expect_eq(
        "the total",
        &hosts.reader().output_bytes().await?,
        &(before + details.output_bytes),
    )?;
    try_join_all(hosts.all.iter().map(|host| host.clear_output(std::slice::from_ref(&sequence))))
        .await?;
    expect_eq("the total after clearing", &hosts.reader().output_bytes().await?, &before)?;
    expect_eq("cleared output", &hosts.entry(&details).await?.output, &None)
}

/// An owner may keep its lease long after it has settled, and after its id has been forgotten.
pub(super) async fn old_leases(hosts: &Hosts) -> Checked {
    let details = new_details();
    let old = hosts.expired(&details).await?;
    expect_eq("ids forgotten", &hosts.reader().forget(early_expiry()).await?, &1)?;
    let write_late = async || -> Checked {
        let (running, late) = (Running::new(&details), completion(&details, "late"));
        for write in [
            old.record_intent(&running),
            old.record_start(&running, Some("old")),
            old.settle(&late),
        ] {
            let is_refused = matches!(write.await, Err(LedgerError::LeaseLost));
            expect_eq("a write through the old lease is refused", &is_refused, &true)?;
        }
        Ok(())
    };
    write_late().await?;
    let is_settled = hosts.reader().settle_lost(&completion(&details, "lost")).await?;
    expect_eq("settling a forgotten attempt", &is_settled, &false)?;
    expect_eq("the forgotten id", &hosts.reader().read(&details.id, None).await?, &None)?;

    let new = hosts.claim(&details).await?;
    let claimed = hosts.entry(&details).await?;
    write_late().await?;
    drop(old);
    sleep(SHORT_WAIT).await;
    expect_eq("the new attempt", &hosts.entry(&details).await?, &claimed)?;
    Ok(new.settle(&completion(&details, "over")).await?)
}

pub(super) async fn forgetting(hosts: &Hosts) -> Checked {
    let day = |number: u64| SystemTime::UNIX_EPOCH + Duration::from_hours(24 * number);
    let settle_on_day = async |on: u64, details: &Details, adjust: fn(&mut Claim)| -> Checked {
        let mut details = details.clone();
        details.started_at = day(on);
        let mut attempted = Claim { output: None, ..claim(&details) };
        adjust(&mut attempted);
        let lease = hosts.writer().claim(attempted).await?;
        Ok(lease
            .ok_or("a claim that was due was refused")?
            .settle(&completion(&details, "over"))
            .await?)
    };
    let [old, generated, young, retried, with_output, running] = [(); 6].map(|()| new_details());
    settle_on_day(3, &generated, |claim| claim.named = false).await?;
    settle_on_day(3, &young, |_| {}).await?;
    for details in [&old, &retried, &running] {
        settle_on_day(1, details, |_| {}).await?;
    }
    settle_on_day(1, &with_output, |claim| claim.output = Some("key".to_owned())).await?;
    let _lease = hosts.claim(&next_attempt(&running)).await?;
    settle_on_day(3, &next_attempt(&retried), |_| {}).await?;
    settle_on_day(1, &next_attempt(&with_output), |_| {}).await?;
    settle_on_day(1, &next_attempt(&old), |_| {}).await?;
    let newest = hosts.entry(&next_attempt(&old)).await?.sequence;

    for forgotten in [1, 1, 0] {
        expect_eq(
            "ids forgotten",
            &hosts.writer().forget(Expiry::new(day(2), day(4), 1)).await?,
            &forgotten,
        )?;
    }
    for details in [&young, &retried, &with_output, &running] {
        hosts.entry(details).await?;
    }
    expect_eq("a forgotten id", &hosts.reader().read(&generated.id, None).await?, &None)?;
    expect_eq(
        "a later claim's sequence is new",
        &(hosts.settled(&old).await?.sequence > newest),
        &true,
    )
}
