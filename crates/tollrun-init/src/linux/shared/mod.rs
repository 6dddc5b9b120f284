//! The data that the host and a sandbox's init both see.
//!
//! The host writes the [`Plan`] once, and init only reads it. Init writes the [`Results`] and the
//! host reads them, except for the bound ports, the known paths and the deadlines, which both write. The inits of one
//! environment also share their own sockets. All of that is atomic, so nobody needs a lock.

pub(crate) mod absent;
pub(crate) mod broker;
pub(crate) mod denials;
pub(crate) mod masked_read;
pub(crate) mod pid_namespace;
pub(crate) mod plan;
pub(crate) mod question;
pub(crate) mod results;
pub(crate) mod rule;
pub(crate) mod set_once;
pub(crate) mod socket_call;
pub(crate) mod tracking;
pub(crate) mod zones;

use super::kernel::sys::{self, RawFd};
use pid_namespace::PidNamespace;
use plan::Plan;
use question::Answer;
use results::Results;
use set_once::SetOnce;

/// All that the host and one init share.
#[derive(Debug)]
pub struct Shared {
    /// How the command is kept apart from the host.
    pub isolation: Isolation,
    /// Whether the command may use the host's network without restriction.
    pub has_host_network: bool,
    /// The host's descriptors that init keeps.
    pub descriptors: Descriptors,
    /// The PID namespace that the command shares with the other runs of its session, if it does.
    pub pid_namespace: Option<PidNamespace>,
    /// The host sets this before it sends [`Message::Start`].
    pub plan: SetOnce<Plan>,
    /// What init has found so far.
    pub results: Results,
}

/// How a command is kept apart from the host. Each is one tier of the sandbox.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isolation {
    /// The command is in other namespaces than the host, and sees a view that is built from mounts.
    Namespaces,
    /// The command stays in the host's namespaces, where only Landlock and seccomp confine it.
    LandlockOnly,
    /// Nothing confines the command. Init only follows its processes.
    Unconfined,
}

/// The host's descriptors that init keeps. It closes its copies of all others. None may be below 3.
#[derive(Debug)]
pub struct Descriptors {
    /// Init's end of a socket pair. Each [`Message`] comes in on it as a byte, and init writes a
    /// byte whenever there is a new result.
    pub channel: RawFd,
    /// A pidfd of the host. The channel cannot tell that the host has died, because a forked child
    /// of the host may keep it open.
    pub host: RawFd,
    /// Init's end of the socket pair for its [questions](crate::Question), and for the
    /// [calls that it hands over](crate::SocketCall).
    pub questions: RawFd,
    /// The root directory as the host sees it.
    pub host_root: RawFd,
    /// If init starts in [`Namespaces`](crate::Namespaces) that exist already, this is the mount
    /// namespace that has their `/tmp`.
    pub joined_mounts: Option<RawFd>,
    /// The mount namespace in which an earlier run's overlays are still mounted, if there is one.
    pub kept_overlays: Option<RawFd>,
    /// The journal of the command's changes, open for appending, if they are tracked.
    pub journal: Option<RawFd>,
    /// Init's end of the socket pair for [masked reads](crate::MaskedRead), if the host may serve the masks.
    pub masks: Option<RawFd>,
    /// The command's standard input, output and error.
    pub stdio: [RawFd; 3],
}

/// What the host can tell init. Closing the channel has the effect of `Kill`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Message {
    /// The plan is ready, so build the sandbox and start the command.
    Start,
    /// Send SIGTERM to all of the command's processes, and wake those that are stopped.
    Terminate,
    /// Kill them all, and exit.
    Kill,
    /// Send them the signal with this number, which is from 1 to 64.
    Signal(u8),
    /// This is the answer to init's question.
    Answer(Answer),
}

impl Message {
    const START: u8 = 0;
    const GO_ON: u8 = 251;
    const DONE: u8 = 252;
    const REFUSE: u8 = 253;
    const TERMINATE: u8 = 254;
    const KILL: u8 = 255;

    /// The byte that stands for it on the channel.
    pub fn to_byte(self) -> u8 {
        match self {
            Self::Start => Self::START,
            Self::Terminate => Self::TERMINATE,
            Self::Kill => Self::KILL,
            Self::Signal(number) => number,
            Self::Answer(Answer::GoOn) => Self::GO_ON,
            Self::Answer(Answer::Done) => Self::DONE,
            Self::Answer(Answer::Refuse) => Self::REFUSE,
        }
    }
}

impl Shared {
    /// Whether init is the first process of a PID namespace, so that its death kills all others in it.
    pub fn has_own_pid_namespace(&self) -> bool {
        self.isolation == Isolation::Namespaces && self.pid_namespace.is_none()
    }

    /// Wakes the host, so that it looks at the results again.
    pub(crate) fn notify_host(&self) {
        // This fails only if the host is gone, and then there is nobody to tell.
        let _ = sys::write(self.descriptors.channel, &[0]);
    }

    /// Waits for the host's next message.
    pub(crate) fn receive(&self) -> Message {
        let mut byte = [0];
        match (sys::read(self.descriptors.channel, &mut byte), byte) {
            (Ok(1), [Message::START]) => Message::Start,
            (Ok(1), [Message::TERMINATE]) => Message::Terminate,
            (Ok(1), [number @ 1..=64]) => Message::Signal(number),
            (Ok(1), [Message::GO_ON]) => Message::Answer(Answer::GoOn),
            (Ok(1), [Message::DONE]) => Message::Answer(Answer::Done),
            (Ok(1), [Message::REFUSE]) => Message::Answer(Answer::Refuse),
            _ => Message::Kill,
        }
    }
}
