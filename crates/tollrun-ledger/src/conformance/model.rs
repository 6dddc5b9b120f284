//! Random, concurrent calls, compared with a model of the trait.
//!
//! In each round a few ids make one call each, all at once and through any host. Then every id, the
//! lists and the total must be as the model has them.

use std::num::NonZeroU32;

use fastrand::Rng;
use futures_util::future::{join_all, try_join_all};
use tollrun_completion::{Details, RunId, Running, Status};

use super::hosts::{
    Checked, Hosts, after_yields, claim, completion, early_expiry, expect_eq, hour, new_details,
};
use crate::{Claim, Entry, Lease, Ledger, LedgerError, Query, Selection};

const IDS: usize = 6;
const ROUNDS: usize = 24;

#[derive(Clone, Copy, Debug)]
enum Action {
    Claim { attempt: u32, racers: usize },
    RecordStart,
    Settle,
    DropTheLease,
    SettleLost,
    ClearOutput,
    WriteThroughAnOldLease,
}

/// What may happen to the leases in one round.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Leases {
    Kept,
    MayBeDropped,
}

/// One id, and what the ledger must hold for it.
struct ModelledId<'a> {
    hosts: &'a Hosts,
    random: Rng,
    details: Details,
    is_named: bool,
    workspace: &'a str,
    attempts: Vec<Entry>,
    lease: Option<Box<dyn Lease>>,
    /// The lease of an attempt that has settled.
    old_lease: Option<Box<dyn Lease>>,
    actions: Vec<Action>,
}

pub(super) async fn play(hosts: &Hosts, seed: u64) -> Checked {
    let (mut random, workspace) = (Rng::with_seed(seed), RunId::generate().to_string());
    hosts.writer().forget(early_expiry()).await?;
    let others_output = hosts.writer().output_bytes().await?;
    let mut ids: Vec<ModelledId<'_>> =
        (0..IDS).map(|_| ModelledId::new(hosts, random.fork(), &workspace)).collect();
    // A lease may take a while to lapse, so all that are dropped are dropped in one round.
    let round_of_losses = random.usize(2..ROUNDS / 2);
    for round in 0..ROUNDS {
        let leases = if round == round_of_losses { Leases::MayBeDropped } else { Leases::Kept };
        try_join_all(ids.iter_mut().map(|id| id.act(leases))).await?;
        let ledger = &*hosts.all[random.usize(..hosts.all.len())];
        if random.u8(..4) == 0 {
            let expired = ids.iter_mut().filter(|id| id.has_expired());
            let expected = expired.map(|id| id.attempts.clear()).count() as u64;
            expect_eq("ids forgotten", &ledger.forget(early_expiry()).await?, &expected)?;
        }
        let mut all: Vec<Entry> = ids.iter().flat_map(|id| id.attempts.clone()).collect();
        all.sort_by_key(|entry| entry.sequence);
        let total = others_output + all.iter().map(Entry::output_bytes).sum::<u64>();
        expect_eq("the total", &ledger.output_bytes().await?, &total)?;
        check_a_page(ledger, &all, &workspace, &mut random).await?;
    }
    Ok(())
}

/// Compares a random page with the model. `all` holds every entry of this seed, from the oldest.
/// The page starts among those, because older entries come from other rules.
async fn check_a_page(
    ledger: &dyn Ledger,
    all: &[Entry],
    workspace: &str,
    random: &mut Rng,
) -> Checked {
    let Some(after) = random.choice(all).map(|entry| entry.sequence) else { return Ok(()) };
    let earlier = all.iter().rev().filter(|entry| entry.sequence < after);
    let later = all.iter().filter(|entry| entry.sequence > after);
    let (selection, mut expected): (_, Vec<&Entry>) = match random.u8(..3) {
        0 => (Selection::InWorkspace(workspace.to_owned()), earlier.collect()),
        1 => (Selection::Unsettled, later.filter(|entry| entry.settled_at().is_none()).collect()),
        _ => (Selection::WithOutput, later.filter(|entry| entry.output.is_some()).collect()),
    };
    let query = Query { selection, after: Some(after), limit: random.u32(1..8) };
    expected.truncate(query.limit as usize);
    expect_eq(&format!("{query:?}"), &Vec::from_iter(&ledger.list(query).await?), &expected)
}

impl<'a> ModelledId<'a> {
    fn new(hosts: &'a Hosts, mut random: Rng, workspace: &'a str) -> Self {
        let (details, is_named) = (new_details(), random.bool());
        let (attempts, lease, old_lease, actions) = Default::default();
        Self { hosts, random, details, is_named, workspace, attempts, lease, old_lease, actions }
    }

