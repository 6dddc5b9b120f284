//! A ledger that lasts as long as its process.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::mem;
use std::num::NonZeroU32;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use async_trait::async_trait;
use tokio::sync::watch;
use tollrun_completion::{Completion, RunId, Running, Signal, Status};

use crate::{Claim, Entry, Expiry, Interruption, Lease, Ledger, LedgerError, Query, Selection};

/// Keeps the record for as long as the process lives. Clones are the same ledger.
#[derive(Clone, Debug, Default)]
pub struct MemoryLedger {
    state: Arc<Mutex<State>>,
}

/// The entries, and the indexes that let each query skip the entries that it does not return.
/// All are keyed by an entry's sequence number.
#[derive(Debug, Default)]
struct State {
    last_sequence: u64,
    entries: BTreeMap<u64, Entry>,
    ids: HashMap<RunId, Attempts>,
    /// The entries that have not settled, each with what its owner and others tell each other.
    unsettled: BTreeMap<u64, watch::Sender<Mailbox>>,
    with_output: BTreeSet<u64>,
    /// The settled entries of named ids, in the order in which they expire.
    settled_named: BTreeSet<(SystemTime, u64)>,
    /// The same for generated ids, which have another cut-off.
    settled_generated: BTreeSet<(SystemTime, u64)>,
    output_bytes: u64,
}

#[derive(Debug, Default)]
struct Mailbox {
    is_stop_requested: bool,
    signals: Vec<Signal>,
    is_released: bool,
}

/// The attempts at one id.
#[derive(Debug, Default)]
struct Attempts {
    /// The sequence number of each, from the first attempt on.
    sequences: Vec<u64>,
    /// Whether the latest claim was [named](Claim::named).
    named: bool,
}

impl MemoryLedger {
    /// An empty ledger.
    pub fn new() -> Self {
        Self::default()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn find(&self, id: &RunId, attempt: Option<NonZeroU32>) -> Option<&Entry> {
        let sequences = &self.ids.get(id)?.sequences;
        let nth = attempt.map_or(sequences.len(), |attempt| attempt.get() as usize);
        self.entries.get(sequences.get(nth.checked_sub(1)?)?)
    }

    fn mailbox(&self, id: &RunId, attempt: NonZeroU32) -> Option<watch::Sender<Mailbox>> {
        self.unsettled.get(&self.find(id, Some(attempt))?.sequence).cloned()
    }

    fn unsettled_entry(&mut self, sequence: u64) -> Result<&mut Entry, LedgerError> {
        let entry = self.entries.get_mut(&sequence);
        entry.filter(|_| self.unsettled.contains_key(&sequence)).ok_or(LedgerError::LeaseLost)
    }

    fn settle(&mut self, sequence: u64, completion: &Completion) -> Result<(), LedgerError> {
        let entry = self.unsettled_entry(sequence)?;
        (entry.status, entry.lost) = (Status::Settled(completion.clone()), false);
        let (bytes, at) = (entry.output_bytes(), entry.settled_at());
        let named = self.ids.get(completion.id()).is_some_and(|attempts| attempts.named);
        let settled = if named { &mut self.settled_named } else { &mut self.settled_generated };
        settled.extend(at.map(|at| (at, sequence)));
        self.unsettled.remove(&sequence).inspect(|it| it.send_modify(|it| it.is_released = true));
        self.output_bytes += bytes;
        Ok(())
    }

    /// The id of this entry, if it is the last attempt and no attempt has output.
    fn forgettable(&self, sequence: u64) -> Option<RunId> {
        let id = &self.entries.get(&sequence)?.status.details().id;
        let attempts = &self.ids.get(id)?.sequences;
        let has_output = attempts.iter().any(|attempt| self.with_output.contains(attempt));
        (attempts.last() == Some(&sequence) && !has_output).then(|| id.clone())
    }
}

#[async_trait]
impl Ledger for MemoryLedger {
    async fn claim(&self, claim: Claim) -> Result<Option<Box<dyn Lease>>, LedgerError> {
        let (mut state, details) = (self.state(), claim.running.details());
        let earlier = state.ids.get(&details.id).map_or(&[][..], |attempts| &attempts.sequences);
        if earlier.len() + 1 != details.attempt.get() as usize
            || earlier.last().is_some_and(|last| state.unsettled.contains_key(last))
        {
            return Ok(None);
        }
        state.last_sequence += 1;
        let (sequence, mailbox) = (state.last_sequence, watch::Sender::default());
        let attempts = state.ids.entry(details.id.clone()).or_default();
        attempts.sequences.push(sequence);
        attempts.named = claim.named;
        state.unsettled.insert(sequence, mailbox.clone());
        state.with_output.extend(claim.output.as_ref().map(|_| sequence));
        let entry = Entry::new(sequence, Status::Running(claim.running), claim.fingerprint);
        state
            .entries
            .insert(sequence, Entry { workspace: claim.workspace, output: claim.output, ..entry });
        Ok(Some(Box::new(MemoryLease { ledger: self.clone(), sequence, mailbox })))
    }

    async fn read(
        &self,
        id: &RunId,
        attempt: Option<NonZeroU32>,
    ) -> Result<Option<Entry>, LedgerError> {
        Ok(self.state().find(id, attempt).cloned())
    }

