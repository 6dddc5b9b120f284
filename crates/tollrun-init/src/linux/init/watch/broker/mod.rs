//! Makes the calls that Landlock cannot judge, in the tier that has no namespaces.
//!
//! Landlock cannot take `.git/hooks` out of a grant on the workspace, and it knows ports but not whose they
//! are. So there the command is granted nothing. The broker copies a call's arguments, checks the copy, makes
//! the call itself, and hands the result back. Changing an argument afterwards changes nothing.
//!
//! A call that the broker does not permit usually just [goes on](Reply::GoOn), and Landlock refuses it. Where
//! Landlock would not, as for `chmod` and `connect`, it must never go on.

mod caller_rights;
mod datagrams;
mod files;
mod handle;
mod ip;
mod lookups;
mod metadata;
mod permits;
mod reply;
mod shared_memory;
mod signals;
mod socket_copies;
mod socket_tables;
mod sockets;
mod terminals;
mod unix;

use core::time::Duration;

use syscalls::{Errno, Sysno};

use super::call::{Call, Effect, Intent};
use super::caller::Caller;
use super::notification::Notification;
use crate::linux::bytes::text::{self, Text};
use crate::linux::kernel::sys::{self, RawFd};
use crate::linux::shared::Shared;
use crate::linux::shared::broker::BrokerPlan;
use crate::linux::shared::denials::{Observation, Operation, Target};
use crate::linux::shared::plan::Plan;
use caller_rights::OwnRights;
use reply::{Outcome, Reply};
use shared_memory::Segments;
use socket_copies::SocketCopies;
use terminals::Terminals;

const MAX_POSTPONED: usize = 128;
/// How often a call is tried again that would have blocked.
const RETRY_PERIOD: Duration = Duration::from_millis(5);
/// How long a socket can stay open after the command has closed it.
const SWEEP_PERIOD: Duration = Duration::from_millis(100);

/// One call in hand, and all that is known about it.
struct Request<'a> {
    received: &'a Notification,
    caller: Caller<'a>,
    terms: &'a BrokerPlan,
}

/// What a broker keeps from call to call. It is large, so it is made in its place and never moved.
pub(in crate::linux::init) struct BrokerState {
    terminals: Terminals,
    sockets: SocketCopies,
    segments: Segments,
    postponed: [Option<Notification>; MAX_POSTPONED],
}

pub(super) struct Broker<'a> {
    shared: &'a Shared,
    plan: &'a Plan,
    terms: &'a BrokerPlan,
    rights: OwnRights,
    state: &'a mut BrokerState,
    timer: RawFd,
    /// The timer's period. It is zero while that is off.
    period: Duration,
}

impl BrokerState {
    pub(in crate::linux::init) const EMPTY: Self = Self {
        terminals: Terminals::NONE,
        sockets: SocketCopies::NONE,
        segments: Segments::NONE,
        postponed: [None; MAX_POSTPONED],
    };
}

impl<'a> Broker<'a> {
    pub(super) fn new(
        shared: &'a Shared,
        plan: &'a Plan,
        state: &'a mut BrokerState,
        timer: RawFd,
    ) -> sys::Result<Self> {
        let terms = plan.broker.as_ref().ok_or(Errno::EINVAL)?;
        let rights =
            OwnRights::lower_to(plan.command.confinement.as_ref().map_or(0, |it| it.capabilities))?;
        socket_copies::make_room();
        Ok(Self { shared, plan, terms, rights, state, timer, period: Duration::ZERO })
    }

    /// If so, it also notes their denials.
    pub(super) fn covers_unix_sockets(&self) -> bool {
        self.terms.covers_unix_sockets
    }

    /// It fails only if calls cannot be answered at all.
    pub(super) fn answer(&mut self, received: &Notification) -> sys::Result<()> {
        let call = Call::of(received);
        if matches!(call, Some(Call::File(_, effect)) if matches!(effect.intent(), Intent::Read | Intent::Enter))
        {
            return received.let_go_on();
        }
        let caller = Caller::new(received.thread, self.shared, self.plan);
        let request = Request { received, caller, terms: self.terms };
        let (rights, state) = (&self.rights, &mut *self.state);
        let outcome = rights.as_the_caller(received.thread, call.is_some_and(creates), || {
            let outcome = request.perform(call, state);
            request.note_if_unreadable(&outcome);
            outcome
        });
        let answered = match outcome {
            Ok(Reply::GoOn) => received.let_go_on(),
            Ok(Reply::Done(result)) => received.end_with(Ok(result)),
            Ok(Reply::HandedOver) => Ok(()),
            Err(errno) => received.end_with(Err(errno)),
            Ok(Reply::Later) => match self.state.postponed.iter_mut().find(|place| place.is_none())
            {
                Some(place) => {
                    *place = Some(*received);
                    Ok(())
                }
                None => received.end_with(Err(Errno::ENOBUFS)),
            },
        };
        self.set_timer();
        answered
    }

