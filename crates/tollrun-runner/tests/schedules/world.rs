//! What really happened in one run, as the fake plug-ins saw it.

use std::collections::BTreeSet;
use std::fmt::{Debug, Write};
use std::future::pending;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, sleep};
use tollrun_completion::{Completion, Exit, RunId, Stream};

use crate::paths::{Branch, Path, Step};
use crate::schedule::{Call, Fate, Schedule, Strike, When};

/// Longer than one read, so that it is always split.
pub(crate) const SECRET: &str = "Open-Sesame-71";
pub(crate) const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";
/// The id of a second run, which meets no fault, and only shows what the first left in the runner.
pub(crate) const FOLLOW_UP: &str = "follow-up";

/// The workspace of a call that brings its own, in the runner's.
pub(crate) const OWN_WORKSPACE: &str = "own";

/// Where the shell of a run in a session ends, in the runner's workspace.
pub(crate) const LAST_DIRECTORY: &str = "own/last";
pub(crate) const DEFAULT_ID: &str = "default-id";
/// It is longer than most limits on output that a schedule sets, so that some jobs go over theirs.
pub(crate) const JOBS_OUTPUT: &str =
    "This is what the job has written, which is more than most of the schedules' limits allow.";

/// The context of a call that brings its own project.
pub(crate) struct Project;

pub(crate) const ERROR: Option<&str> = Some("error");
pub(crate) const DENIED: Option<&str> = Some("denied");

pub(crate) struct World {
    pub(crate) schedule: Schedule,
    pub(crate) hook_was_called: Notify,
    pub(crate) lease_was_struck: Notify,
    /// It is told when the command has been spawned, or the run has settled without that.
    pub(crate) may_send: Notify,
    facts: Mutex<Facts>,
    strike: Mutex<Option<Box<dyn FnOnce() + Send>>>,
}

#[derive(Debug, Default)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent observations")]
pub(crate) struct Facts {
    pub(crate) paths: BTreeSet<Path>,
    pub(crate) await_points: usize,
    /// Each call, as it began.
    pub(crate) begun: Vec<Step>,
    pub(crate) under_way: Vec<Step>,
    /// How long each call that hung was waited for.
    pub(crate) given_up: Vec<(Step, Duration)>,
    /// Each thing that could decide the outcome, with the outcome that it would give.
    pub(crate) causes: Vec<(Instant, &'static str)>,
    /// The outcome of a step that failed, and that does not look for a cancel.
    pub(crate) overruling: Option<&'static str>,
    pub(crate) struck_at: Option<Instant>,
    pub(crate) lease_was_lost: bool,
    /// All that the ledger was given.
    pub(crate) recorded: String,
    pub(crate) is_settled_in_the_ledger: bool,
    /// Where git was to check out, and where the command was to start.
    pub(crate) stage: Option<PathBuf>,
    pub(crate) directory: Option<PathBuf>,
    /// What the gate was told is remembered, in the follow-up.
    pub(crate) remembered: Option<usize>,
    pub(crate) saw_the_context: Vec<Step>,
    pub(crate) spawned_at: Option<Instant>,
    /// When and how the first process ends, as things stand.
    pub(crate) end: Option<(Instant, Exit)>,
    pub(crate) first_signal_at: Option<Instant>,
    pub(crate) over_its_limit_at: Option<Instant>,
    pub(crate) status_was_read: bool,
    pub(crate) swept: bool,
    /// Process trees that were spawned and are not yet dropped, git's included.
    pub(crate) trees: usize,
    pub(crate) input: InputFacts,
    /// What the command wrote to stdout and to stderr.
    pub(crate) raw_output: [Vec<u8>; 2],
    /// Both streams without the secret, in the order in which that lets them pass.
    pub(crate) written: Vec<(Stream, u8)>,
    pub(crate) stored: Vec<u8>,
    pub(crate) stream_map: Vec<u8>,
    pub(crate) store_failed: bool,
    pub(crate) hook_calls: Vec<Completion>,
    /// What was still there when the hook was called.
    pub(crate) leftovers: Vec<String>,
    pub(crate) hook_is_over: bool,
    /// Whether the session has the shell's last state, once the run has settled.
    pub(crate) state_was_kept: bool,
    pub(crate) job: JobFacts,
}

#[derive(Debug, Default)]
pub(crate) struct JobFacts {
    /// Set once the ledger has given its lease.
    pub(crate) id: Option<RunId>,
    pub(crate) was_handed_over: bool,
    pub(crate) is_alive: bool,
    pub(crate) exit: Option<Exit>,
    /// What the ledger was told, and what the hook was.
    pub(crate) settled: Vec<Completion>,
    pub(crate) hook_calls: Vec<Completion>,
}

#[derive(Debug, Default)]
pub(crate) struct InputFacts {
    pub(crate) is_piped: bool,
    pub(crate) given: Vec<u8>,
    /// The source has come to its end.
    pub(crate) is_whole: bool,
    pub(crate) received: Vec<u8>,
    /// The pipe was closed while some process could still read it.
    pub(crate) saw_the_end: bool,
}

impl Facts {
    pub(crate) fn met(&self, step: Step, fate: Fate) -> bool {
        self.paths.contains(&Path::Met(step, fate))
    }

