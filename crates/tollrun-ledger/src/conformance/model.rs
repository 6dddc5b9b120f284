//! Random, concurrent calls, held against a model of the trait.
//!
//! In each round a few ids take one step each, all at once and through any host. Then every id, the
//! lists and the total must be as the model has them.

use std::num::NonZeroU32;

use fastrand::Rng;
use futures_util::future::{join_all, try_join_all};
use tollrun_completion::{Details, RunId, Running, Status};

use super::hosts::{
    Finding, Hosts, after_turns, claim, completion, first_hours, fresh, hour, same,
};
use crate::{Claim, Entry, Lease, Ledger, LedgerError, Query, Selection};

const IDS: usize = 6;
const ROUNDS: usize = 24;

#[derive(Clone, Copy, Debug)]
enum Step {
    Claim { attempt: u32, racers: usize },
    RecordStart,
    Settle,
    DropTheLease,
    SettleLost,
    ClearOutput,
    WriteThroughAnOldLease,
}

/// One id, and what the ledger must hold for it.
struct Id<'a> {
    hosts: &'a Hosts,
    random: Rng,
    details: Details,
    is_named: bool,
    workspace: &'a str,
    attempts: Vec<Entry>,
    lease: Option<Box<dyn Lease>>,
    /// The lease of an attempt that has settled.
    old_lease: Option<Box<dyn Lease>>,
    steps: Vec<Step>,
}

pub(super) async fn play(hosts: &Hosts, seed: u64) -> Finding {
    let (mut random, workspace) = (Rng::with_seed(seed), RunId::generate().to_string());
    hosts.0[0].forget(first_hours()).await?;
    let others_output = hosts.0[0].output_bytes().await?;
    let mut ids: Vec<Id<'_>> =
        (0..IDS).map(|_| Id::new(hosts, random.fork(), &workspace)).collect();
    // A lease may take a while to lapse, so all that are dropped are dropped in one round.
    let round_of_losses = random.usize(2..ROUNDS / 2);
    for round in 0..ROUNDS {
        try_join_all(ids.iter_mut().map(|id| id.take_a_step(round == round_of_losses))).await?;
        let ledger = &*hosts.0[random.usize(..hosts.0.len())];
        if random.u8(..4) == 0 {
            let expired = ids.iter_mut().filter(|id| id.has_expired());
            let due = expired.map(|id| id.attempts.clear()).count() as u64;
            same("ids forgotten", &ledger.forget(first_hours()).await?, &due)?;
        }
        let mut all: Vec<Entry> = ids.iter().flat_map(|id| id.attempts.clone()).collect();
        all.sort_by_key(|entry| entry.sequence);
        let total = others_output + all.iter().map(Entry::output_bytes).sum::<u64>();
        same("the total", &ledger.output_bytes().await?, &total)?;
        check_a_page(ledger, &all, &workspace, &mut random).await?;
    }
    Ok(())
}

/// `all` is every entry of this play, from the oldest. Older entries are of other rules.
async fn check_a_page(
    ledger: &dyn Ledger,
    all: &[Entry],
    workspace: &str,
    random: &mut Rng,
) -> Finding {
    let Some(after) = random.choice(all).map(|entry| entry.sequence) else { return Ok(()) };
    let earlier = all.iter().rev().filter(|entry| entry.sequence < after);
    let later = all.iter().filter(|entry| entry.sequence > after);
    let (selection, mut due): (_, Vec<&Entry>) = match random.u8(..3) {
        0 => (Selection::InWorkspace(workspace.to_owned()), earlier.collect()),
        1 => (Selection::Unsettled, later.filter(|entry| entry.settled_at().is_none()).collect()),
        _ => (Selection::WithOutput, later.filter(|entry| entry.output.is_some()).collect()),
    };
    let query = Query { selection, after: Some(after), limit: random.u32(1..8) };
    due.truncate(query.limit as usize);
    same(&format!("{query:?}"), &Vec::from_iter(&ledger.list(query).await?), &due)
}

impl<'a> Id<'a> {
    fn new(hosts: &'a Hosts, mut random: Rng, workspace: &'a str) -> Self {
        let (details, is_named) = (fresh(), random.bool());
        let (attempts, lease, old_lease, steps) = Default::default();
        Self { hosts, random, details, is_named, workspace, attempts, lease, old_lease, steps }
    }

