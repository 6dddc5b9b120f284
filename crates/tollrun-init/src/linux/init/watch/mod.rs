//! Receives the command's calls, notes those that the policy stops, and lets them go on.
//!
//! It never permits a call by letting it go on: that still meets the mounts and Landlock. It does
//! refuse what those cannot, as a courtesy to honest programs. That is no protection, since a
//! path can change after it was read. The `AbsentMonitor` undoes what gets past it that way.
//!
//! Some calls succeed that the kernel would refuse, and none of them goes on with the caller's arguments. An
//! open gets a copy that the host has made, the host itself makes a change to git's configuration, and in
//! the landlock tier the [`broker`] makes the calls that Landlock cannot judge. A look-up, or a connection that
//! needs the proxy, is [handed over](handover) to the host.
//!
//! Where the host serves the masks, an open for reading comes here only if it has [run into one](note_a_masked_read).
//!
//! Before any of that, the [`tracker`] has each change to a writable place recorded.

mod address;
mod broker;
pub(super) mod call;
mod caller;
mod descriptors;
mod file_rules;
mod files;
mod handover;
mod memory;
mod noise;
mod notification;
mod questions;
mod sockets;
mod tracker;
mod walk;

use syscalls::{Errno, Sysno};

use crate::linux::bytes::text::Text;
use crate::linux::kernel::sys::{self, Fd, RawFd};
use crate::linux::shared::Shared;
use crate::linux::shared::denials::{Observation, Operation, Target};
use crate::linux::shared::masked_read::MaskedRead;
use crate::linux::shared::plan::Plan;
use crate::linux::shared::question::{Answer, Question};
use crate::linux::shared::rule::Rule;
use broker::Broker;
pub(super) use broker::BrokerState;
use call::{Call, Effect, Intent};
use caller::{Caller, REFUSED, Verdict};
use files::Located;
use notification::Notification;
use tracker::{ToRecord, Tracker, past_a_descriptor};

pub(super) struct Watcher<'a> {
    listener: RawFd,
    /// The maker of the call in hand.
    caller: Caller<'a>,
    broker: Option<Broker<'a>>,
    tracker: Option<Tracker<'a>>,
    /// The call that waits for the host's answer.
    waiting: Option<(Notification, Asked)>,
}

/// What the host has been asked for one call.
#[expect(clippy::large_enum_variant, reason = "init cannot allocate")]
enum Asked {
    Nothing,
    /// To record the change.
    ToRecord,
    /// To judge the call, which is about this path.
    ToJudge(Text),
}

/// What is to be done just before a call goes on or returns.
pub(super) struct Answered<'a> {
    pub(super) thread: u32,
    /// Whether the call may now create a name.
    pub(super) may_create: bool,
    /// The path that the host has written for it.
    pub(super) written: Option<&'a [u8]>,
}

