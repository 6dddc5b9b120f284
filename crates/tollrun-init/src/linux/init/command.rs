//! The command's first process, from `clone` to `exec`.
#![expect(unsafe_code, reason = "it starts a process in shared memory")]

use alloc::ffi::CString;
use core::ffi::CStr;
use core::sync::atomic::AtomicI32;
use core::sync::atomic::Ordering::SeqCst;
use core::time::Duration;

use syscalls::Errno;

use super::first_program;
use crate::linux::kernel::clone::clone;
use crate::linux::kernel::stack::Stack;
use crate::linux::kernel::sys::children::{self, ChildState};
use crate::linux::kernel::sys::{self, Fd, RawFd};
use crate::linux::shared::plan::{Command, Confinement, Plan};
use crate::linux::shared::results::{FailedAt, Failure, cannot};
use crate::linux::shared::{Isolation, Shared};

/// `CAP_SYS_PACCT`, which no command has, and which allows nothing in a user namespace.
const SPARE_CAPABILITY: u32 = 20;
/// A process that a signal has stopped before its `exec` waits for up to this long.
const LOOK_FOR_A_STOP: Duration = Duration::from_millis(10);

/// What the new process is given.
struct Start<'a> {
    shared: &'a Shared,
    command: &'a Command,
    ruleset: Option<&'a Fd>,
    cgroup: Option<Fd>,
    needs_a_listener: bool,
}

/// Returns the command's process id once that process has called `exec`.
pub(super) fn start(
    shared: &Shared,
    plan: &Plan,
    ruleset: Option<&Fd>,
    cgroup: Option<Fd>,
    stack: &Stack,
) -> Result<i32, Failure> {
    // The descriptor table is shared at first, so the seccomp listener lands in init's.
    let flags = libc::CLONE_CHILD_CLEARTID | libc::CLONE_FILES | libc::SIGCHLD;
    let results = &shared.results;
    let start = Start {
        shared,
        command: &plan.command,
        ruleset,
        cgroup,
        needs_a_listener: plan.broker.is_some(),
    };
    results.command_shares_memory.store(true, SeqCst);
    let in_memory = AtomicI32::new(0);
    // SAFETY: the stack is the command's alone, and init's signals are blocked. The wait keeps this
    // frame as it is while the child uses it. If init is killed meanwhile, the flag above keeps the
    // host from freeing it.
    let pid = unsafe { clone(flags, stack, &in_memory, main, &start) };
    let pid = pid.inspect(|&pid| wait_for_the_exec(pid, &in_memory));
    results.command_shares_memory.store(false, SeqCst);

    let pid = pid.map_err(cannot("start a process"))?;
    let failure = match (results.failure.get(), results.is_traced.get()) {
        (Some(&failure), _) => Some(failure),
        (None, Some(true)) => first_program::check_and_release(pid).err(),
        (None, _) => None,
    };
    let Some(failure) = failure else { return Ok(pid) };
    let _ = sys::kill(pid, libc::SIGKILL);
    // A traced process may first report that it has stopped.
    while children::reap(pid).is_ok() {}
    Err(failure)
}

/// Returns when the process has called `exec` or has ended, which clears `in_memory`.
///
/// `CLONE_VFORK` would wait for the same. But another run of a session can signal the process, which then waits for
/// its tracer.
fn wait_for_the_exec(pid: i32, in_memory: &AtomicI32) {
    let shares_memory = || in_memory.load(SeqCst) != 0;
    while shares_memory() {
        if children::wait_on(in_memory, pid, LOOK_FOR_A_STOP).is_ok() {
            continue;
        }
        match children::state_of_child(pid) {
            ChildState::Trapped(signal) if shares_memory() => {
                let _ = children::resume_with(pid, signal);
            }
            ChildState::Ended => return,
            _ => {}
        }
    }
}

extern "C" fn main(start: &Start<'_>) -> ! {
    start.shared.results.failure.set(match confine(start) {
        Ok(()) => exec_failure(exec(start.command), start.command),
        Err(failure) => failure,
    });
    sys::exit()
}

