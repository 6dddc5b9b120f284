//! The calls by which a process waits for its children, and traces one.

use core::sync::atomic::AtomicI32;
use core::time::Duration;

use syscalls::Sysno;

use super::{Blank, Fd, Register, Result, SIGNAL_SET_BYTES, signalfd, syscall, timespec};

/// With these flags, [`wait_for`] also finds a child that has stopped, and leaves it as it is.
pub(crate) const ALSO_STOPPED: i32 = libc::WSTOPPED | libc::WNOWAIT | libc::__WALL;

calls! {
    fn wait_any(status: &mut i32, flags: i32) = wait4(-1, status, flags | libc::__WALL);
    /// It fails with `ECHILD` unless `pid` is a child that has not been reaped.
    fn wait_for(pid: i32, found: &mut libc::siginfo_t, flags: i32)
        = waitid(libc::P_PID, pid, found, flags | libc::WEXITED);
    /// Finds a child that has ended, and leaves it to be reaped.
    fn find_ended(found: &mut libc::siginfo_t)
        = waitid(libc::P_ALL, 0, found, libc::WEXITED | libc::WNOHANG | libc::WNOWAIT | libc::__WALL);
    /// Waits while the word has this value, until it is woken or the time is over.
    fn wait_on(word: &AtomicI32, value: i32, most: Duration)
        = futex(word, libc::FUTEX_WAIT, value, &timespec(most));
    fn reap(pid: i32) = wait4(pid, 0, libc::__WALL);
    fn usage_of_children(usage: &mut libc::rusage) = getrusage(libc::RUSAGE_CHILDREN, usage);

    /// Has the parent trace this process. Each signal then stops it, and `exec` sends it SIGTRAP.
    fn trace_me() = ptrace(libc::PTRACE_TRACEME);
    fn unblock_signals_of(traced: i32) = ptrace(libc::PTRACE_SETSIGMASK, traced, SIGNAL_SET_BYTES, &0_u64);
    fn resume_with(traced: i32, signal: i32) = ptrace(libc::PTRACE_CONT, traced, 0, signal);
    /// The process goes on, and never gets the signal that has stopped it.
    fn stop_tracing(traced: i32) = ptrace(libc::PTRACE_DETACH, traced);
}

/// What has become of a child, without reaping it.
pub(crate) enum ChildState {
    /// It runs, or waits for something other than its parent.
    Alive,
    /// It is traced, and this signal has stopped it.
    Trapped(i32),
    Ended,
}

pub(crate) fn state_of_child(pid: i32) -> ChildState {
    let mut found = libc::siginfo_t::blank();
    match (wait_for(pid, &mut found, ALSO_STOPPED | libc::WNOHANG), found.si_code) {
        (Ok(_), libc::CLD_EXITED | libc::CLD_KILLED | libc::CLD_DUMPED) => ChildState::Ended,
        // SAFETY: `waitid` has filled this field in.
        (Ok(_), libc::CLD_TRAPPED) => ChildState::Trapped(unsafe { found.si_status() }),
        _ => ChildState::Alive,
    }
}

/// Whether `pid` is a child of this process that has not been reaped.
pub(crate) fn is_child(pid: i32) -> bool {
    wait_for(pid, &mut libc::siginfo_t::blank(), libc::WNOHANG | libc::WNOWAIT | libc::__WALL)
        .is_ok()
}

/// The id and the wait status of a child that has ended, if there is one. It is left to be reaped.
pub(crate) fn ended_child() -> Option<(i32, i32)> {
    let mut found = libc::siginfo_t::blank();
    find_ended(&mut found).ok()?;
    // SAFETY: the structure is all zeros, or `waitid` has filled these two fields in.
    let (pid, value) = unsafe { (found.si_pid(), found.si_status()) };
    let status = if found.si_code == libc::CLD_EXITED { (value & 0xff) << 8 } else { value };
    (pid != 0).then_some((pid, status))
}

/// A descriptor that is readable once a child has ended, until it is [drained](super::drain_signals).
pub(crate) fn child_signals() -> Result<Fd> {
    signalfd(1 << (libc::SIGCHLD - 1)).map(Fd::from_result)
}
