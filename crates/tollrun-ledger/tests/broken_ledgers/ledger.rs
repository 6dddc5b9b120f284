//! The memory ledger behind a layer that can be given one flaw.

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use tollrun_completion::{Completion, Reason, RunId, Running, Status};
use tollrun_ledger::{
    Claim, Depth, Entry, Expiry, Interruption, Lease, Ledger, LedgerError, MemoryLedger, Query,
    Selection,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Flaw {
    None,
    ChecksThenClaims,
    EveryFinderWins,
    NeverLost,
    AlwaysLost,
    DropsTheTrace,
    IgnoresCase,
    IgnoresStops,
    IgnoresPages,
    NeverClears,
    ForgetsNamedIdsEarly,
    ChecksThenSettles,
    ChecksThenRecordsTheStart,
    ReadsThenAddsToTheTotal,
    ChecksThenForgets,
    KeepsTheStartOfAnId,
    KeepsTheStartOfAFingerprint,
    KeepsTheStartOfAWorkspace,
    CutsSequencesTo32Bits,
    CutsAttemptsTo16Bits,
    CutsTimesTo32Bits,
    CutsTheTotalTo32Bits,
    WritesTheTraceApart,
    OldLeaseInserts,
    ReportsFalseDamage,
    BlocksIn(&'static str),
}

/// What the flaws keep beside the memory ledger.
#[derive(Default)]
struct Extra {
    /// Shown in place of an id's true entry.
    overrides: HashMap<RunId, Option<Entry>>,
    /// Bytes that the total lacks.
    uncounted: u64,
    /// How many settles have added to the total.
    additions: u64,
}

#[derive(Clone)]
pub(crate) struct Broken {
    ledger: MemoryLedger,
    flaw: Flaw,
    latency: Duration,
    extra: Arc<Mutex<Extra>>,
}

struct BrokenLease {
    broken: Broken,
    lease: Box<dyn Lease>,
    claim: Claim,
}

impl Broken {
    pub(crate) fn new(flaw: Flaw, latency: Duration) -> Self {
        Self { ledger: MemoryLedger::new(), flaw, latency, extra: Arc::default() }
    }

    /// The await in the middle of a call that is not atomic.
    async fn gap(&self) {
        if self.latency.is_zero() {
            tokio::task::yield_now().await;
        } else {
            tokio::time::sleep(self.latency).await;
        }
    }

    async fn begin(&self, call: &'static str) {
        if self.flaw == Flaw::BlocksIn(call) {
            std::thread::sleep(Duration::from_millis(100));
        }
        if !self.latency.is_zero() {
            tokio::time::sleep(self.latency).await;
        }
    }

    fn show(&self, id: &RunId, entry: Option<Entry>) {
        self.extra.lock().unwrap().overrides.insert(id.clone(), entry);
    }

    async fn last(&self, id: &RunId) -> Option<Entry> {
        self.ledger.read(id, None).await.unwrap()
    }

    async fn is_running(&self, id: &RunId) -> bool {
        self.last(id).await.is_some_and(|entry| entry.settled_at().is_none())
    }

    async fn all(&self) -> Vec<Entry> {
        self.ledger.list(Query::new(Selection::All, u32::MAX)).await.unwrap()
    }
}

fn start_of(text: &str, characters: usize) -> String {
    text.chars().take(characters).collect()
}

#[async_trait]
impl Ledger for Broken {
    async fn claim(&self, mut claim: Claim) -> Result<Option<Box<dyn Lease>>, LedgerError> {
        self.begin("claim").await;
        let mut details = claim.running.details().clone();
        let is_taken = async || self.ledger.read(&details.id, Some(details.attempt)).await.unwrap();
        match self.flaw {
            Flaw::ChecksThenClaims if is_taken().await.is_none() => {
                self.gap().await;
                if is_taken().await.is_some() {
                    (details.id, details.attempt) = (RunId::generate(), NonZeroU32::MIN);
                    claim = Claim::new(Running::new(&details), "");
                }
            }
            Flaw::KeepsTheStartOfAnId => {
                let name = |id: &RunId| start_of(id.as_str(), 191);
                let clashes = |id: &RunId| *id != details.id && name(id) == name(&details.id);
                if self.all().await.iter().any(|entry| clashes(&entry.status.details().id)) {
                    return Ok(None);
                }
            }
            Flaw::KeepsTheStartOfAFingerprint => {
                claim.fingerprint = start_of(&claim.fingerprint, 32);
            }
            Flaw::KeepsTheStartOfAWorkspace => claim.workspace = start_of(&claim.workspace, 255),
            _ => {}
        }
        let lease = self.ledger.claim(claim.clone()).await?;
        Ok(lease.map(|lease| Box::new(BrokenLease { broken: self.clone(), lease, claim }) as _))
    }

    async fn read(
        &self,
        id: &RunId,
        mut nth: Option<NonZeroU32>,
    ) -> Result<Option<Entry>, LedgerError> {
        self.begin("read").await;
        if let Some(entry) = self.extra.lock().unwrap().overrides.get(id) {
            return Ok(entry.clone());
        }
        let mut id = id.clone();
        match self.flaw {
            Flaw::IgnoresCase => id = RunId::new(id.as_str().to_lowercase()).unwrap(),
            Flaw::CutsAttemptsTo16Bits => {
                nth = nth.and_then(|it| NonZeroU32::new(it.get() & 0xffff));
            }
            _ => {}
        }
        let mut entry = self.ledger.read(&id, nth).await?;
        match (&mut entry, self.flaw) {
            (Some(entry), Flaw::NeverLost) => entry.lost = false,
            (Some(entry), Flaw::AlwaysLost) => entry.lost = true,
            (Some(entry), Flaw::DropsTheTrace) => entry.trace = None,
            _ => {}
        }
        Ok(entry)
    }

    async fn list(&self, mut query: Query) -> Result<Vec<Entry>, LedgerError> {
        self.begin("list").await;
        match self.flaw {
            Flaw::IgnoresPages => query.after = None,
            Flaw::CutsSequencesTo32Bits => query.after = query.after.map(|it| it & 0xffff_ffff),
            _ => {}
        }
        self.ledger.list(query).await
    }

    async fn settle_lost(&self, completion: &Completion) -> Result<bool, LedgerError> {
        self.begin("settle_lost").await;
        let was_lost = self.last(completion.id()).await.is_some_and(|entry| entry.lost);
        self.gap().await;
        let won = self.ledger.settle_lost(completion).await?;
        Ok(won || was_lost && self.flaw == Flaw::EveryFinderWins)
    }

    async fn request_stop(&self, id: &RunId, attempt: NonZeroU32) -> Result<(), LedgerError> {
        self.begin("request_stop").await;
        if self.flaw == Flaw::IgnoresStops {
            return Ok(());
        }
        self.ledger.request_stop(id, attempt).await
    }

    async fn output_bytes(&self) -> Result<u64, LedgerError> {
        self.begin("output_bytes").await;
        let total = self.ledger.output_bytes().await?;
        let total = total.saturating_sub(self.extra.lock().unwrap().uncounted);
        Ok(if self.flaw == Flaw::CutsTheTotalTo32Bits { total & 0xffff_ffff } else { total })
    }

    async fn clear_output(&self, sequences: &[u64]) -> Result<(), LedgerError> {
        self.begin("clear_output").await;
        self.ledger.clear_output(if self.flaw == Flaw::NeverClears { &[] } else { sequences }).await
    }

    async fn forget(&self, mut expiry: Expiry) -> Result<u64, LedgerError> {
        self.begin("forget").await;
        let has_expired = |entry: &Entry, seconds: fn(u64) -> u64| {
            let at = |time: SystemTime| time.duration_since(SystemTime::UNIX_EPOCH).unwrap();
            let before = at(expiry.named_before).as_secs();
            entry.settled_at().is_some_and(|time| seconds(at(time).as_secs()) < before)
                && entry.output.is_none()
        };
        let mut doomed = Vec::new();
        match self.flaw {
            Flaw::ForgetsNamedIdsEarly => expiry.named_before = SystemTime::now(),
            Flaw::CutsTimesTo32Bits => {
                doomed = self.all().await;
                doomed.retain(|entry| has_expired(entry, |seconds| seconds & 0xffff_ffff));
                doomed.retain(|entry| !has_expired(entry, |seconds| seconds));
            }
            Flaw::ChecksThenForgets => {
                for entry in self.all().await.into_iter().filter(|it| has_expired(it, |it| it)) {
                    let is_last =
                        self.last(&entry.status.details().id).await == Some(entry.clone());
                    doomed.extend(is_last.then_some(entry));
                }
                self.gap().await;
                // Only the ids that were retried meanwhile need faking. The others really go.
                let running = self.ledger.list(Query::new(Selection::Unsettled, u32::MAX)).await?;
                let id = |entry: &Entry| entry.status.details().id.clone();
                doomed.retain(|entry| running.iter().any(|retry| id(retry) == id(entry)));
            }
            _ => {}
        }
        for entry in doomed {
            self.show(&entry.status.details().id, None);
        }
        self.ledger.forget(expiry).await
    }

    async fn find_damage(&self, _: Depth) -> Result<Vec<Reason>, LedgerError> {
        self.begin("find_damage").await;
        Ok((self.flaw == Flaw::ReportsFalseDamage).then(|| "a gap".into()).into_iter().collect())
    }
}

#[async_trait]
impl Lease for BrokenLease {
    async fn record_intent(&self, running: &Running) -> Result<(), LedgerError> {
        let (broken, id) = (&self.broken, &running.details().id);
        broken.begin("record_intent").await;
        if broken.flaw == Flaw::OldLeaseInserts && broken.last(id).await.is_none() {
            broken.ledger.claim(self.claim.clone()).await?;
        }
        self.lease.record_intent(running).await
    }

    async fn record_start(
        &self,
        running: &Running,
        trace: Option<&str>,
    ) -> Result<(), LedgerError> {
        let (broken, id) = (&self.broken, &running.details().id);
        broken.begin("record_start").await;
        match broken.flaw {
            Flaw::WritesTheTraceApart => {
                self.lease.record_start(running, None).await?;
                broken.gap().await;
            }
            Flaw::ChecksThenRecordsTheStart if broken.is_running(id).await => {
                broken.gap().await;
                if let Some(mut entry) =
                    broken.last(id).await.filter(|it| it.settled_at().is_some())
                {
                    entry.status = Status::Running(running.clone());
                    broken.show(id, Some(entry));
                }
            }
            _ => {}
        }
        self.lease.record_start(running, trace).await
    }

    async fn settle(&self, completion: &Completion) -> Result<(), LedgerError> {
        let broken = &self.broken;
        broken.begin("settle").await;
        match broken.flaw {
            Flaw::ChecksThenSettles if broken.is_running(completion.id()).await => {
                broken.gap().await;
                return self.lease.settle(completion).await.or(Ok(()));
            }
            Flaw::ReadsThenAddsToTheTotal => {
                let read = broken.extra.lock().unwrap().additions;
                broken.gap().await;
                let mut extra = broken.extra.lock().unwrap();
                if extra.additions != read {
                    extra.uncounted += completion.details().output_bytes;
                }
                extra.additions += 1;
            }
            _ => {}
        }
        self.lease.settle(completion).await
    }

    async fn interruption(&self) -> Interruption {
        self.broken.begin("interruption").await;
        self.lease.interruption().await
    }
}
