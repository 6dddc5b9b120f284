//! Init's work while the command runs: answering calls, reaping, keeping the time, and obeying the
//! host.

use core::iter;

use syscalls::Errno;

use super::absent::AbsentMonitor;
use super::watch::Watcher;
use crate::deadline::GRACE;
use crate::linux::bytes::text;
use crate::linux::kernel::sys::{self, Fd};
use crate::linux::shared::plan::Plan;
use crate::linux::shared::{Isolation, Message, Shared};

pub(super) struct EventLoop<'a> {
    shared: &'a Shared,
    plan: &'a Plan,
    /// It is readable when a child has ended.
    deaths: Fd,
    /// It fires at the timeout, and again when the grace after that is over.
    timer: Fd,
    absent: AbsentMonitor<'a>,
}

/// What is left of the command when init stops serving it.
#[derive(PartialEq)]
enum Remaining {
    Nothing,
    MustBeKilled,
}

impl<'a> EventLoop<'a> {
    /// Opens all that it needs before the command starts, so that nothing can fail afterwards.
    pub(super) fn new(shared: &'a Shared, plan: &'a Plan) -> sys::Result<Self> {
        // There is no child yet. Any other answer means that an outer sandbox refuses the call, and
        // init could then never learn that the command has ended.
        sys::wait_any(&mut 0, libc::WNOHANG)
            .or_else(|it| (it == Errno::ECHILD).then_some(0).ok_or(it))?;
        let deaths = Fd::from_result(sys::signalfd(1 << (libc::SIGCHLD - 1))?);
        let timer = Fd::from_result(sys::make_timer()?);
        if let Some(wait) = plan.wait_before_sigterm {
            sys::set_timer(timer.raw(), wait, GRACE)?;
        }
        Ok(Self { shared, plan, deaths, timer, absent: AbsentMonitor::new(&plan.absent)? })
    }

    /// Returns when no process is left. `first` is the command's first process.
    pub(super) fn run_until_empty(mut self, first: i32) {
        let mut some_are_left = self.serve(first) == Remaining::MustBeKilled;
        while some_are_left {
            self.signal_all(libc::SIGKILL);
            some_are_left = reap(self.shared, first, 0);
        }
        self.absent.finish();
    }

    /// Returns when the command is gone or is to be killed.
    fn serve(&mut self, first: i32) -> Remaining {
        let Shared { results, descriptors, .. } = self.shared;
        let listener = results.listener.get().and_then(|listener| listener.ok());
        let mut watcher = listener.map(|it| Watcher::new(self.shared, &self.plan.zones, it));
        if watcher.is_none() {
            self.absent.suspect_throughout();
        }
        let calls = listener.unwrap_or(-1);
        let (timer, absent_timer) = (self.timer.raw(), self.absent.timer.raw());
        let mut sources =
            [calls, self.deaths.raw(), timer, absent_timer, descriptors.channel, descriptors.host]
                .map(sys::readable);
        let mut is_past_the_timeout = false;

        while sys::poll(&mut sources).is_ok() {
            let [calls, death, timer, absent_timer, channel, host] = &mut sources;
            match &mut watcher {
                Some(watcher) if calls.revents & libc::POLLIN != 0 => {
                    let note = |thread, may_create| self.absent.note_call(thread, may_create);
                    if watcher.answer_one(note).is_err() {
                        // Nobody could answer the command's calls, so it would hang.
                        break;
                    }
                }
                _ if calls.revents != 0 => calls.fd = -1,
                _ => {}
            }
            if death.revents != 0 {
                let _ = sys::read(death.fd, &mut [0; size_of::<libc::signalfd_siginfo>()]);
                if !reap(self.shared, first, libc::WNOHANG) {
                    return Remaining::Nothing;
                }
            }
            if absent_timer.revents != 0 {
                self.absent.on_timer();
            }
            if host.revents != 0 || channel.revents != 0 && !self.shared.receive(Message::Terminate)
            {
                break;
            } else if channel.revents != 0 {
                self.terminate();
            }
            if timer.revents != 0 {
                let _ = sys::read(timer.fd, &mut [0; 8]);
                let first_runs = results.status.get().is_none();
                if is_past_the_timeout {
                    results.deadline.note_kill(first_runs);
                    break;
                }
                is_past_the_timeout = true;
                if results.deadline.claim_for_timer(first_runs) {
                    self.terminate();
                }
            }
        }
        Remaining::MustBeKilled
    }

    fn terminate(&self) {
        self.signal_all(libc::SIGTERM);
        self.signal_all(libc::SIGCONT);
    }

    fn signal_all(&self, signal: i32) {
        match self.shared.isolation {
            Isolation::Namespaces => signal_namespace(signal),
            Isolation::LandlockOnly => signal_children(signal),
        }
    }
}

/// Reaps the children that have ended, and says whether any are left. `flags` are for the first wait.
fn reap(shared: &Shared, first: i32, mut flags: i32) -> bool {
    let (mut status, mut first_has_ended) = (0, false);
    loop {
        match sys::wait_any(&mut status, flags).map(sys::to_int) {
            Err(Errno::ECHILD) => return false,
            Ok(0) | Err(_) => break,
            // If a later process gets the same id, the status is set already and stays.
            Ok(pid) => first_has_ended |= pid == first && shared.results.status.set(status),
        }
        flags = libc::WNOHANG;
    }
    if first_has_ended {
        shared.notify_host();
    }
    true
}

fn signal_namespace(signal: i32) {
    // Anywhere else, -1 would be all of the user's processes.
    if sys::getpid() == Ok(1) {
        let _ = sys::kill(-1, signal);
    }
}

/// Signals init's children and their groups. Their orphans become init's children in turn. A child
/// keeps its number, and its group's, until init reaps it, so no signal can reach a stranger.
fn signal_children(signal: i32) {
    let Ok(proc) = sys::open(c"/proc", libc::O_RDONLY) else { return };
    let mut buffer = [0; 8192];
    while let Ok(length @ 1..) = sys::getdents(proc.raw(), &mut buffer) {
        let pids = names(buffer.get(..length).unwrap_or_default()).filter_map(text::parse_decimal);
        for pid in pids.filter(|&pid| sys::is_child(pid)) {
            let group = sys::getpgid(pid).map(sys::to_int).ok().filter(|&group| group > 1);
            if let Some(group) = group {
                let _ = sys::kill(group.wrapping_neg(), signal);
            }
            // The child may have changed its group meanwhile. Only SIGKILL is harmless twice.
            if group.is_none() || signal == libc::SIGKILL {
                let _ = sys::kill(pid, signal);
            }
        }
    }
}

/// The names in a list of `struct linux_dirent64`, each of which has its length at byte 16 and its
/// name from byte 19.
fn names(mut entries: &[u8]) -> impl Iterator<Item = &[u8]> {
    iter::from_fn(move || {
        let length = u16::from_ne_bytes(*entries.get(16..)?.first_chunk()?);
        let (entry, rest) = entries.split_at_checked(length.into())?;
        entries = rest;
        entry.get(19..)?.split(|&byte| byte == 0).next()
    })
}
