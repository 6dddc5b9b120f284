//! A small process that enforces the timeout of a command that has no sandbox.
//!
//! It is a process and not a thread, so that stopping the host does not stop it. It shares the
//! host's memory, so that starting it copies nothing. But libc and std do not know of it, so its
//! code makes raw system calls only, and never allocates, locks, panics or touches a thread-local.
#![expect(unsafe_code, reason = "it starts a process in the host's own memory")]

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::time::Duration;
use std::{io, mem, ptr};

use nix::errno::Errno;
use nix::libc;
use nix::sys::signal::{SigSet, SigmaskHow};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions};
use syscalls::{Sysno, syscall};

use crate::kit::Deadline;

/// 32 KiB in units of 16 bytes, which is many times what the watchdog's few frames take.
const STACK_LENGTH: usize = 2048;

/// Dropping it ends the process. That must happen before the command's first process is reaped,
/// since its number could then pass to a stranger.
pub(super) struct Watchdog {
    pid: Pid,
    /// `None` only while it is being dropped.
    memory: Option<Memory>,
}

/// What the process uses for as long as it lives.
type Memory = (Arc<Orders>, Box<[MaybeUninit<u128>]>);

struct Orders {
    deadline: Arc<Deadline>,
    waits: [Duration; 2],
    /// The command's first process, whose number also names its group.
    leader: i32,
    host: i32,
}

impl Watchdog {
    pub(super) fn start(
        leader: Pid,
        timeout: Duration,
        deadline: Arc<Deadline>,
    ) -> io::Result<Self> {
        let orders = Arc::new(Orders {
            deadline,
            waits: Deadline::waits(timeout),
            leader: leader.as_raw_pid(),
            host: rustix::process::getpid().as_raw_pid(),
        });
        let mut stack = Box::<[u128]>::new_uninit_slice(STACK_LENGTH);
        let (top, argument) = (stack.as_mut_ptr_range().end, Arc::as_ptr(&orders).cast_mut());
        // It starts with all signals blocked, so that it never runs one of the host's handlers.
        let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
        // It has no exit signal, so the host's own `waitpid(-1)` never sees it.
        let flags = libc::CLONE_VM | libc::CLONE_FILES;
        // SAFETY: the stack is the new process's alone, and it only reads the orders. `drop` keeps
        // both until the process has ended. `main` keeps to the rules at the top of this file.
        let pid = Errno::result(unsafe { libc::clone(main, top.cast(), flags, argument.cast()) });
        // The mask was valid before, and returning early would free the stack.
        let _ = mask.thread_set_mask();
        let pid = Pid::from_raw(pid?).ok_or(Errno::ESRCH)?;
        Ok(Self { pid, memory: Some((orders, stack)) })
    }

    #[expect(clippy::unnecessary_wraps, reason = "other systems have no such process")]
    pub(super) fn pid(&self) -> Option<Pid> {
        Some(self.pid)
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        // It is an unreaped child, so the number is still its own.
        let has_ended = rustix::process::kill_process(self.pid, Signal::KILL).is_ok() && {
            let any_child = WaitIdOptions::from_bits_retain(libc::__WALL.cast_unsigned());
            let options = WaitIdOptions::EXITED | any_child;
            rustix::io::retry_on_intr(|| rustix::process::waitid(WaitId::Pid(self.pid), options))
                .is_ok()
        };
        if !has_ended {
            // It may still run, so a leak is the only safe end.
            mem::forget(self.memory.take());
        }
    }
}

extern "C" fn main(orders: *mut c_void) -> c_int {
    // SAFETY: `Watchdog` passed this pointer, and keeps the orders until this process has ended.
    let orders = unsafe { &*orders.cast::<Orders>() };
    // After a failure, the host's own timer is all there is.
    let _ = enforce(orders);
    0
}

fn enforce(orders: &Orders) -> Result<(), syscalls::Errno> {
    // SAFETY: the only pointer is to a C string. The descriptors that are closed are this
    // process's own copies, since the table is unshared first.
    unsafe {
        // Ctrl-Z stops the host's whole process group.
        syscall!(Sysno::setsid)?;
        syscall!(Sysno::close_range, 0, u32::MAX, libc::CLOSE_RANGE_UNSHARE)?;
        syscall!(Sysno::prctl, libc::PR_SET_NAME, c"tollrun-timer".as_ptr())?;
    }
    let mut watched = [watch(orders.leader)?, watch(orders.host)?];
    let [until_term, until_kill] = orders.waits;

    let Some(leader_runs) = wait(&mut watched, until_term)? else { return Ok(()) };
    if orders.deadline.claim_for_timer(leader_runs) {
        signal_group(orders.leader, libc::SIGTERM);
        signal_group(orders.leader, libc::SIGCONT);
    }
    let Some(leader_runs) = wait(&mut watched, until_kill)? else { return Ok(()) };
    orders.deadline.note_kill(leader_runs);
    signal_group(orders.leader, libc::SIGKILL);
    Ok(())
}

fn watch(pid: i32) -> Result<libc::pollfd, syscalls::Errno> {
    // SAFETY: it takes no pointer.
    let pidfd = unsafe { syscall!(Sysno::pidfd_open, pid, 0) }?;
    Ok(libc::pollfd { fd: c_int::try_from(pidfd).unwrap_or(-1), events: libc::POLLIN, revents: 0 })
}

/// Waits for `duration`, and says whether the leader still runs. Gives `None` as soon as the leader
/// and the host have both ended, because nothing then keeps the group's number from being reused.
fn wait(
    watched: &mut [libc::pollfd; 2],
    duration: Duration,
) -> Result<Option<bool>, syscalls::Errno> {
    // A `struct timespec`. The kernel counts it down.
    let seconds = isize::try_from(duration.as_secs()).unwrap_or(isize::MAX);
    let mut left = [seconds, isize::try_from(duration.subsec_nanos()).unwrap_or(0)];
    while watched.iter().any(|process| process.fd >= 0) {
        // SAFETY: the pointers are to an array of this length and to a time, both writable.
        let ended = unsafe {
            syscall!(Sysno::ppoll, watched.as_mut_ptr(), 2, left.as_mut_ptr(), ptr::null::<u64>())
        }?;
        if ended == 0 {
            let [leader, _] = watched;
            return Ok(Some(leader.fd >= 0));
        }
        for process in watched.iter_mut().filter(|process| process.revents != 0) {
            process.fd = -1;
        }
    }
    Ok(None)
}

fn signal_group(leader: i32, signal: c_int) {
    // SAFETY: it takes no pointer. It fails only if the group is empty, or another user's.
    let _ = unsafe { syscall!(Sysno::kill, leader.wrapping_neg(), signal) };
}
