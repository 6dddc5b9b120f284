//! What init finds out about a run.

use core::sync::atomic::AtomicBool;

use syscalls::Errno;

use super::denials::{BoundPorts, CallLog, Observation};
use super::rule::Rule;
use super::set_once::SetOnce;
use crate::deadline::Deadline;
use crate::linux::kernel::sys::{self, Blank, RawFd, children};

/// What init has found so far.
#[derive(Debug, Default)]
pub struct Results {
    /// Why the command could not be started.
    pub failure: SetOnce<Failure>,
    /// Init's descriptor on which the command's watched calls arrive, or why it has none.
    pub listener: SetOnce<sys::Result<RawFd>>,
    /// Whether init could trace the command's first process until its `exec`. Only a sandbox with mounts needs that.
    pub is_traced: SetOnce<bool>,
    /// The wait status of the command's first process.
    pub status: SetOnce<i32>,
    /// What had been consumed by then. It is set only if other processes were left.
    pub usage_of_the_first: SetOnce<Consumed>,
    /// The wait status of the last of those others to end. It is set just before `final_usage`.
    pub last_status: SetOnce<i32>,
    /// What the command's processes consumed. It is set last, when none of them is left.
    pub final_usage: SetOnce<Consumed>,
    /// What the policy refused.
    pub denials: CallLog<Rule>,
    /// The local addresses and sockets that the command dialled. Each is a denial only if the host
    /// has a server there, which the host looks up afterwards.
    pub dialled: CallLog<Rule>,
    /// The calls that may explain a failure.
    pub observed: CallLog<Observation>,
    /// The ports on which the command has had a server of its own.
    pub bound_ports: BoundPorts,
    /// Whether init had to enforce the timeout.
    pub deadline: Deadline,
    /// The same for the timeout of the [job](crate::JobPlan).
    pub job_deadline: Deadline,
    /// This is set while the command's first process uses the host's memory, from its `clone` to
    /// its `exec`. If init is killed meanwhile, that memory must never be freed.
    pub(crate) command_shares_memory: AtomicBool,
}

/// The part of `struct rusage` that a completion reports.
#[derive(Clone, Copy, Debug)]
pub struct Consumed {
    /// The time spent in the programs' own code.
    pub user: libc::timeval,
    /// The time that the kernel spent for them.
    pub system: libc::timeval,
    /// The peak resident memory of the largest process, in KiB.
    pub peak_kib: i64,
}

impl Consumed {
    /// What the children that this process has reaped have consumed.
    pub(crate) fn by_children() -> Self {
        let mut usage = libc::rusage::blank();
        let _ = children::usage_of_children(&mut usage);
        Self { user: usage.ru_utime, system: usage.ru_stime, peak_kib: usage.ru_maxrss }
    }
}

/// Why the command could not be started.
#[derive(Clone, Copy, Debug)]
pub struct Failure {
    /// What failed.
    pub at: FailedAt,
    /// What the kernel said.
    pub errno: Errno,
}

/// What failed on the way to starting the command.
#[derive(Clone, Copy, Debug)]
pub enum FailedAt {
    /// Something that the system must allow. The words are meant to follow "cannot".
    System(&'static str),
    /// The plan's action with this index.
    Action(usize),
    /// Having the command's calls sent to a broker.
    Broker,
    /// Entering the command's directory.
    Directory,
    /// Executing the program.
    Exec,
    /// Finding the interpreter of a program that is there.
    Interpreter,
    /// The program is the host's own, by way of `/proc/self/exe`.
    HostsProgram,
}

/// Turns an error into a [`FailedAt::System`], as in `.map_err(cannot("use seccomp"))`.
pub(crate) fn cannot(what: &'static str) -> impl Fn(Errno) -> Failure {
    move |errno| Failure { at: FailedAt::System(what), errno }
}
