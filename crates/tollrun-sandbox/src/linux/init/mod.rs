//! The code that runs in a run's init: the process that builds the sandbox, starts the command,
//! explains its denials and ends its tree.
//!
//! Init shares the host's memory, so starting it copies nothing and needs no helper program. But it
//! is no thread that libc or std know of. **Nothing here may allocate, lock, panic, touch a
//! thread-local or set `errno`.** It reads a [`Plan`] that the host made, and leaves its results
//! in atomics and in `OnceLock`s that nobody waits on.
#![warn(clippy::indexing_slicing)]

mod absent;
mod call;
mod command;
mod journal;
mod judge;
mod noise;
mod step;
mod supervise;
pub(crate) mod sys;
mod text;
mod walk;
mod watch;

use std::os::fd::RawFd;
use std::sync::OnceLock;
use std::time::Duration;

use nix::errno::Errno;
use nix::libc;
use tollrun_spawn::kit::Deadline;

pub(crate) use absent::{AbsentPaths, Renamed};
pub(crate) use call::is_watched;
pub(crate) use command::Command;
pub(crate) use journal::Journal;
pub(crate) use step::{MAX_TREES, Step};
use sys::{Blank, Fd};
pub(crate) use watch::DOMAINS;

use super::zones::Zones;

/// What the host and init both see.
pub(crate) struct Shared {
    /// Whether init is the first process of new namespaces.
    pub(crate) isolated: bool,
    /// Whether the command has the host's network.
    pub(crate) unrestricted: bool,
    pub(crate) descriptors: Descriptors,
    /// The top of a stack for the command to use until `exec`.
    pub(crate) command_stack: usize,
    /// Set before the host sends [`Order::Start`].
    pub(crate) plan: OnceLock<Plan>,
    pub(crate) results: Results,
}

/// The host's descriptors that init keeps. None is below 3.
pub(crate) struct Descriptors {
    /// Orders come in on this socket. A byte goes out whenever there is a new result.
    pub(crate) line: RawFd,
    /// A pidfd of the host, whose forked children may keep the line open.
    pub(crate) host: RawFd,
    /// The root directory as the host sees it.
    pub(crate) host_root: RawFd,
    /// Set if init starts in namespaces that were made beforehand: the one that has their `/tmp`.
    pub(crate) joined_mounts: Option<RawFd>,
    pub(crate) stdio: [RawFd; 3],
}

pub(crate) struct Plan {
    pub(crate) ruleset: Option<sys::Ruleset>,
    pub(crate) steps: Vec<Step>,
    pub(crate) command: Command,
    pub(crate) zones: Zones,
    pub(crate) absent: AbsentPaths,
    /// If the command has a timeout: the wait before SIGTERM, and the one from then until SIGKILL.
    pub(crate) waits: Option<[Duration; 2]>,
}

#[derive(Default)]
pub(crate) struct Results {
    pub(crate) failure: OnceLock<Failure>,
    pub(crate) started: OnceLock<()>,
    /// The descriptor on which the command's calls arrive, or why there is none.
    pub(crate) listener: OnceLock<sys::Result<RawFd>>,
    /// The wait status of the command's first process.
    pub(crate) status: OnceLock<i32>,
    /// Set last, when no process is left.
    pub(crate) usage: OnceLock<libc::rusage>,
    pub(crate) journal: Journal,
    pub(crate) deadline: Deadline,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Failure(pub(crate) Stage, pub(crate) Errno);

#[derive(Clone, Copy, Debug)]
pub(crate) enum Stage {
    /// Something that the system must allow, in words that follow "cannot".
    System(&'static str),
    /// The plan's step with this index.
    Step(usize),
    Directory,
    Exec,
}

/// A byte from the host. Closing the line is as `Kill`.
#[derive(Clone, Copy)]
#[repr(u8)]
pub(crate) enum Order {
    Start,
    Terminate,
    Kill,
}

/// Init's whole life. All signals are blocked, and stay so.
pub(crate) extern "C" fn main(shared: &Shared) -> ! {
    if let Err(failure) = run(shared) {
        let _ = shared.results.failure.set(failure);
    }
    let mut usage = libc::rusage::blank();
    let _ = sys::usage_of_children(&mut usage);
    let _ = shared.results.usage.set(usage);
    shared.ring();
    sys::exit()
}

fn run(shared: &Shared) -> Result<(), Failure> {
    leave_the_host(&shared.descriptors).map_err(cannot("close inherited descriptors"))?;
    // The host makes the plan meanwhile.
    if shared.isolated {
        sys::unshare(libc::CLONE_NEWIPC).map_err(cannot("create an IPC namespace"))?;
        if !shared.unrestricted && shared.descriptors.joined_mounts.is_none() {
            sys::unshare(libc::CLONE_NEWNET).map_err(cannot("create a network namespace"))?;
            raise_loopback().map_err(cannot("set up a loopback interface"))?;
        }
    } else {
        sys::become_subreaper().map_err(cannot("adopt orphans"))?;
    }
    let (true, Some(plan)) = (shared.receive(Order::Start), shared.plan.get()) else {
        return Ok(());
    };

    let ruleset = plan.ruleset.as_ref().map(sys::landlock_create).transpose();
    let ruleset = ruleset.map_err(cannot("use Landlock"))?.map(Fd::from_result);
    step::take_all(&plan.steps, ruleset.as_ref())?;
    let supervisor = supervise::Supervisor::new(shared, plan).map_err(cannot("watch children"))?;
    let first = command::start(shared, &plan.command, ruleset.as_ref())?;

    // Only the command may hold its pipes open.
    let _ = sys::close_range(0, 2);
    let _ = shared.results.started.set(());
    shared.ring();
    supervisor.run_until_empty(first);
    Ok(())
}

fn leave_the_host(descriptors: &Descriptors) -> sys::Result<()> {
    for (from, to) in descriptors.stdio.into_iter().zip(0..) {
        sys::dup2(from, to)?;
    }
    let &Descriptors { line, host, host_root, joined_mounts, .. } = descriptors;
    let mut kept = [line, host, host_root, joined_mounts.unwrap_or(line)];
    kept.sort_unstable();
    let mut first = 3;
    for fd in kept {
        if first < fd {
            sys::close_range(first, fd - 1)?;
        }
        first = fd + 1;
    }
    sys::close_range(first, RawFd::MAX)?;

    for signal in 1..=64 {
        // It fails for the two that cannot be caught.
        let _ = sys::set_default_action(signal);
    }
    sys::set_name(c"tollrun-init")?;
    // A signal to the host's process group must not take init along before it has cleaned up.
    sys::setsid().map(drop)
}

pub(crate) fn raise_loopback() -> sys::Result<()> {
    let socket = Fd::from_result(sys::socket(libc::AF_INET, libc::SOCK_DGRAM)?);
    sys::raise_loopback(socket.0).map(drop)
}

fn cannot(what: &'static str) -> impl Fn(Errno) -> Failure {
    move |errno| Failure(Stage::System(what), errno)
}

impl Shared {
    fn ring(&self) {
        // Without a host, there is nobody to tell.
        let _ = sys::write(self.descriptors.line, &[0]);
    }

    /// Waits for the next order, and says whether it is `expected`.
    fn receive(&self, expected: Order) -> bool {
        let mut order = [0];
        sys::read(self.descriptors.line, &mut order) == Ok(1) && order == [expected as u8]
    }
}
