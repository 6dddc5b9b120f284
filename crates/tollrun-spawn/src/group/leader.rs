//! The command's first process. It stays a zombie until the very end, so that its number, which
//! also names its group and its session, cannot pass to a stranger while we still signal it.
#![expect(unsafe_code, reason = "no safe wrapper has `wait4`, or reads a signal's disposition")]

use std::mem::MaybeUninit;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{io, ptr, thread};

use nix::errno::Errno;
use nix::libc;
use rustix::process::{Pid, WaitId, WaitIdOptions, WaitIdStatus};
use tokio::sync::oneshot;
use tollrun_completion::{Exit, Usage};

use crate::{signal_from_number, unix};

const LOOK_ONLY: WaitIdOptions = WaitIdOptions::EXITED.union(WaitIdOptions::NOWAIT);

pub(super) struct Leader {
    pid: Pid,
    reaped: Mutex<bool>,
}

impl Leader {
    pub(super) fn new(pid: Pid) -> Self {
        Self { pid, reaped: Mutex::new(false) }
    }

    /// Runs `work` with the leader's number, unless that number is no longer ours.
    pub(super) fn while_ours<T>(&self, work: impl FnOnce(Pid) -> T) -> Option<T> {
        let reaped = self.lock();
        (!*reaped && look(self.pid).is_ok()).then(|| work(self.pid))
    }

    pub(super) fn is_running(&self) -> bool {
        matches!(self.exit(), Ok(None))
    }

    pub(super) async fn wait(&self) -> io::Result<Exit> {
        #[cfg(target_os = "linux")]
        if self.exit()?.is_none() {
            // Old kernels and some containers have no pidfd. The loop below then does the waiting.
            drop(ended_by_pidfd(self.pid).await);
        }
        loop {
            match self.exit()? {
                Some(exit) => return Ok(exit),
                None => ended_by_thread(self.pid).await?,
            }
        }
    }

    /// Reaps the leader if it has ended.
    pub(super) fn reap(&self) -> Option<Usage> {
        let mut reaped = self.lock();
        if *reaped {
            return None;
        }
        let result = wait4(self.pid, libc::WNOHANG);
        *reaped = !matches!(result, Ok(None));
        result.ok().flatten().map(|consumed| usage_of(&consumed))
    }

    fn exit(&self) -> io::Result<Option<Exit>> {
        let reaped = self.lock();
        match if *reaped { None } else { look(self.pid).ok() } {
            Some(status) => Ok(status.as_ref().and_then(exit_of)),
            None => Err(io::Error::other(
                "something else in this process reaped the command; do not call waitpid(-1)",
            )),
        }
    }

    fn lock(&self) -> MutexGuard<'_, bool> {
        self.reaped.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Leader {
    fn drop(&mut self) {
        self.reap();
        if !*self.lock() {
            // It was only just killed, and the runtime may be going away, so a thread reaps it.
            let pid = self.pid;
            let reap = move || while matches!(wait4(pid, 0), Err(Errno::EINTR)) {};
            if thread::Builder::new().name("tollrun-reap".to_owned()).spawn(reap).is_err() {
                reap();
            }
        }
    }
}

/// With SIGCHLD ignored, the kernel reaps children itself and their status is lost.
pub(super) fn host_discards_wait_statuses() -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: a null action changes nothing, and all zeros is a valid `sigaction`.
    let action = unsafe {
        libc::sigaction(libc::SIGCHLD, ptr::null(), action.as_mut_ptr());
        action.assume_init()
    };
    action.sa_sigaction == libc::SIG_IGN || action.sa_flags & libc::SA_NOCLDWAIT != 0
}

fn look(pid: Pid) -> rustix::io::Result<Option<WaitIdStatus>> {
    rustix::process::waitid(WaitId::Pid(pid), LOOK_ONLY | WaitIdOptions::NOHANG)
}

fn exit_of(status: &WaitIdStatus) -> Option<Exit> {
    let code = status.exit_status().map(|code| Exit::Code(code.to_le_bytes()[0]));
    code.or_else(|| Some(Exit::Signal(signal_from_number(status.terminating_signal()?))))
}

fn usage_of(consumed: &libc::rusage) -> Usage {
    const BYTES_PER_UNIT: u64 = if cfg!(target_vendor = "apple") { 1 } else { 1024 };
    let time = |value: libc::timeval| {
        Duration::from_secs(value.tv_sec.try_into().unwrap_or(0))
            + Duration::from_micros(value.tv_usec.try_into().unwrap_or(0))
    };
    let peak = u64::try_from(consumed.ru_maxrss).unwrap_or(0).saturating_mul(BYTES_PER_UNIT);
    unix::usage(time(consumed.ru_utime) + time(consumed.ru_stime), peak)
}

fn wait4(pid: Pid, options: libc::c_int) -> Result<Option<libc::rusage>, Errno> {
    let mut consumed = MaybeUninit::<libc::rusage>::zeroed();
    // SAFETY: the status may be null, and all zeros is a valid `rusage`.
    let (result, consumed) = unsafe {
        let result = libc::wait4(pid.as_raw_pid(), ptr::null_mut(), options, consumed.as_mut_ptr());
        (Errno::result(result), consumed.assume_init())
    };
    Ok((result? != 0).then_some(consumed))
}

#[cfg(target_os = "linux")]
async fn ended_by_pidfd(pid: Pid) -> io::Result<()> {
    use tokio::io::Interest;
    use tokio::io::unix::AsyncFd;

    let pidfd = rustix::process::pidfd_open(pid, rustix::process::PidfdFlags::empty())?;
    // SAFETY: an `OwnedFd` keeps its descriptor open and the same for as long as it lives.
    let pidfd = unsafe { AsyncFd::register_with_interest(pidfd, Interest::READABLE) }?;
    pidfd.readable().await.map(drop)
}

/// It waits on a thread of its own, because a handler for SIGCHLD would change the whole process.
async fn ended_by_thread(pid: Pid) -> io::Result<()> {
    let (waiting, woken) = oneshot::channel::<()>();
    thread::Builder::new().name("tollrun-wait".to_owned()).spawn(move || {
        // Whatever the answer, the caller looks again.
        let _ = rustix::process::waitid(WaitId::Pid(pid), LOOK_ONLY);
        drop(waiting);
    })?;
    let _ = woken.await;
    Ok(())
}

#[cfg(test)]
#[expect(clippy::zombie_processes, reason = "the leader reaps them")]
mod tests {
    use std::process::{Command, Stdio};

    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_thread_can_do_the_waiting_and_leaves_the_status() {
        let mut child = Command::new("sh")
            .args(["-c", "read a; exit 7"])
            .stdin(Stdio::piped())
            .spawn()
            .unwrap();
        let leader = Leader::new(Pid::from_child(&child));
        let mut ended = Box::pin(ended_by_thread(leader.pid));
        assert!((&mut ended).now_or_never().is_none() && leader.is_running());
        drop(child.stdin.take());
        ended.await.unwrap();
        assert_eq!(leader.exit().unwrap(), Some(Exit::Code(7)));
        assert!(leader.reap().is_some());
        assert_eq!(leader.while_ours(|_| ()), None);
    }

    #[tokio::test]
    async fn a_number_that_someone_else_reaped_is_not_ours() {
        let mut child = Command::new("true").spawn().unwrap();
        let leader = Leader::new(Pid::from_child(&child));
        child.wait().unwrap();
        assert!(leader.wait().await.unwrap_err().to_string().contains("waitpid(-1)"));
        assert_eq!(leader.while_ours(|_| ()), None);
    }
}