    fn any_host(&mut self) -> &'a dyn Ledger {
        &*self.hosts.0[self.random.usize(..self.hosts.0.len())]
    }

    fn has_expired(&self) -> bool {
        let expiry = first_hours();
        let before = if self.is_named { expiry.named_before } else { expiry.generated_before };
        self.attempts.last().and_then(Entry::settled_at).is_some_and(|at| at < before)
            && self.attempts.iter().all(|entry| entry.output.is_none())
    }

    async fn take_a_step(&mut self, may_drop_the_lease: bool) -> Finding {
        let due = u32::try_from(self.attempts.len())? + 1;
        let step = match (self.random.u8(..10), self.lease.is_some()) {
            (0..7, true) if may_drop_the_lease => Step::DropTheLease,
            (0, _) => Step::Claim { attempt: self.random.u32(1..=due + 1), racers: 1 },
            (1, _) => Step::SettleLost,
            (2..4, _) => Step::ClearOutput,
            (4, _) => Step::WriteThroughAnOldLease,
            (5..7, true) => Step::RecordStart,
            (_, true) => Step::Settle,
            (5..8, false) if self.attempts.last().is_some_and(|last| last.lost) => Step::SettleLost,
            (_, false) => Step::Claim { attempt: due, racers: self.random.usize(1..4) },
        };
        self.steps.push(step);
        let verdict = async {
            self.apply(step).await?;
            self.check_an_attempt().await
        };
        let verdict = verdict.await;
        verdict.map_err(|seen| format!("{seen}, after {:?}", self.steps).into())
    }

    async fn check_an_attempt(&mut self) -> Finding {
        let attempt = NonZeroU32::new(self.random.u32(..=u32::try_from(self.attempts.len())? + 1));
        let seen = self.any_host().read(&self.details.id, attempt).await?;
        let due =
            attempt.map_or(self.attempts.last(), |it| self.attempts.get(it.get() as usize - 1));
        same(&format!("attempt {attempt:?}"), &seen.as_ref(), &due)
    }

    /// Takes the step in the ledger and in the model.
    async fn apply(&mut self, step: Step) -> Finding {
        // Each write differs from the last, and settles on either side of the two cut-offs.
        self.details.started_at = hour(1 + 2 * self.random.u64(..3));
        self.details.output_bytes = self.random.u64(..1 << 40);
        let (running, over) = (Running::new(&self.details), completion(&self.details, "over"));
        let host = self.any_host();
        match (step, self.attempts.last_mut(), &self.lease) {
            (Step::Claim { attempt, racers }, ..) => self.claim(attempt, racers).await?,
            (Step::RecordStart, Some(last), Some(lease)) => {
                let trace = self.random.u32(..).to_string();
                lease.record_start(&running, Some(&trace)).await?;
                (last.status, last.trace) = (Status::Running(running), Some(trace));
            }
            (Step::Settle, Some(last), Some(lease)) => {
                lease.settle(&over).await?;
                (last.status, self.old_lease) = (Status::Settled(over), self.lease.take());
            }
            (Step::DropTheLease, Some(last), _) => {
                if let Some(lease) = self.lease.take() {
                    self.hosts.lose(&self.details, lease).await?;
                    last.lost = true;
                }
            }
            (Step::SettleLost, last, _) => {
                let lapsed = last.filter(|last| last.lost);
                same("settling it as lost", &host.settle_lost(&over).await?, &lapsed.is_some())?;
                if let Some(entry) = lapsed {
                    (entry.status, entry.lost) = (Status::Settled(over), false);
                }
            }
            (Step::ClearOutput, ..) => {
                let sequences: Vec<u64> = self.attempts.iter().map(|it| it.sequence).collect();
                let racers = [host, self.any_host()];
                try_join_all(racers.map(|host| host.clear_output(&sequences))).await?;
                let settled = self.attempts.iter_mut().filter(|it| it.settled_at().is_some());
                settled.for_each(|entry| entry.output = None);
            }
            (Step::WriteThroughAnOldLease, ..) => {
                let Some(old) = &self.old_lease else { return Ok(()) };
                let writes = join_all([old.record_start(&running, None), old.settle(&over)]).await;
                let refused = writes.iter().filter(|it| matches!(it, Err(LedgerError::LeaseLost)));
                same("late writes refused", &refused.count(), &2)?;
            }
            (Step::RecordStart | Step::Settle | Step::DropTheLease, ..) => {}
        }
        Ok(())
    }

    async fn claim(&mut self, attempt: u32, racers: usize) -> Finding {
        let mut details = self.details.clone();
        details.attempt = attempt.try_into()?;
        let output = self.random.bool().then(|| "key".to_owned());
        let (workspace, named) = (self.workspace.to_owned(), self.is_named);
        let bid = Claim { workspace, named, output, ..claim(&details) };
        let bids: Vec<_> = (0..racers)
            .map(|_| after_turns(self.random.usize(..2), self.any_host().claim(bid.clone())))
            .collect();
        let mut winners: Vec<_> = try_join_all(bids).await?.into_iter().flatten().collect();

        let last = self.attempts.last();
        let is_due = attempt as usize == self.attempts.len() + 1
            && last.is_none_or(|last| last.settled_at().is_some());
        same("winners", &winners.len(), &usize::from(is_due))?;
        if is_due {
            // Only the ledger knows the sequence. The lists show whether it is in order.
            let sequence = self.hosts.entry(&details).await?.sequence;
            same("the sequence grows", &last.is_none_or(|last| last.sequence < sequence), &true)?;
            let entry = Entry::new(sequence, Status::Running(bid.running), bid.fingerprint);
            self.attempts.push(Entry { workspace: bid.workspace, output: bid.output, ..entry });
            (self.details, self.lease) = (details, winners.pop());
        }
        Ok(())
    }
}
