//! Everything that is left to chance in one run.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::{bool::weighted, option};
use tollrun_completion::{Exit, Signal, Stream};

use crate::paths::listed;

listed! {
    Fate {
        Succeed,
        /// Says no, where a plug-in can. Elsewhere it fails.
        Refuse,
        Fail,
        Panic,
        Hang,
    }
}

/// One call of a plug-in: how many milliseconds it takes, and how it ends.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Call(pub(crate) u64, pub(crate) Fate);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum OnTerm {
    Die,
    ExitAfter(u64),
    Ignore,
    /// The spawner panics instead of sending it.
    Panic,
}

/// What a command does with its standard input.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum OnInput {
    ReadAll,
    /// The pipe fills after so many bytes.
    IgnoreAfter(usize),
    CloseAfter(usize),
}

#[derive(Clone, Debug)]
pub(crate) struct Process {
    /// When and how it ends if it is left alone.
    pub(crate) ends: Option<(u64, Exit)>,
    pub(crate) on_term: OnTerm,
    pub(crate) on_input: OnInput,
    pub(crate) leaves_leftovers: bool,
    /// The spawner enforces the launch's timeout itself, just before the runner would.
    pub(crate) has_a_timer: bool,
    /// Each read gives ten bytes. Unless the run is split, all are from stdout.
    pub(crate) reads: Vec<(Call, Stream)>,
    /// Unless this panics or hangs, it ends with the tree over a limit on memory.
    pub(crate) limit: Option<Call>,
    pub(crate) wait: Call,
    pub(crate) sweep: Call,
}

