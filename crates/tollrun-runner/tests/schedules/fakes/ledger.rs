//! The memory ledger, behind the calls that a run makes of it.

use std::num::NonZeroU32;
use std::sync::Arc;

use async_trait::async_trait;
use tollrun_completion::{Completion, RunId, Running};
use tollrun_ledger::{
    Claim, Entry, Expiry, Interruption, Lease, Ledger, LedgerError, MemoryLedger, Query,
};

use super::{expect_a_refusal, job};
use crate::paths::{Branch, Step};
use crate::schedule::{Call, Fate, Strike};
use crate::world::{ERROR, FOLLOW_UP, World};

pub(crate) struct FakeLedger(Arc<World>, MemoryLedger);

struct FakeLease(Arc<World>, Box<dyn Lease>);

impl FakeLedger {
    pub(crate) fn new(world: &Arc<World>) -> Self {
        Self(Arc::clone(world), MemoryLedger::new())
    }

    /// A cancel does not interrupt these calls, since only their answer says who owns the id.
    async fn play_admission(&self, step: Step, call: Call) -> Result<(), LedgerError> {
        if call.1 != Fate::Succeed {
            self.0.overrule("error");
        }
        self.0.play(step, call, ERROR).await.map_err(LedgerError::backend)
    }
}

#[async_trait]
impl Ledger for FakeLedger {
    async fn claim(&self, claim: Claim) -> Result<Option<Box<dyn Lease>>, LedgerError> {
        let world = &self.0;
        if claim.running.details().id.as_str() == FOLLOW_UP {
            return self.1.claim(claim).await;
        }
        if claim.running.details().background_of.is_some() {
            return job::claim(world, &self.1, claim).await.map(Some);
        }
        world.record(&claim);
        self.play_admission(Step::Claim, world.schedule.ledger.claim).await?;
        expect_a_refusal(world, world.schedule.policy.is_none());
        let lease = self.1.claim(claim).await?.unwrap();
        Ok(Some(Box::new(FakeLease(Arc::clone(world), lease))))
    }

    async fn read(
        &self,
        id: &RunId,
        attempt: Option<NonZeroU32>,
    ) -> Result<Option<Entry>, LedgerError> {
        if self.0.facts().begun.is_empty() {
            let call = self.0.schedule.ledger.read.unwrap();
            match self.play_admission(Step::ReadLedger, call).await {
                Err(damage) if call.1 == Fate::Refuse => {
                    self.0.take(Branch::RecordIsDamaged);
                    let damage = damage.to_string();
                    return Ok(Some(Entry::damaged(1, id.clone(), NonZeroU32::MIN, damage)));
                }
                played => played?,
            }
        }
        self.1.read(id, attempt).await
    }

    async fn list(&self, query: Query) -> Result<Vec<Entry>, LedgerError> {
        self.1.list(query).await
    }

    async fn settle_lost(&self, completion: &Completion) -> Result<bool, LedgerError> {
        self.1.settle_lost(completion).await
    }

    async fn request_stop(&self, id: &RunId, attempt: NonZeroU32) -> Result<(), LedgerError> {
        self.1.request_stop(id, attempt).await
    }

    async fn output_bytes(&self) -> Result<u64, LedgerError> {
        self.1.output_bytes().await
    }

    async fn clear_output(&self, sequences: &[u64]) -> Result<(), LedgerError> {
        self.1.clear_output(sequences).await
    }

    async fn forget(&self, expiry: Expiry) -> Result<u64, LedgerError> {
        self.1.forget(expiry).await
    }
}

#[async_trait]
impl Lease for FakeLease {
    async fn record_intent(&self, running: &Running) -> Result<(), LedgerError> {
        let (world, call) = (&self.0, self.0.schedule.ledger.record_intent);
        world.record(running);
        world.play(Step::RecordIntent, call, ERROR).await.map_err(LedgerError::backend)?;
        self.1.record_intent(running).await
    }

    async fn record_start(
        &self,
        running: &Running,
        trace: Option<&str>,
    ) -> Result<(), LedgerError> {
        let (world, call) = (&self.0, self.0.schedule.ledger.record_start);
        world.record(running);
        world.play(Step::RecordStart, call, None).await.map_err(LedgerError::backend)?;
        self.1.record_start(running, trace).await
    }

    async fn settle(&self, completion: &Completion) -> Result<(), LedgerError> {
        let (world, calls) = (&self.0, &self.0.schedule.ledger);
        world.record(completion);
        let play = world.play(Step::Settle, calls.settle, None);
        match (calls.settle.1, calls.settles_first) {
            (Fate::Succeed, _) => {}
            (_, true) => {
                self.1.settle(completion).await?;
                world.facts().is_settled_in_the_ledger = true;
                world.take(Branch::SettledDespiteAnError);
            }
            (_, false) => world.take(Branch::NotRecorded),
        }
        play.await.map_err(LedgerError::backend)?;
        world.facts().is_settled_in_the_ledger = true;
        self.1.settle(completion).await
    }

    async fn interruption(&self) -> Interruption {
        let world = &self.0;
        world.lease_was_struck.notified().await;
        let (how, _) = world.schedule.strike.unwrap();
        world.note_strike(how);
        world.facts().lease_was_lost = how != Strike::StopThroughTheLedger;
        match how {
            Strike::StopThroughTheLedger => Interruption::Stop,
            Strike::LoseTheLease => Interruption::Lost,
            _ => world.panic_quietly(),
        }
    }
}
