//! The host's side: it starts a process, and keeps that process's memory until it has ended.
//!
//! Freeing the memory under a live process would corrupt the host. So from the moment that a process
//! may exist, only a [`Process`] decides about its memory, and no early return can skip that. Where
//! it cannot be proved that the process is gone, the memory is leaked.
#![expect(unsafe_code, reason = "it starts a process in the host's own memory")]

use alloc::sync::Arc;
use core::mem;
use core::sync::atomic::Ordering::SeqCst;
use core::time::Duration;

use syscalls::Errno;

use super::kernel::stack::Stack;
use super::kernel::sys::{self, Blank, RawFd, children};
use super::program::{Memory, Namespaces, Program, Task};
use super::reaper::Reaper;
use super::shared::pid_namespace::ReaperLog;
use super::shared::set_once::SetOnce;
use super::shared::{Isolation, Shared};
use super::timer::Timer;
use crate::deadline::Deadline;

/// A child of the host that runs in the host's memory.
///
/// Dropping it kills the process, and blocks until that is gone.
#[derive(Debug)]
pub struct Process {
    pid: i32,
    memory: Arc<Memory>,
}

/// Each of these fails with the error of the system call that failed, and no process is then left.
#[expect(clippy::missing_errors_doc, reason = "said once, above")]
impl Process {
    /// Starts an init, which then waits for [`Message::Start`](crate::Message::Start).
    ///
    /// With [`Isolation::Namespaces`], it starts in the `joined` user and network namespaces, or else
    /// in new ones. Its mount namespace is always its own. So is its PID namespace, unless its command is to
    /// share one.
    pub fn start_init(shared: Arc<Shared>, joined: Option<Namespaces>) -> sys::Result<Self> {
        let isolation = shared.isolation;
        let own_pids = if shared.has_own_pid_namespace() { libc::CLONE_NEWPID } else { 0 };
        let memory = Memory::new(Program::Init { shared, command_stack: Stack::new()? })?;
        let own = own_pids | libc::CLONE_NEWNS;
        match (isolation, joined) {
            (Isolation::LandlockOnly | Isolation::Unconfined, _) => Self::start(memory, 0),
            (Isolation::Namespaces, None) => Self::start(memory, own | libc::CLONE_NEWUSER),
            (Isolation::Namespaces, Some(joined)) => {
                let task = Task::StartSibling { memory: Arc::clone(&memory), flags: own };
                let report = run_helper(joined.to_enter(), task)?;
                Self::adopt(memory, report)
            }
        }
    }

    /// Starts the timer for the process group of `leader`, which must be a child of the host. Drop
    /// the timer before that child is reaped, since its id could then pass to a stranger.
    pub fn start_timer(
        leader: i32,
        timeout: Duration,
        deadline: Arc<Deadline>,
    ) -> sys::Result<Self> {
        let (host, wait_before_sigterm) =
            (sys::to_int(sys::getpid()?), Deadline::wait_before_sigterm(timeout));
        let timer = Timer { deadline, wait_before_sigterm, leader, host };
        // Sharing the descriptors spares copying them. The timer lets go of them at once.
        Self::start(Memory::new(Program::Timer(timer))?, libc::CLONE_FILES)
    }

    /// Starts an idle process in new user and mount namespaces, and in a new network namespace if
    /// `own_network`, so that the host can open them in `/proc`. It
    /// exits by itself if the process with the pidfd `host` dies.
    pub fn hold_namespaces(own_network: bool, host: RawFd) -> sys::Result<Self> {
        let network = if own_network { libc::CLONE_NEWNET } else { 0 };
        let flags = libc::CLONE_FILES | libc::CLONE_NEWUSER | libc::CLONE_NEWNS | network;
        Self::start(Memory::new(Program::HoldNamespaces { host })?, flags)
    }

    /// Starts the reaper of a [`PidNamespace`](crate::PidNamespace), in new user, mount, network and
    /// PID namespaces. It exits by itself if the process with the pidfd `host` dies.
    ///
    /// Dropping it kills every process in its PID namespace, and blocks until their inits have reaped
    /// them.
    pub fn start_reaper(host: RawFd, log: Arc<ReaperLog>) -> sys::Result<Self> {
        let flags =
            libc::CLONE_NEWUSER | libc::CLONE_NEWNS | libc::CLONE_NEWNET | libc::CLONE_NEWPID;
        Self::start(Memory::new(Program::Reaper(Reaper { host, log }))?, flags)
    }
}

impl Process {
    /// Its process id, which stays its own while this value exists, unless the host reaps it.
    pub fn pid(&self) -> i32 {
        self.pid
    }

    /// Whether it has certainly ended.
    pub fn has_ended(&self) -> bool {
        self.wait(libc::WNOWAIT | libc::WNOHANG)
    }