    pub(crate) fn succeeded(&self, step: Step) -> bool {
        self.met(step, Fate::Succeed)
    }

    pub(crate) fn calls(&self, step: Step) -> usize {
        self.begun.iter().filter(|&&begun| begun == step).count()
    }

    pub(crate) fn took(&self, branch: Branch) -> bool {
        self.paths.contains(&Path::Branch(branch))
    }
}

pub(crate) fn milliseconds(count: u64) -> Duration {
    Duration::from_millis(count)
}

pub(crate) struct OnDrop<F: FnMut()>(pub(crate) F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}

impl World {
    pub(crate) fn new(schedule: Schedule) -> Arc<Self> {
        let (hook_was_called, lease_was_struck, may_send, facts, strike) = Default::default();
        Arc::new(Self { schedule, hook_was_called, lease_was_struck, may_send, facts, strike })
    }

    pub(crate) fn facts(&self) -> MutexGuard<'_, Facts> {
        self.facts.lock().unwrap()
    }

    pub(crate) fn take(&self, branch: Branch) {
        self.facts().paths.insert(Path::Branch(branch));
    }

    pub(crate) fn note(&self, outcome: &'static str) {
        self.facts().causes.push((Instant::now(), outcome));
    }

    /// Notes a cause that decides even if a cancel came first.
    pub(crate) fn overrule(&self, outcome: &'static str) {
        self.facts().overruling = Some(outcome);
    }

    /// Keeps what the ledger is given, to look for the secret in it.
    pub(crate) fn record(&self, given: &impl Debug) {
        if self.schedule.secret_at.is_some() {
            write!(self.facts().recorded, "{given:?}").unwrap();
        }
    }

    /// Text for anything that a plug-in says. It gives the secret away, if the run has one.
    pub(crate) fn words(&self, text: &str) -> String {
        self.schedule.secret_at.map_or_else(|| text.to_owned(), |_| format!("{text} {SECRET}"))
    }

    /// Panics without the panic hook, whose output would drown the test's.
    pub(crate) fn panic_quietly(&self) -> ! {
        std::panic::resume_unwind(Box::new(self.words("injected panic")))
    }

    pub(crate) fn arm(&self, strike: impl FnOnce() + Send + 'static) {
        *self.strike.lock().unwrap() = Some(Box::new(strike));
    }

    pub(crate) fn disarm(&self) -> Option<Box<dyn FnOnce() + Send>> {
        self.strike.lock().unwrap().take()
    }

    pub(crate) fn strike(&self) {
        let (Some(strike), Some((how, _))) = (self.disarm(), self.schedule.strike) else { return };
        {
            let facts = &mut *self.facts();
            facts.paths.extend(facts.under_way.iter().copied().map(Path::StruckDuring));
        }
        match how {
            // These count once the runner hears of them, which it cannot before it has a lease.
            Strike::StopThroughTheLedger | Strike::LoseTheLease | Strike::PanicInTheLease => {
                self.lease_was_struck.notify_one();
            }
            _ => self.note_strike(how),
        }
        strike();
    }

    pub(crate) fn note_strike(&self, how: Strike) {
        self.note("cancelled");
        let mut facts = self.facts();
        facts.struck_at = Some(Instant::now());
        facts.paths.insert(Path::Strike(how));
    }

    fn await_point(&self) {
        let here = When::AwaitPoint(self.facts().await_points);
        self.facts().await_points += 1;
        if self.schedule.strike.is_some_and(|(_, when)| when == here) {
            self.strike();
        }
    }

    /// Plays one call. If it goes wrong, that is a cause for `outcome`.
    pub(crate) async fn play(
        &self,
        step: Step,
        Call(delay, fate): Call,
        outcome: Option<&'static str>,
    ) -> io::Result<()> {
        let began = Instant::now();
        self.facts().begun.push(step);
        self.facts().under_way.push(step);
        let _over = OnDrop(|| self.facts().under_way.retain(|&other| other != step));
        self.await_point();
        if delay > 0 {
            sleep(milliseconds(delay)).await;
        }
        self.await_point();
        self.facts().paths.insert(Path::Met(step, fate));
        if fate == Fate::Hang {
            let _given_up = OnDrop(|| {
                // A call that is dropped because of a strike is no cause of its own.
                if self.facts().struck_at != Some(Instant::now()) {
                    self.facts().given_up.push((step, began.elapsed()));
                    if let Some(outcome) = outcome {
                        self.note(outcome);
                    }
                }
            });
            return pending().await;
        }
        if fate == Fate::Succeed {
            return Ok(());
        }
        if let Some(outcome) = outcome {
            self.note(outcome);
        }
        if fate == Fate::Panic {
            self.panic_quietly();
        }
        Err(io::Error::other(self.words("injected failure")))
    }
}