listed! {
    Strike {
        Cancel,
        Kill,
        DropTheFuture,
        Shutdown,
        EndTheSession,
        StopThroughTheLedger,
        LoseTheLease,
        PanicInTheLease,
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum When {
    /// As the nth await point inside any plug-in is reached.
    AwaitPoint(usize),
    Millisecond(u64),
}

listed! {
    /// A request that the runner itself must turn away.
    BadRequest {
        TailTooLong,
        DeniedByItsCaller,
        SecretNotSet,
        SecretTooShort,
        SecretAsAName,
        SecretInTheId,
        DirectoryOutside,
        NowhereToCheckOut,
        CheckoutsCannotBeMade,
    }
}

listed! {
    GitAnswer {
        CheckedOut,
        NoSuchCommit,
        NoSuchDirectory,
        Failed,
        Garbled,
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Checkout {
    pub(crate) spawn: Call,
    pub(crate) wait: Call,
    pub(crate) answer: GitAnswer,
}

/// The gate asks. It says which approvers there are, and how the one that is asked answers.
#[derive(Clone, Debug)]
pub(crate) struct Approval {
    pub(crate) of_the_runner: bool,
    pub(crate) of_the_run: bool,
    pub(crate) answer: Call,
    pub(crate) remember: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum Input {
    /// So many bytes in the request.
    Bytes(usize),
    /// Each read gives five bytes. After the last comes the end of the input.
    Reader(Vec<Call>),
    /// The input stays open, and each of these is sent to it in turn.
    Open { is_terminal: bool, sends: Vec<Sending> },
}

/// Six bytes, which the command takes three at a time.
#[derive(Clone, Debug)]
pub(crate) struct Sending {
    pub(crate) pause: u64,
    /// How the second write goes.
    pub(crate) write: Call,
    pub(crate) eof: bool,
    /// A person attaches, and types them.
    pub(crate) is_typed: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct LedgerCalls {
    /// Only an id that the caller chose is looked up first.
    pub(crate) read: Option<Call>,
    pub(crate) claim: Call,
    pub(crate) record_intent: Call,
    pub(crate) record_start: Call,
    pub(crate) settle: Call,
    /// The settle takes effect before it goes wrong.
    pub(crate) settles_first: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct StoreCalls {
    pub(crate) create: Call,
    /// Appends past the end of this list succeed at once.
    pub(crate) appends: Vec<Call>,
    pub(crate) finish: Call,
    /// Set if the run is split: the nth call for the stream map, while the others succeed at once.
    pub(crate) stream_map: Option<(usize, Call)>,
}

/// What becomes of a command's leftovers, if it has any and its session takes them.
#[derive(Clone, Debug)]
pub(crate) struct Job {
    pub(crate) claim: Call,
    pub(crate) create: Call,
    pub(crate) record_intent: Call,
    pub(crate) hand_over: Call,
    pub(crate) settle: Call,
    /// How long it runs if it is left alone.
    pub(crate) lasts: u64,
}

#[derive(Clone, Debug)]
pub(crate) struct Schedule {
    /// Set if the run is in a session.
    pub(crate) session: Option<Job>,
    pub(crate) bad_request: Option<BadRequest>,
    /// Set if the run has a secret: how many bytes of each stream come before it.
    pub(crate) secret_at: Option<usize>,
    pub(crate) ledger: LedgerCalls,
    /// `None` for a fixed policy.
    pub(crate) policy: Option<Call>,
    pub(crate) checkout: Option<Checkout>,
    pub(crate) gate: Call,
    pub(crate) approval: Option<Approval>,
    /// The call brings its own workspace and context, and its own policy unless a function chooses.
    pub(crate) own_project: bool,
    /// `None` for a spawner that prepares no environment.
    pub(crate) prepare: Option<Call>,
    pub(crate) store: StoreCalls,
    pub(crate) spawn: Call,
    pub(crate) input: Option<Input>,
    pub(crate) process: Process,
    pub(crate) hook: Call,
    pub(crate) timeout: u64,
    pub(crate) output_limit: u64,
    /// Live output is taken, and not read until the run has settled.
    pub(crate) stalled_reader: bool,
    pub(crate) detached: bool,
    pub(crate) strike: Option<(Strike, When)>,
}

const MOST_READS: usize = 14;
/// How many milliseconds after a run its runner shuts down, if it has a session.
pub(crate) const JOBS_TIME: u64 = 3000;

/// A call that goes wrong once in about `odds` times. It shrinks to one that succeeds at once.
///
/// It is cut from one number, since a tree of strategies for each call takes longer than the run.
fn call(odds: u64) -> impl Strategy<Value = Call> {
    const FAULTS: [Fate; 4] = [Fate::Refuse, Fate::Fail, Fate::Panic, Fate::Hang];
    (0..3000 * 8 * 4 * (odds + 1)).prop_map(move |number| {
        let (time, pace) = (number % 3000, number / 3000 % 8);
        let (fault, luck) = (number / (3000 * 8) % 4, number / (3000 * 8 * 4));
        let delay = match pace {
            0 => 0,
            7 => time,
            _ => 1 + time % 39,
        };
        let fault = FAULTS[usize::try_from(fault).unwrap()];
        Call(delay, if luck == odds { fault } else { Fate::Succeed })
    })
}

prop_compose! {
    fn process()(
        ends in option::weighted(0.7, (0..1500_u64, prop_oneof![
            2 => Just(Exit::Code(0)),
            1 => any::<u8>().prop_map(Exit::Code),
            1 => Just(Exit::Signal(Signal::new("SIGSEGV").unwrap())),
        ])),
        on_term in prop_oneof![
            3 => Just(OnTerm::Die),
            3 => (0..3000_u64).prop_map(OnTerm::ExitAfter),
            3 => Just(OnTerm::Ignore),
            1 => Just(OnTerm::Panic),
        ],
        on_input in prop_oneof![
            3 => Just(OnInput::ReadAll),
            1 => (0..20_usize).prop_map(OnInput::IgnoreAfter),
            1 => (0..20_usize).prop_map(OnInput::CloseAfter),
        ],
        (leaves_leftovers, has_a_timer) in any::<(bool, bool)>(),
        reads in vec((call(60), select(&[Stream::Stdout, Stream::Stderr])), 0..=MOST_READS),
        limit in option::weighted(0.15, call(1)),
        (wait, sweep) in (call(12), call(12)),
    ) -> Process {
        Process { ends, on_term, on_input, leaves_leftovers, has_a_timer, reads, limit, wait, sweep }
    }
}

prop_compose! {
    fn ledger()(
        read in option::weighted(0.3, call(15)),
        (claim, record_intent, record_start, settle) in (call(50), call(30), call(4), call(10)),
        settles_first in any::<bool>(),
    ) -> LedgerCalls {
        LedgerCalls { read, claim, record_intent, record_start, settle, settles_first }
    }
}

prop_compose! {
    fn store()(
        (create, finish) in (call(30), call(8)),
        appends in vec(call(30), MOST_READS),
        stream_map in option::weighted(0.3, (0..8_usize, call(3))),
    ) -> StoreCalls {
        StoreCalls { create, appends, finish, stream_map }
    }
}

prop_compose! {
    fn checkout()(
        (spawn, wait) in (call(5), call(5)),
        answer in prop_oneof![3 => Just(GitAnswer::CheckedOut), 1 => select(GitAnswer::ALL)],
    ) -> Checkout {
        Checkout { spawn, wait, answer }
    }
}

prop_compose! {
    fn approval()(
        (of_the_runner, of_the_run, remember) in (weighted(0.8), any::<bool>(), any::<bool>()),
        answer in call(4),
    ) -> Approval {
        Approval { of_the_runner, of_the_run, answer, remember }
    }
}

prop_compose! {
    fn job()(
        (claim, create, record_intent) in (call(4), call(4), call(3)),
        (hand_over, settle) in (call(2), call(2)),
        lasts in 0..2 * JOBS_TIME,
    ) -> Job {
        Job { claim, create, record_intent, hand_over, settle, lasts }
    }
}

prop_compose! {
    fn sending()(
        (pause, write, eof, is_typed) in (0..300_u64, call(4), weighted(0.2), weighted(0.3)),
    ) -> Sending {
        Sending { pause, write, eof, is_typed }
    }
}

fn input() -> impl Strategy<Value = Input> {
    prop_oneof![
        1 => (0..100_usize).prop_map(Input::Bytes),
        2 => vec(call(6), 0..6).prop_map(Input::Reader),
        2 => (any::<bool>(), vec(sending(), 0..5))
            .prop_map(|(is_terminal, sends)| Input::Open { is_terminal, sends }),
    ]
}

fn strike() -> impl Strategy<Value = (Strike, When)> {
    let when = prop_oneof![
        2 => (0..50_usize).prop_map(When::AwaitPoint),
        1 => (0..3000_u64).prop_map(When::Millisecond),
    ];
    (select(Strike::ALL), when)
}

prop_compose! {
    pub(crate) fn schedule()(
        bad_request in option::weighted(0.03, select(BadRequest::ALL)),
        secret_at in option::weighted(0.25, 0..30_usize),
        (ledger, store, process) in (ledger(), store(), process()),
        (policy, gate, spawn, hook) in (option::weighted(0.7, call(30)), call(30), call(20), call(1)),
        (checkout, prepare) in (option::weighted(0.12, checkout()), option::weighted(0.7, call(3))),
        (approval, session) in (option::weighted(0.3, approval()), option::weighted(0.5, job())),
        input in option::weighted(0.55, input()),
        timeout in 1..3000_u64,
        output_limit in prop_oneof![4 => Just(u64::MAX), 1 => 0..100_u64],
        (stalled_reader, detached, own_project) in (any::<bool>(), weighted(0.1), weighted(0.2)),
        strike in option::weighted(0.6, strike()),
    ) -> Schedule {
        // A bad request brings its own revision where it needs one, and has a secret to give away.
        let checkout = checkout.filter(|_| bad_request.is_none());
        // A send looks its run up, and would settle one as lost whose own record has failed.
        let input = input.filter(|it| !matches!(it, Input::Open { .. }) || ledger.settle.1 == Fate::Succeed);
        // A terminal has one stream.
        let has_a_terminal = matches!(input, Some(Input::Open { is_terminal: true, .. }));
        let store = StoreCalls { stream_map: store.stream_map.filter(|_| !has_a_terminal), ..store };
        let strike = strike.filter(|(how, _)| *how != Strike::EndTheSession || session.is_some());
        let secret_at = secret_at.or(bad_request.map(|_| 0));
        Schedule {
            session, bad_request, secret_at, ledger, policy, checkout, gate, approval, own_project, prepare,
            store, spawn, input, process, hook, timeout, output_limit, stalled_reader, detached, strike,
        }
    }
}
