//! The closed list of programs that can run in the host's memory, and their one entry point.
#![expect(unsafe_code, reason = "a helper starts a process in the host's own memory")]

use alloc::sync::Arc;
use core::sync::atomic::AtomicI32;

use super::init;
use super::kernel::clone::clone;
use super::kernel::stack::Stack;
use super::kernel::sys::{self, RawFd};
use super::reaper::Reaper;
use super::shared::Shared;
use super::shared::set_once::SetOnce;
use super::timer::Timer;

/// The address of the function at which every process of this crate starts. `cargo xtask init`
/// links it alone, to see what it can reach.
pub const ENTRY_POINT: *const () = main as *const ();

/// Descriptors of namespaces that exist apart from any run.
#[derive(Clone, Copy, Debug)]
pub struct Namespaces {
    /// The user namespace, which owns the others.
    pub user: RawFd,
    /// The network namespace. Without one, the host's network is used.
    pub network: Option<RawFd>,
    /// The mount namespace in which the shared `/tmp` is mounted, and a session's `/proc`.
    pub mounts: RawFd,
}

/// All the memory that one process uses. It must stay until that process has ended.
#[derive(Debug)]
pub(crate) struct Memory {
    pub(crate) program: Program,
    stack: Stack,
    /// The kernel stores the process's id here before the process runs. It is 0 until then.
    pub(crate) pid: AtomicI32,
}

#[derive(Debug)]
pub(crate) enum Program {
    Init {
        shared: Arc<Shared>,
        /// The command's first process uses this until its `exec`.
        command_stack: Stack,
    },
    Timer(Timer),
    Reaper(Reaper),
    /// It keeps its new namespaces alive until it is killed, or the host with this pidfd dies.
    HoldNamespaces {
        host: RawFd,
    },
    /// It enters namespaces, does one task there, and exits. It shares the host's descriptors.
    Helper {
        enter: [Option<RawFd>; 2],
        task: Task,
        result: SetOnce<sys::Result<usize>>,
    },
}

/// What a thread of the host cannot do, because only a process with one thread may enter a user
/// namespace.
#[derive(Debug)]
pub(crate) enum Task {
    MountTmp {
        mounts: RawFd,
    },
    RaiseLoopback,
    OpenTcpSocket {
        family: i32,
    },
    /// Starts a process as a child of the host, and not of the helper.
    StartSibling {
        memory: Arc<Memory>,
        flags: i32,
    },
}

impl Memory {
    pub(crate) fn new(program: Program) -> sys::Result<Arc<Self>> {
        Ok(Arc::new(Self { program, stack: Stack::new()?, pid: AtomicI32::new(0) }))
    }

    /// Starts the process. It has no exit signal, so the host's own handling of SIGCHLD and its
    /// `waitpid(-1)` never see it.
    ///
    /// # Safety
    /// Call this once, with all signals blocked, and keep `self` until the process has ended.
    pub(crate) unsafe fn start(&self, flags: i32) -> sys::Result<i32> {
        // SAFETY: the stack is this process's alone, and the caller has promised the rest.
        unsafe { clone(flags, &self.stack, &self.pid, main, &self.program) }
    }
}

extern "C" fn main(program: &Program) -> ! {
    match program {
        Program::Init { shared, command_stack } => init::run(shared, command_stack),
        Program::Timer(timer) => drop(timer.run()),
        Program::Reaper(reaper) => reaper.run(),
        Program::HoldNamespaces { host } => drop(sys::poll(&mut [sys::readable(*host)])),
        Program::Helper { enter, task, result } => drop(result.set(help(enter, task))),
    }
    sys::exit()
}

fn help(enter: &[Option<RawFd>; 2], task: &Task) -> sys::Result<usize> {
    for &namespace in enter.iter().flatten() {
        sys::setns(namespace, 0)?;
    }
    match task {
        Task::MountTmp { mounts } => {
            sys::setns(*mounts, libc::CLONE_NEWNS)?;
            sys::mount(c"tmpfs", c"/tmp", libc::MS_NOSUID, c"mode=1777")
        }
        Task::RaiseLoopback => sys::raise_loopback(),
        Task::OpenTcpSocket { family } => {
            sys::socket(*family, libc::SOCK_STREAM | libc::SOCK_NONBLOCK)
        }
        Task::StartSibling { memory, flags } => {
            // SAFETY: a helper's signals are blocked and it does its task once. The host keeps the
            // memory whatever becomes of this helper; see `Process::adopt`.
            let pid = unsafe { memory.start(flags | libc::CLONE_PARENT) }?;
            Ok(pid.cast_unsigned() as usize)
        }
    }
}