    async fn list(&self, query: Query) -> Result<Vec<Entry>, LedgerError> {
        let state = self.state();
        let later = query.after.map_or(0, |after| after.saturating_add(1))..;
        let earlier = state.entries.range(..query.after.unwrap_or(u64::MAX)).rev();
        let sequences: Box<dyn Iterator<Item = &u64>> = match query.selection {
            Selection::All => Box::new(earlier.map(|(sequence, _)| sequence)),
            Selection::InWorkspace(root) => Box::new(
                earlier
                    .filter(move |(_, entry)| entry.workspace == root)
                    .map(|(sequence, _)| sequence),
            ),
            Selection::Unsettled => {
                Box::new(state.unsettled.range(later).map(|(sequence, _)| sequence))
            }
            Selection::WithOutput => Box::new(state.with_output.range(later)),
        };
        let entries = sequences.filter_map(|sequence| state.entries.get(sequence));
        Ok(entries.take(query.limit as usize).cloned().collect())
    }

    async fn settle_lost(&self, completion: &Completion) -> Result<bool, LedgerError> {
        let mut state = self.state();
        let entry = state.find(completion.id(), Some(completion.details().attempt));
        let lost = entry.filter(|entry| entry.lost).map(|entry| entry.sequence);
        Ok(lost.is_some_and(|sequence| state.settle(sequence, completion).is_ok()))
    }

    async fn request_stop(&self, id: &RunId, attempt: NonZeroU32) -> Result<(), LedgerError> {
        let mailbox = self.state().mailbox(id, attempt);
        mailbox.inspect(|mailbox| mailbox.send_modify(|it| it.is_stop_requested = true));
        Ok(())
    }

    async fn request_signal(
        &self,
        id: &RunId,
        attempt: NonZeroU32,
        signal: &Signal,
    ) -> Result<(), LedgerError> {
        let mailbox = self.state().mailbox(id, attempt);
        mailbox.inspect(|mailbox| mailbox.send_modify(|it| it.signals.push(signal.clone())));
        Ok(())
    }

    async fn wait_for_release(&self, id: &RunId, attempt: NonZeroU32) -> bool {
        let Some(mailbox) = self.state().mailbox(id, attempt) else { return true };
        mailbox.subscribe().wait_for(|it| it.is_released).await.is_ok()
    }

    async fn output_bytes(&self) -> Result<u64, LedgerError> {
        Ok(self.state().output_bytes)
    }

    async fn clear_output(&self, sequences: &[u64]) -> Result<(), LedgerError> {
        let state = &mut *self.state();
        for sequence in sequences.iter().filter(|it| !state.unsettled.contains_key(it)) {
            if let Some(entry) = state.entries.get_mut(sequence) {
                state.output_bytes -= entry.output_bytes();
                state.with_output.remove(sequence);
                entry.output = None;
            }
        }
        Ok(())
    }

    async fn forget(&self, expiry: Expiry) -> Result<u64, LedgerError> {
        let state = &mut *self.state();
        let generated = state.settled_generated.range(..(expiry.generated_before, 0));
        let named = state.settled_named.range(..(expiry.named_before, 0));
        let ids = generated.chain(named).filter_map(|&(_, sequence)| state.forgettable(sequence));
        let ids: Vec<RunId> = ids.take(expiry.limit as usize).collect();
        for sequence in ids.iter().filter_map(|id| state.ids.remove(id)).flat_map(|it| it.sequences)
        {
            if let Some(at) = state.entries.remove(&sequence).and_then(|entry| entry.settled_at()) {
                state.settled_generated.remove(&(at, sequence));
                state.settled_named.remove(&(at, sequence));
            }
        }
        Ok(ids.len() as u64)
    }
}

struct MemoryLease {
    ledger: MemoryLedger,
    sequence: u64,
    mailbox: watch::Sender<Mailbox>,
}

#[async_trait]
impl Lease for MemoryLease {
    async fn record_intent(&self, running: &Running) -> Result<(), LedgerError> {
        self.record_start(running, None).await
    }

    async fn record_start(
        &self,
        running: &Running,
        trace: Option<&str>,
    ) -> Result<(), LedgerError> {
        let mut state = self.ledger.state();
        let entry = state.unsettled_entry(self.sequence)?;
        (entry.status, entry.trace) = (Status::Running(running.clone()), trace.map(str::to_owned));
        Ok(())
    }

    async fn settle(&self, completion: &Completion) -> Result<(), LedgerError> {
        self.ledger.state().settle(self.sequence, completion)
    }

    async fn interruption(&self) -> Interruption {
        let has_mail = |it: &Mailbox| it.is_stop_requested || !it.signals.is_empty();
        // This fails only without a sender, and `self` holds it.
        drop(self.mailbox.subscribe().wait_for(has_mail).await);
        let is_a_stop = self.mailbox.send_if_modified(|it| mem::take(&mut it.is_stop_requested));
        if is_a_stop { Interruption::Stop } else { Interruption::Signal }
    }

    fn take_signals(&self) -> Vec<Signal> {
        let mut signals = Vec::new();
        self.mailbox.send_modify(|it| signals = mem::take(&mut it.signals));
        signals
    }
}

impl Drop for MemoryLease {
    fn drop(&mut self) {
        if let Ok(entry) = self.ledger.state().unsettled_entry(self.sequence) {
            entry.lost = true;
        }
        self.mailbox.send_modify(|it| it.is_released = true);
    }
}