impl<'a> Watcher<'a> {
    /// `broker` has the broker's state and its timer, if the plan has one.
    pub(super) fn new(
        shared: &'a Shared,
        plan: &'a Plan,
        listener: RawFd,
        broker: Option<(&'a mut BrokerState, RawFd)>,
    ) -> sys::Result<Self> {
        // Before Linux 6.6, each call just takes longer.
        let _ = sys::wake_on_same_cpu(listener);
        let broker =
            broker.map(|(state, timer)| Broker::new(shared, plan, state, timer)).transpose()?;
        let tracker = shared.descriptors.journal.zip(plan.known_paths.as_ref());
        let tracker = tracker.map(|(journal, known)| Tracker::new(journal, known));
        Ok(Self { listener, caller: Caller::new(0, shared, plan), broker, tracker, waiting: None })
    }

    /// Whether a call waits for the host. No other may be taken until it is [resumed](Self::resume).
    pub(super) fn is_asking(&self) -> bool {
        self.waiting.is_some()
    }

    /// Answers the next call, or asks the host about it.
    ///
    /// It fails if calls cannot be answered at all, as under an outer filter that refuses `ioctl`.
    pub(super) fn take_a_call(
        &mut self,
        before_answering: impl FnOnce(Answered<'_>),
    ) -> sys::Result<()> {
        let Some(received) = Notification::receive(self.listener)? else { return Ok(()) };
        self.caller.thread = received.thread;
        self.caller.descriptors.note_a_call(received.thread);
        let call = Call::of(&received);
        if let (Some(Call::Connect(address)), None) = (call, &self.broker)
            && let Some(handed_over) = self.caller.hand_over_a_call(&received, address)
        {
            return handed_over.or_else(|errno| received.end_with(Err(errno)));
        }
        self.go_on(&received, &Asked::Nothing, before_answering)
    }

    /// Goes on with the call that the host was asked about. It fails as [`take_a_call`](Self::take_a_call) does.
    pub(super) fn resume(
        &mut self,
        answer: Answer,
        before_answering: impl FnOnce(Answered<'_>),
    ) -> sys::Result<()> {
        let Some((received, asked)) = self.waiting.take() else { return Ok(()) };
        let (verdict, written) = match (&asked, answer) {
            (Asked::ToJudge(path), Answer::Done) => (Verdict::Succeed, Some(path.as_bytes())),
            (Asked::ToJudge(path), Answer::Refuse) => {
                self.caller.note(Operation::Write, path.as_bytes(), Rule::Unprotect);
                (REFUSED, None)
            }
            _ => return self.go_on(&received, &asked, before_answering),
        };
        before_answering(Answered { thread: received.thread, may_create: false, written });
        self.answer(&received, Some(verdict))
    }

    /// Answers the call, unless the host has yet to be asked something about it.
    fn go_on(
        &mut self,
        received: &Notification,
        asked: &Asked,
        before_answering: impl FnOnce(Answered<'_>),
    ) -> sys::Result<()> {
        let call = Call::of(received);
        let verdict = call.and_then(|call| self.consider(call, received, asked));
        if self.is_asking() {
            return Ok(());
        }
        let may_create = verdict.is_none() && call.is_some_and(Call::may_create);
        before_answering(Answered { thread: received.thread, may_create, written: None });
        self.answer(received, verdict)
    }

    /// Call this when the broker's timer has fired.
    pub(super) fn on_timer(&mut self) {
        self.broker.iter_mut().for_each(Broker::on_timer);
    }

    /// Notes the call if the policy stops it. It gives `None` if the call is to go on, or waits for the host.
    fn consider(
        &mut self,
        call: Call,
        received: &Notification,
        asked: &Asked,
    ) -> Option<Verdict<'a>> {
        let (caller, zones) = (&self.caller, &self.caller.plan.zones);
        let tracker = self.tracker.as_mut().filter(|_| matches!(asked, Asked::Nothing));
        let may_ask = !matches!(asked, Asked::ToJudge(_));
        let (first, second) = (&mut Text::new(), &mut Text::new());
        match call {
            Call::File(name, effect) => {
                let located = caller.locate(name, first);
                if !matches!(effect.intent(), Intent::Read | Intent::Enter)
                    && let Some(tracker) = tracker
                    && let file = past_a_descriptor(name, located, second)
                    && let Some(change) = tracker.on_a_file(caller, file, effect)
                {
                    return self.ask_to_record(received, change);
                }
                let (place, intent) = (outside_proc(located)?, effect.intent());
                match may_ask.then(|| questions::on_a_file(place, intent, zones)).flatten() {
                    Some(question) => self.ask_to_judge(received, question, place),
                    None => caller.use_file(place, intent),
                }
            }
            Call::OpenHow(name, how) => {
                self.consider(Call::read_open(caller.thread, name, how)?, received, asked)
            }
            Call::Rename { from, to, flags } => {
                let (from, to) = (caller.locate(from, first), caller.locate(to, second));
                if let Some(change) =
                    tracker.and_then(|it| it.on_a_rename(caller, (from, to), flags))
                {
                    return self.ask_to_record(received, change);
                }
                let (from, to) = (outside_proc(from)?, outside_proc(to)?);
                match may_ask.then(|| questions::on_a_rename(from, to, zones)).flatten() {
                    Some((question, place)) => self.ask_to_judge(received, question, place),
                    None => caller.rename(from, to, flags),
                }
            }
            Call::Link { from: name, to } => {
                let (from, to) = (caller.locate(name, first), caller.locate(to, second));
                let third = &mut Text::new();
                let file = past_a_descriptor(name, from, third);
                if let Some(change) = tracker.and_then(|it| it.on_a_link(caller, (file, to))) {
                    return self.ask_to_record(received, change);
                }
                caller.link(outside_proc(from), outside_proc(to)?)
            }
            Call::Symlink(name, _) => {
                let (located, like_any_new_name) =
                    (caller.locate(name, first), Effect::MakeNode { mode: 0 });
                if let Some(change) =
                    tracker.and_then(|it| it.on_a_file(caller, located, like_any_new_name))
                {
                    return self.ask_to_record(received, change);
                }
                caller.symlink(outside_proc(located)?)
            }
            Call::Connect(_) | Call::Bind(_)
                if self.broker.as_ref().is_some_and(Broker::covers_unix_sockets) =>
            {
                None
            }
            Call::Connect(address) => caller.connect(address),
            Call::Bind(address) => caller.bind(address),
            Call::NewUserNamespace => {
                caller.observe(Observation::NestedSandbox, Operation::Write, Target::Text(b""));
                Some(Verdict::Fail(libc::EPERM))
            }
        }
    }

    /// It is not inlined, so that other calls do not pay for its large frame.
    #[inline(never)]
    fn ask_to_record(
        &mut self,
        received: &Notification,
        change: ToRecord<'_>,
    ) -> Option<Verdict<'a>> {
        match &change.message() {
            Some(message) => self.ask(received, message.as_bytes(), Asked::ToRecord),
            None => Some(REFUSED),
        }
    }

    fn ask_to_judge(
        &mut self,
        received: &Notification,
        question: Question,
        place: &Text,
    ) -> Option<Verdict<'a>> {
        let message =
            Text::<{ Question::MAX_BYTES }>::join(&[&[question.to_byte()], place.as_bytes()]);
        match message.zip(Text::join(&[place.as_bytes()])) {
            Some((message, place)) => self.ask(received, message.as_bytes(), Asked::ToJudge(place)),
            None => Some(REFUSED),
        }
    }

    /// A call that cannot be asked about is refused.
    fn ask(
        &mut self,
        received: &Notification,
        message: &[u8],
        asked: Asked,
    ) -> Option<Verdict<'a>> {
        if sys::write(self.caller.shared.descriptors.questions, message).is_err() {
            return Some(REFUSED);
        }
        self.waiting = Some((*received, asked));
        None
    }