    fn any_host(&mut self) -> &'a dyn Ledger {
        &*self.hosts.all[self.random.usize(..self.hosts.all.len())]
    }

    fn has_expired(&self) -> bool {
        let expiry = early_expiry();
        let before = if self.is_named { expiry.named_before } else { expiry.generated_before };
        self.attempts.last().and_then(Entry::settled_at).is_some_and(|at| at < before)
            && self.attempts.iter().all(|entry| entry.output.is_none())
    }

    async fn act(&mut self, leases: Leases) -> Checked {
        let expected = u32::try_from(self.attempts.len())? + 1;
        let action = match (self.random.u8(..10), self.lease.is_some()) {
            (0..7, true) if leases == Leases::MayBeDropped => Action::DropTheLease,
            (0, _) => Action::Claim { attempt: self.random.u32(1..=expected + 1), racers: 1 },
            (1, _) => Action::SettleLost,
            (2..4, _) => Action::ClearOutput,
            (4, _) => Action::WriteThroughAnOldLease,
            (5..7, true) => Action::RecordStart,
            (_, true) => Action::Settle,
            (5..8, false) if self.attempts.last().is_some_and(|last| last.lost) => {
                Action::SettleLost
            }
            (_, false) => Action::Claim { attempt: expected, racers: self.random.usize(1..4) },
        };
        self.actions.push(action);
        let verdict = async {
            self.apply(action).await?;
            self.check_an_attempt().await
        };
        let verdict = verdict.await;
        verdict.map_err(|seen| format!("{seen}, after {:?}", self.actions).into())
    }

    async fn check_an_attempt(&mut self) -> Checked {
        let attempt = NonZeroU32::new(self.random.u32(..=u32::try_from(self.attempts.len())? + 1));
        let seen = self.any_host().read(&self.details.id, attempt).await?;
        let expected =
            attempt.map_or(self.attempts.last(), |it| self.attempts.get(it.get() as usize - 1));
        expect_eq(&format!("attempt {attempt:?}"), &seen.as_ref(), &expected)
    }

    /// Carries the action out in the ledger and in the model.
    async fn apply(&mut self, action: Action) -> Checked {
        // Each write differs from the last, and settles on either side of the two cut-offs.
        self.details.started_at = hour(1 + 2 * self.random.u64(..3));
        self.details.output_bytes = self.random.u64(..1 << 40);
        let (running, over) = (Running::new(&self.details), completion(&self.details, "over"));
        let host = self.any_host();
        match (action, self.attempts.last_mut(), &self.lease) {
            (Action::Claim { attempt, racers }, ..) => self.claim(attempt, racers).await?,
            (Action::RecordStart, Some(last), Some(lease)) => {
                let trace = self.random.u32(..).to_string();
                lease.record_start(&running, Some(&trace)).await?;
                (last.status, last.trace) = (Status::Running(running), Some(trace));
            }
            (Action::Settle, Some(last), Some(lease)) => {
                lease.settle(&over).await?;
                (last.status, self.old_lease) = (Status::Settled(over), self.lease.take());
            }
            (Action::DropTheLease, Some(last), _) => {
                if let Some(lease) = self.lease.take() {
                    self.hosts.lose(&self.details, lease).await?;
                    last.lost = true;
                }
            }
            (Action::SettleLost, last, _) => {
                let lapsed = last.filter(|last| last.lost);
                expect_eq(
                    "settling it as lost",
                    &host.settle_lost(&over).await?,
                    &lapsed.is_some(),
                )?;
                if let Some(entry) = lapsed {
                    (entry.status, entry.lost) = (Status::Settled(over), false);
                }
            }
            (Action::ClearOutput, ..) => {
                let sequences: Vec<u64> = self.attempts.iter().map(|it| it.sequence).collect();
                let racers = [host, self.any_host()];
                try_join_all(racers.map(|host| host.clear_output(&sequences))).await?;
                let settled = self.attempts.iter_mut().filter(|it| it.settled_at().is_some());
                settled.for_each(|entry| entry.output = None);
            }
            (Action::WriteThroughAnOldLease, ..) => {
                let Some(old) = &self.old_lease else { return Ok(()) };
                let writes = join_all([old.record_start(&running, None), old.settle(&over)]).await;
                let refused = writes.iter().filter(|it| matches!(it, Err(LedgerError::LeaseLost)));
                expect_eq("late writes refused", &refused.count(), &2)?;
            }
            (Action::RecordStart | Action::Settle | Action::DropTheLease, ..) => {}
        }
        Ok(())
    }

    async fn claim(&mut self, attempt: u32, racers: usize) -> Checked {
        let mut details = self.details.clone();
        details.attempt = attempt.try_into()?;
        let output = self.random.bool().then(|| "key".to_owned());
        let (workspace, named) = (self.workspace.to_owned(), self.is_named);
        let attempted = Claim { workspace, named, output, ..claim(&details) };
        let claims: Vec<_> = (0..racers)
            .map(|_| after_yields(self.random.usize(..2), self.any_host().claim(attempted.clone())))
            .collect();
        let mut winners: Vec<_> = try_join_all(claims).await?.into_iter().flatten().collect();

        let last = self.attempts.last();
        let should_win = attempt as usize == self.attempts.len() + 1
            && last.is_none_or(|last| last.settled_at().is_some());
        expect_eq("winners", &winners.len(), &usize::from(should_win))?;
        if should_win {
            // Only the ledger knows the sequence. The lists show whether it is in order.
            let sequence = self.hosts.entry(&details).await?.sequence;
            expect_eq(
                "the sequence grows",
                &last.is_none_or(|last| last.sequence < sequence),
                &true,
            )?;
            let entry =
                Entry::new(sequence, Status::Running(attempted.running), attempted.fingerprint);
            self.attempts.push(Entry {
                workspace: attempted.workspace,
                output: attempted.output,
                ..entry
            });
            (self.details, self.lease) = (details, winners.pop());
        }
        Ok(())
    }
}