    /// Blocks until it has ended by itself. It returns false if the kernel refused to tell.
    pub fn wait_until_ended(&self) -> bool {
        self.wait(libc::WNOWAIT)
    }

    /// `memory` must be new.
    fn start(memory: Arc<Memory>, flags: i32) -> sys::Result<Self> {
        let mut mask = 0;
        sys::set_signal_mask(u64::MAX, &mut mask)?;
        // SAFETY: signals are blocked, and nothing returns before the `Process` has the memory.
        let started = unsafe { memory.start(flags) };
        // This mask was valid a moment ago.
        let _ = sys::set_signal_mask(mask, &mut 0);
        started.map(|pid| Self { pid, memory })
    }

    /// Takes over the process that a helper was to start. If the helper was killed, that may have been
    /// before its `clone` or after.
    fn adopt(memory: Arc<Memory>, report: HelperReport) -> sys::Result<Self> {
        match (report, memory.pid.load(SeqCst)) {
            (HelperReport::Finished(reported), _) => {
                reported.map(|pid| Self { pid: sys::to_int(pid), memory })
            }
            (HelperReport::Killed, pid @ 1..) => Ok(Self { pid, memory }),
            (HelperReport::Killed, _) => {
                // The kernel ignores a failure to store the id, so a process may exist even now.
                mem::forget(memory);
                Err(Errno::ECANCELED)
            }
        }
    }

    /// Whether the process has ended.
    fn wait(&self, flags: i32) -> bool {
        loop {
            let mut found = libc::siginfo_t::blank();
            // `__WCLONE` matches only children without an exit signal. So even if the host has reaped
            // this one, none of its ordinary children can be taken for it.
            match children::wait_for(self.pid, &mut found, flags | libc::__WCLONE) {
                Err(Errno::EINTR) => {}
                // Something else has reaped it, or this is a forked copy of the host.
                Err(errno) => return errno == Errno::ECHILD,
                Ok(_) => return found.si_signo != 0,
            }
        }
    }

    /// Whether the command's first process may have outlived its init, before its `exec`. That
    /// cannot happen in its own PID namespace, in which init ends only after all other processes.
    fn may_have_left_a_command(&self) -> bool {
        matches!(&self.memory.program, Program::Init { shared, .. }
            if !shared.has_own_pid_namespace()
                && shared.results.command_shares_memory.load(SeqCst))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let is_ending = self.has_ended() || sys::kill(self.pid, libc::SIGKILL).is_ok();
        let is_reaped = is_ending && self.wait(0);
        if !is_reaped || self.may_have_left_a_command() {
            mem::forget(Arc::clone(&self.memory));
        }
    }
}

/// Each of these blocks for a moment, while a helper process does the work. It fails with the error
/// of the system call that failed, or with `ECANCELED` if something killed the helper.
#[expect(clippy::missing_errors_doc, reason = "said once, above")]
impl Namespaces {
    /// Mounts an empty `/tmp` in the mount namespace.
    pub fn mount_tmp(self) -> sys::Result<()> {
        self.run(Task::MountTmp { mounts: self.mounts }).map(drop)
    }

    /// Switches on the loopback interface of the network namespace.
    pub fn raise_loopback(self) -> sys::Result<()> {
        self.run(Task::RaiseLoopback).map(drop)
    }

    /// Opens a non-blocking TCP socket in the network namespace. The caller must close it.
    pub fn open_tcp_socket(self, family: i32) -> sys::Result<RawFd> {
        self.run(Task::OpenTcpSocket { family }).map(sys::to_int)
    }

    fn run(self, task: Task) -> sys::Result<usize> {
        match run_helper(self.to_enter(), task)? {
            HelperReport::Finished(result) => result,
            HelperReport::Killed => Err(Errno::ECANCELED),
        }
    }

    fn to_enter(self) -> [Option<RawFd>; 2] {
        [Some(self.user), self.network]
    }
}

#[derive(Clone, Copy, Debug)]
enum HelperReport {
    /// The helper did its task, with this result.
    Finished(sys::Result<usize>),
    /// It died before it could report.
    Killed,
}

/// An error means that no helper was started.
fn run_helper(enter: [Option<RawFd>; 2], task: Task) -> sys::Result<HelperReport> {
    let memory = Memory::new(Program::Helper { enter, task, result: SetOnce::default() })?;
    // With `CLONE_VFORK`, this returns only once the helper is exiting.
    let helper = Process::start(memory, libc::CLONE_VFORK | libc::CLONE_FILES)?;
    helper.wait_until_ended();
    let result = match &helper.memory.program {
        Program::Helper { result, .. } => result.get().copied(),
        _ => None,
    };
    Ok(result.map_or(HelperReport::Killed, HelperReport::Finished))
}

#[cfg(test)]
mod tests;