    fn answer(&mut self, received: &Notification, verdict: Option<Verdict<'_>>) -> sys::Result<()> {
        match (verdict, &mut self.broker) {
            (None, Some(broker)) => broker.answer(received),
            (None, None) => received.let_go_on(),
            (Some(Verdict::Succeed), _) => received.end_with(Ok(0)),
            (Some(Verdict::Fail(errno)), _) => received.end_with(Err(Errno::new(errno))),
            (Some(Verdict::Open(content)), _) => received.end_with(give_a_file(received, content)),
        }
    }
}

/// It gives `None` if the name leads nowhere, whatever the policy, or into `/proc`.
fn outside_proc(located: Located<'_>) -> Option<&Text> {
    located.ok().filter(|place| !walk::is_in_proc(place))
}

/// Gives the caller a descriptor from which it can read `content`, and returns its number.
fn give_a_file(received: &Notification, content: &[u8]) -> sys::Result<usize> {
    let file = Fd::from_result(sys::make_memory_file()?);
    sys::write_all(&file, content)?;
    sys::rewind(file.raw())?;
    received.give(&file, 0, None)
}

/// Takes one read from the host, notes it as if it had been watched, and answers. It gives `None` if the host no
/// longer serves the masks.
pub(super) fn note_a_masked_read(shared: &Shared, plan: &Plan, host: RawFd) -> Option<()> {
    let mut message = [[0; 8]; 5];
    sys::read(host, message.as_flattened_mut()).ok().filter(|&length| length != 0)?;
    let read = MaskedRead::parse(message)?;
    let (caller, [directory, path, flags]) =
        (Caller::new(read.thread, shared, plan), read.arguments);
    let verdict = match Call::decode(Sysno::openat, [directory, path, flags, 0, 0, 0]) {
        Some(Call::File(name, effect)) => outside_proc(caller.locate(name, &mut Text::new()))
            .and_then(|it| caller.use_file(it, effect.intent())),
        _ => None,
    };
    let answer = read.answer(matches!(verdict, Some(Verdict::Fail(_))));
    sys::write(host, answer.as_flattened()).ok().map(drop)
}

/// Notes the files that the command's text names, and that only the host's `/tmp` has. Call it when the
/// first process has ended, so that those which the command has made itself are left out.
pub(super) fn look_for_temporary_files(shared: &Shared, plan: &Plan) {
    let caller = Caller::new(0, shared, plan);
    for place in plan.clues.temporary_files.iter().filter_map(|it| Text::join(&[it.as_bytes()])) {
        if caller.rules().is_only_in_the_hosts_tmp(&place) {
            let target = Target::Text(place.as_bytes());
            caller.observe(Observation::HostsTemporaryFile, Operation::Read, target);
        }
    }
}