    pub(super) fn on_timer(&mut self) {
        let _ = sys::read(self.timer, &mut [0; 8]);
        for index in 0..MAX_POSTPONED {
            let postponed = self.state.postponed.get_mut(index).and_then(Option::take);
            // If answering fails, so does taking the next call.
            postponed.filter(Notification::still_waits).map(|it| {
                match signals::interruption(it.thread) {
                    Some(errno) => it.end_with(Err(errno)),
                    None => self.answer(&it),
                }
            });
        }
        self.state.sockets.drop_closed();
        self.set_timer();
    }

    fn set_timer(&mut self) {
        let period = match () {
            () if self.state.postponed.iter().any(Option::is_some) => RETRY_PERIOD,
            () if !self.state.sockets.is_empty() => SWEEP_PERIOD,
            () => Duration::ZERO,
        };
        if period != self.period && sys::set_timer(self.timer, period, period).is_ok() {
            self.period = period;
        }
    }
}

/// Whether the caller's umask matters.
fn creates(call: Call) -> bool {
    matches!(call, Call::File(_, Effect::Open { .. })) || call.may_create()
}

impl Request<'_> {
    /// The kernel hides a process from init that has changed its user, or whose program cannot be read.
    fn note_if_unreadable(&self, outcome: &Outcome) {
        let is_hidden = || {
            let link = text::proc_path(self.caller.thread, b"cwd").unwrap_or_else(Text::new);
            sys::readlink(link.as_c_str(), &mut [0; 8]) == Err(Errno::EACCES)
        };
        if matches!(outcome, Ok(Reply::GoOn) | Err(Errno::EACCES)) && is_hidden() {
            self.caller.observe(Observation::UnreadableCaller, Operation::Write, Target::Text(b""));
        }
    }

    fn perform(
        &self,
        call: Option<Call>,
        BrokerState { terminals, sockets, segments, .. }: &mut BrokerState,
    ) -> Outcome {
        match (call, self.received.call.ok_or(Errno::ENOSYS)?) {
            (Some(Call::File(name, Effect::Change(change))), _) => self.change(name, change),
            (Some(Call::File(name, effect)), _) => self.use_file(name, effect, terminals),
            (Some(Call::OpenHow(name, how)), _) => {
                match Call::read_open(self.caller.thread, name, how) {
                    Some(Call::File(name, effect)) => self.use_file(name, effect, terminals),
                    _ => Ok(Reply::GoOn),
                }
            }
            (Some(Call::Rename { from, to, flags }), _) => self.rename(from, to, flags),
            (Some(Call::Link { from, to }), _) => self.link(from, to),
            (Some(Call::Symlink(name, content)), _) => self.symlink(name, content),
            (Some(Call::Bind(address)), _) => self.bind(address, sockets),
            (Some(Call::Connect(address)), Sysno::connect) => self.connect(address, sockets),
            (_, Sysno::socket) => self.make_socket(sockets),
            (_, Sysno::socketpair) => self.make_datagram_pair(),
            (_, Sysno::listen) => self.listen(sockets),
            (
                _,
                call @ (Sysno::sendto
                | Sysno::sendmsg
                | Sysno::sendmmsg
                | Sysno::write
                | Sysno::writev),
            ) => self.send(call, sockets),
            (_, call @ (Sysno::recvfrom | Sysno::recvmsg)) => self.receive(call, sockets),
            (_, Sysno::shmget) => segments.get(self.received),
            (_, call @ (Sysno::shmat | Sysno::shmctl)) => segments.check(call, self.received),
            (_, Sysno::fcntl) => signals::check(self.received.int(2)),
            (
                _,
                Sysno::kill
                | Sysno::tkill
                | Sysno::tgkill
                | Sysno::rt_sigqueueinfo
                | Sysno::rt_tgsigqueueinfo,
            ) => signals::check(self.received.int(0)),
            // This is an open with `O_PATH`.
            _ => Ok(Reply::GoOn),
        }
    }
}
