//! Keeps a command from being the host's own program.
//!
//! Until its `exec`, the command's process has the host's memory, and so its `/proc/self/exe` leads to the host's
//! program on the host's own mount. A link or a `#!` line can name that. The new process would then have a way to a
//! file that no read-only mount guards, and could make that file set-user-ID, for example.
//!
//! A look before the `exec` proves nothing, since another command can change a link meanwhile. So init traces the
//! process until the `exec` is done, and looks before the program has had its first instruction.

use syscalls::Errno;

use crate::linux::bytes::text;
use crate::linux::kernel::sys::{self, Blank, children};
use crate::linux::shared::results::{FailedAt, Failure, cannot};

/// The signal mask for a traced process before its `exec`. Each signal that it gets stops it, even an ignored one.
pub(super) const ALL_BUT_SIGTRAP: u64 = !(1 << (libc::SIGTRAP - 1));

/// Has init trace the calling process, and says whether it does.
pub(super) fn ask_to_be_traced() -> bool {
    // A filter of the host's may kill whoever calls `ptrace`, as systemd's do, and only a try would tell.
    sys::seccomp_mode() == Ok(0) && children::trace_me().is_ok()
}

/// Waits until the traced process has stopped after its `exec`, and lets it go on with no signal blocked. After a
/// failure it is still stopped, and must be killed.
pub(super) fn check_and_release(pid: i32) -> Result<(), Failure> {
    let mut found = libc::siginfo_t::blank();
    children::wait_for(pid, &mut found, children::ALSO_STOPPED)
        .map_err(cannot("watch children"))?;
    if is_the_hosts(pid).map_err(cannot("find itself in /proc"))? {
        return Err(Failure { at: FailedAt::HostsProgram, errno: Errno::EACCES });
    }
    match children::unblock_signals_of(pid).and_then(|_| children::stop_tracing(pid)) {
        // A process that was killed meanwhile is reaped as any other is.
        Ok(_) | Err(Errno::ESRCH) => Ok(()),
        Err(errno) => Err(cannot("trace a process")(errno)),
    }
}

/// The same file by its own path is on one of the sandbox's mounts, which have ids of their own.
fn is_the_hosts(pid: i32) -> sys::Result<bool> {
    let program = text::proc_path(pid.cast_unsigned(), b"exe").ok_or(Errno::ESRCH)?;
    match sys::mount_and_inode(program.as_c_str()) {
        // The process has ended, or its program is unreadable and has an owner who is unknown in the sandbox.
        Err(Errno::ENOENT | Errno::ESRCH | Errno::EACCES) => Ok(false),
        program => Ok(program? == sys::mount_and_inode(c"self/exe")?),
    }
}
