//! Receives the command's calls, notes those that the policy stops, and lets them go on.
//!
//! It never permits a call by letting it go on: that still meets the mounts and Landlock. It does
//! refuse what those cannot, as a courtesy to honest programs. That is no protection, since a
//! path can change after it was read. The `AbsentMonitor` undoes what gets past it that way.
//!
//! Two calls succeed that the kernel would refuse, and neither goes on with the caller's arguments. An
//! open gets a copy that the host has made, and the host itself makes a change to git's configuration.

pub(super) mod call;
mod caller;
mod file_rules;
mod files;
mod noise;
mod questions;
mod sockets;
mod walk;

use syscalls::{Errno, Sysno};

use crate::linux::bytes::text::Text;
use crate::linux::kernel::sys::{self, Blank, Fd, RawFd};
use crate::linux::shared::Shared;
use crate::linux::shared::denials::{Observation, Operation, Target};
use crate::linux::shared::plan::Plan;
use crate::linux::shared::question::{Answer, Question};
use crate::linux::shared::rule::Rule;
use call::{Call, Name};
use caller::{Caller, REFUSED, Verdict};

/// `SECCOMP_USER_NOTIF_FLAG_CONTINUE`: the kernel is to carry the call out.
const CONTINUE: u32 = 1;

pub(super) struct Watcher<'a> {
    listener: RawFd,
    /// The maker of the call in hand.
    caller: Caller<'a>,
    /// The kernel's number for that call.
    id: u64,
    /// That call and the path that the host was asked about, until the answer comes.
    waiting: Option<(Call, Text)>,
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
    pub(super) fn new(shared: &'a Shared, plan: &'a Plan, listener: RawFd) -> Self {
        // Before Linux 6.6, each call just takes longer.
        let _ = sys::wake_on_same_cpu(listener);
        Self { listener, caller: Caller { thread: 0, shared, plan }, id: 0, waiting: None }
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
        let mut received = libc::seccomp_notif::blank();
        if let Err(errno) = sys::receive_call(self.listener, &mut received) {
            return unless_the_caller_left(errno);
        }
        (self.caller.thread, self.id) = (received.pid, received.id);
        let number = usize::try_from(received.data.nr).ok().and_then(Sysno::new);
        let call = number.and_then(|number| Call::decode(number, received.data.args));
        let verdict = call.and_then(|call| self.consider(call, true));
        if self.is_asking() {
            return Ok(());
        }
        let may_create = verdict.is_none() && call.is_some_and(Call::may_create);
        before_answering(Answered { thread: received.pid, may_create, written: None });
        self.answer(verdict)
    }

    /// Answers the call that the host was asked about. It fails as [`take_a_call`](Self::take_a_call) does.
    pub(super) fn resume(
        &mut self,
        answer: Answer,
        before_answering: impl FnOnce(Answered<'_>),
    ) -> sys::Result<()> {
        let Some((call, path)) = self.waiting.take() else { return Ok(()) };
        let verdict = match answer {
            Answer::GoOn => self.consider(call, false),
            Answer::Done => Some(Verdict::Succeed),
            Answer::Refuse => {
                self.caller.note(Operation::Write, path.as_bytes(), Rule::Unprotect);
                Some(REFUSED)
            }
        };
        before_answering(Answered {
            thread: self.caller.thread,
            may_create: verdict.is_none() && call.may_create(),
            written: (answer == Answer::Done).then_some(path.as_bytes()),
        });
        self.answer(verdict)
    }

    /// Notes the call if the policy stops it. It gives `None` if the call is to go on, or waits for the
    /// host.
    fn consider(&mut self, call: Call, may_ask: bool) -> Option<Verdict<'a>> {
        let (caller, zones) = (&self.caller, &self.caller.plan.zones);
        match call {
            Call::File(name, intent) => {
                let place = caller.place(name)?;
                match may_ask.then(|| questions::on_a_file(&place, intent, zones)).flatten() {
                    Some(question) => self.ask(call, question, &place),
                    None => caller.use_file(&place, intent),
                }
            }
            Call::OpenHow(name, how) => self.consider(self.decode_open(name, how)?, may_ask),
            Call::Rename { from, to, replaces, exchanges } => {
                let (from, to) = (caller.place(from)?, caller.place(to)?);
                match may_ask.then(|| questions::on_a_rename(&from, &to, zones)).flatten() {
                    Some((question, place)) => self.ask(call, question, place),
                    None => caller.rename(&from, &to, replaces, exchanges),
                }
            }
            Call::Link { from, to } => caller.link(caller.place(from).as_ref(), &caller.place(to)?),
            Call::Symlink(name) => caller.symlink(&caller.place(name)?),
            Call::Connect(address) => caller.connect(address),
            Call::Bind(address) => caller.bind(address),
            Call::Socket { family } => {
                // Programs open an IPv6 socket just to learn whether they can.
                if family == libc::AF_INET {
                    caller.note(Operation::Connect, b"any IP address", Rule::AllowedDomains);
                }
                Some(REFUSED)
            }
            Call::NewUserNamespace => {
                caller.observe(Observation::NestedSandbox, Operation::Write, Target::Text(b""));
                Some(Verdict::Fail(libc::EPERM))
            }
        }
    }

    fn decode_open(&self, name: Name, how: u64) -> Option<Call> {
        let mut flags = [0; 8];
        sys::read_memory(self.caller.thread, how, &mut flags).ok()?;
        Call::open(name, u64::from_ne_bytes(flags))
    }

    /// A call that cannot be asked about is refused.
    fn ask(&mut self, call: Call, question: Question, place: &Text) -> Option<Verdict<'a>> {
        let pipe = self.caller.shared.descriptors.questions;
        let message =
            Text::<{ Question::MAX_BYTES }>::join(&[&[question.to_byte()], place.as_bytes()]);
        if message.is_some_and(|message| sys::write(pipe, message.as_bytes()).is_ok()) {
            self.waiting = Text::join(&[place.as_bytes()]).map(|place| (call, place));
        }
        self.waiting.is_none().then_some(REFUSED)
    }

    fn answer(&self, verdict: Option<Verdict<'_>>) -> sys::Result<()> {
        let (result, flags) = match verdict {
            None => (Ok(0), CONTINUE),
            Some(Verdict::Succeed) => (Ok(0), 0),
            Some(Verdict::Fail(errno)) => (Err(Errno::new(errno)), 0),
            Some(Verdict::Open(content)) => (self.give_a_file(content), 0),
        };
        let val = result.map_or(0, |number| sys::to_int(number).into());
        let error = result.err().map_or(0, |errno| errno.into_raw().wrapping_neg());
        let answer = libc::seccomp_notif_resp { id: self.id, val, error, flags };
        sys::answer_call(self.listener, &answer).map(drop).or_else(unless_the_caller_left)
    }

    /// Gives the caller a descriptor from which it can read `content`, and returns its number.
    fn give_a_file(&self, content: &[u8]) -> sys::Result<usize> {
        let file = Fd::from_result(sys::make_memory_file()?);
        sys::write_all(&file, content)?;
        sys::rewind(file.raw())?;
        let (srcfd, newfd_flags) = (file.raw().cast_unsigned(), 0);
        let gift =
            libc::seccomp_notif_addfd { id: self.id, flags: 0, srcfd, newfd: 0, newfd_flags };
        sys::give_descriptor(self.listener, &gift)
    }
}

/// A caller that is gone, or has taken a signal, is no failure of init's.
fn unless_the_caller_left(errno: Errno) -> sys::Result<()> {
    if matches!(errno, Errno::ENOENT | Errno::EINTR) { Ok(()) } else { Err(errno) }
}

/// Notes the files that the command's text names, and that only the host's `/tmp` has. Call it when the
/// first process has ended, so that those which the command has made itself are left out.
pub(super) fn look_for_temporary_files(shared: &Shared, plan: &Plan) {
    let caller = Caller { thread: 0, shared, plan };
    for place in plan.clues.temporary_files.iter().filter_map(|it| Text::join(&[it.as_bytes()])) {
        if caller.rules().is_only_in_the_hosts_tmp(&place) {
            let target = Target::Text(place.as_bytes());
            caller.observe(Observation::HostsTemporaryFile, Operation::Read, target);
        }
    }
}
