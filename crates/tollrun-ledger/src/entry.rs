//! The values that a ledger takes and returns: claims, entries, queries and expiries.

use std::num::NonZeroU32;
use std::time::SystemTime;

use tollrun_completion::{Completion, Details, Reason, RecordedCommand, RunId, Running, Status};

/// A request for the sole right to make one attempt at an id.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Claim {
    /// Names the id and the attempt.
    pub running: Running,
    /// A hash of the request, which tells a repeat of it from another request with the same id.
    pub fingerprint: String,
    /// The workspace's root.
    pub workspace: String,
    /// Whether the caller chose the id. Such an id is remembered for longer than a generated one,
    /// because the caller may ask for it again.
    pub named: bool,
    /// The spool key under which the output will be kept. It is recorded before any output exists,
    /// so that a crash cannot leave output that no record names.
    pub output: Option<String>,
    /// Whether the [intent](crate::Lease::record_intent) must survive a loss of power. A ledger that
    /// makes use of `false` must report [`Entry::may_have_lost_writes`]. Any other can ignore it.
    pub sync_intent: bool,
}

impl Claim {
    /// A claim on a named id, with no workspace and no output, whose intent is synced.
    pub fn new(running: Running, fingerprint: impl Into<String>) -> Self {
        let (fingerprint, workspace) = (fingerprint.into(), String::new());
        Self { running, fingerprint, workspace, named: true, output: None, sync_intent: true }
    }
}

/// One attempt, as a ledger holds it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// Grows with each claim, and is never used again.
    pub sequence: u64,
    /// What was last recorded.
    pub status: Status,
    /// Whether it is unsettled, and its lease has lapsed.
    pub lost: bool,
    /// Whether it was not [synced](Claim::sync_intent), and the machine has restarted since. Its output
    /// may then be incomplete. If it is lost, its command may have run, whatever `status` says.
    pub may_have_lost_writes: bool,
    /// The claim's [`fingerprint`](Claim::fingerprint).
    pub fingerprint: String,
    /// The claim's [`workspace`](Claim::workspace).
    pub workspace: String,
    /// The claim's [`output`](Claim::output), until it is [cleared](crate::Ledger::clear_output).
    pub output: Option<String>,
    /// Opaque text from the spawner, by which it can find the processes again after their host has
    /// died.
    pub trace: Option<String>,
    /// Set if the record is [damaged](Self::damaged). It says what is wrong, and what to do about
    /// it.
    pub damage: Option<Reason>,
}

impl Entry {
    /// An entry that is not lost, and has no workspace, output or trace.
    pub fn new(sequence: u64, status: Status, fingerprint: impl Into<String>) -> Self {
        Self {
            sequence,
            status,
            lost: false,
            may_have_lost_writes: false,
            fingerprint: fingerprint.into(),
            workspace: String::new(),
            output: None,
            trace: None,
            damage: None,
        }
    }

    /// Stands for an attempt whose record cannot be read, so that it does not fail a whole page.
    ///
    /// Its status is `unknown`, with `damage` as the reason. A runner lists it, refuses to run its
    /// id, and reports `damage` as the error of any other look-up.
    pub fn damaged(
        sequence: u64,
        id: RunId,
        attempt: NonZeroU32,
        damage: impl Into<Reason>,
    ) -> Self {
        let damage = damage.into();
        let mut details = Details::new(id, RecordedCommand::Argv(Vec::new()));
        (details.attempt, details.started_at) = (attempt, SystemTime::UNIX_EPOCH);
        let status = Status::Settled(Completion::unknown(damage.clone(), details));
        Self { damage: Some(damage), ..Self::new(sequence, status, "") }
    }

    /// When it settled, which is its start plus its duration. `None` if it has not settled.
    pub fn settled_at(&self) -> Option<SystemTime> {
        let Status::Settled(completion) = &self.status else { return None };
        completion.details().started_at.checked_add(completion.details().duration)
    }

    /// The size of its output. It is 0 until the attempt settles, and once the output is cleared.
    pub fn output_bytes(&self) -> u64 {
        self.output.as_ref().map_or(0, |_| self.status.details().output_bytes)
    }
}

/// Asks for one page of entries.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Query {
    /// Which entries, and in which order.
    pub selection: Selection,
    /// The `sequence` of the last entry on the page before.
    pub after: Option<u64>,
    /// The most entries on the page. A shorter page is the last.
    pub limit: u32,
}

impl Query {
    /// The first page.
    pub fn new(selection: Selection, limit: u32) -> Self {
        Self { selection, after: None, limit }
    }
}

/// Which entries a [`Query`] gives. A ledger must find each without reading the others.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Selection {
    /// All, from the newest.
    All,
    /// Those that were claimed with this workspace, from the newest.
    InWorkspace(String),
    /// Those that have not settled, from the oldest.
    Unsettled,
    /// Those that still have output, from the oldest.
    WithOutput,
}

/// Which ids a ledger may forget.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Expiry {
    /// Named ids that last settled before this.
    pub named_before: SystemTime,
    /// Other ids that last settled before this.
    pub generated_before: SystemTime,
    /// The most ids to forget in this call.
    pub limit: u32,
}

impl Expiry {
    /// The cut-offs for named and for generated ids.
    pub fn new(named_before: SystemTime, generated_before: SystemTime, limit: u32) -> Self {
        Self { named_before, generated_before, limit }
    }
}