fn confine(
    Start { shared, command, ruleset, cgroup, needs_a_listener }: &Start<'_>,
) -> Result<(), Failure> {
    sys::setsid().map_err(cannot("start a session"))?;
    if let Some(list) = cgroup {
        // A zero stands for the process that writes it.
        sys::write(list.raw(), b"0").map_err(cannot("join a cgroup"))?;
    }
    if command.has_terminal {
        sys::take_terminal(0).map_err(cannot("take its terminal"))?;
    }
    if command.reopen_stdin {
        let null = sys::open(c"/dev/null", libc::O_RDONLY);
        null.and_then(|null| sys::duplicate(null.raw(), 0)).map_err(cannot("open /dev/null"))?;
    }
    if let Some(Confinement { capabilities, .. }) = command.confinement {
        sys::forgo_new_privileges().map_err(cannot("forgo new privileges"))?;
        drop_capabilities(capabilities, shared).map_err(cannot("drop capabilities"))?;
    }
    sys::die_with_parent().map_err(cannot("tie the command to its init"))?;
    enter(&command.directory, shared.isolation)
        .map_err(|errno| Failure { at: FailedAt::Directory, errno })?;
    if shared.isolation == Isolation::Namespaces {
        shared.results.is_traced.set(first_program::ask_to_be_traced());
    }
    if let Some(ruleset) = ruleset {
        sys::landlock_restrict(ruleset.raw()).map_err(cannot("use Landlock"))?;
    }
    if let Some(Confinement { filter, watching_filter, .. }) = command.confinement {
        // Init answers no call until `exec`, so none from here on may be a watched one.
        let listener = watching_filter.map(listen);
        if let (Some(Err(errno)), true) = (listener, needs_a_listener) {
            return Err(Failure { at: FailedAt::Broker, errno });
        }
        if !matches!(listener, Some(Ok(_))) {
            sys::seccomp(filter, 0).map_err(cannot("use seccomp"))?;
        }
        if let Some(listener) = listener {
            shared.results.listener.set(listener);
        }
    }
    // Some of init's descriptors are on the host's own mounts, which are not read-only. `exec` closes them only
    // after it has found the program, and the way to that could lead through `/proc/self/fd`.
    sys::unshare_and_close_from(3).map_err(cannot("close inherited descriptors"))?;
    prevent_core_dumps().map_err(cannot("catch signals"))?;
    let is_traced = shared.results.is_traced.get() == Some(&true);
    let blocked = if is_traced { first_program::ALL_BUT_SIGTRAP } else { 0 };
    sys::set_signal_mask(blocked, &mut 0).map(drop).map_err(cannot("unblock signals"))
}

/// Another run can signal this process before its `exec`. A core dump would then hold the host's memory, with its
/// credentials, and before Linux 5.16 would kill the host. `exec` takes the handlers away again.
fn prevent_core_dumps() -> sys::Result<()> {
    use libc::{
        SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGQUIT, SIGSEGV, SIGSYS, SIGTRAP, SIGXCPU, SIGXFSZ,
    };
    extern "C" fn exit_as_a_shell_would(signal: i32) -> ! {
        sys::exit_with(signal.wrapping_add(128))
    }
    [SIGQUIT, SIGILL, SIGTRAP, SIGABRT, SIGBUS, SIGFPE, SIGSEGV, SIGXCPU, SIGXFSZ, SIGSYS]
        .into_iter()
        .try_for_each(|signal| sys::set_handler(signal, exit_as_a_shell_would).map(drop))
}

/// Until its `exec`, this process has the host's memory and init's descriptors, and a session's other runs can see
/// it. Without Landlock, the kernel keeps them out of it only if it has a capability that they lack.
fn drop_capabilities(kept: u32, shared: &Shared) -> sys::Result<usize> {
    if shared.pid_namespace.is_none() {
        return sys::keep_capabilities(kept, 0);
    }
    sys::lose_at_exec(SPARE_CAPABILITY)?;
    sys::keep_capabilities(kept, 1 << SPARE_CAPABILITY)
}

/// Since the host has checked this directory, another command may have put a link to `/proc/self/fd` in its place.
/// Through one of init's descriptors, that would lead out of the sandbox's mounts.
fn enter(directory: &CStr, isolation: Isolation) -> sys::Result<usize> {
    if isolation != Isolation::Namespaces {
        return sys::chdir(directory);
    }
    let flags = libc::O_PATH | libc::O_DIRECTORY;
    let directory = Fd::from_result(sys::openat2(directory, flags, libc::RESOLVE_NO_MAGICLINKS)?);
    sys::files::enter(directory.raw())
}

/// Installs the filter, and returns the descriptor on which its watched calls arrive.
fn listen(filter: &[libc::sock_filter]) -> sys::Result<RawFd> {
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
    // Since Linux 5.19, a call that init has received is safe from `EINTR`.
    match sys::seccomp(filter, flags | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV) {
        Err(Errno::EINVAL) => sys::seccomp(filter, flags),
        listener => listener,
    }
    .map(sys::to_int)
}

/// Tries each candidate, as a shell searches `PATH`. It returns only if none of them runs.
fn exec(Command { candidates, arguments, variables, .. }: &Command) -> Errno {
    let mut failure = Errno::ENOENT;
    for path in candidates {
        match sys::execve(path, arguments.addresses(), variables.addresses()) {
            Err(errno) if candidates.len() == 1 => return errno,
            Err(Errno::EACCES)
                if sys::file_type(libc::AT_FDCWD, path).is_ok_and(|kind| kind != libc::S_IFDIR) =>
            {
                failure = Errno::EACCES;
            }
            Ok(_) | Err(Errno::ENOENT | Errno::ENOTDIR | Errno::EACCES) => {}
            Err(errno) => return errno,
        }
    }
    failure
}

/// The kernel has one error for a missing program and for a missing interpreter. The host cannot tell them apart,
/// since it sees other files.
fn exec_failure(errno: Errno, command: &Command) -> Failure {
    let is_there = |path: &CString| {
        sys::can_execute(path).is_ok() && sys::file_type(libc::AT_FDCWD, path) != Ok(libc::S_IFDIR)
    };
    let lacks_an_interpreter = errno == Errno::ENOENT && command.candidates.iter().any(is_there);
    Failure { at: if lacks_an_interpreter { FailedAt::Interpreter } else { FailedAt::Exec }, errno }
}
