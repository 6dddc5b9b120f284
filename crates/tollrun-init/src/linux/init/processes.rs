//! Signals and reaps a run's processes, wherever they are.

use syscalls::Errno;

use super::members::Members;
use crate::linux::kernel::procfs::each_id;
use crate::linux::kernel::sys::{self, Fd, RawFd, children};
use crate::linux::shared::Shared;

pub(super) struct Processes<'a> {
    reach: Reach<'a>,
    /// It is readable when a child has ended.
    deaths: Fd,
    /// The id of the command's first process.
    pub(super) first: i32,
    pub(super) first_status: Option<i32>,
    /// The wait status of the last process to end after the first.
    pub(super) last_status: Option<i32>,
}

/// How init finds the processes.
#[expect(clippy::large_enum_variant, reason = "init cannot allocate")]
enum Reach<'a> {
    /// They are all others in init's PID namespace.
    OwnNamespace,
    /// They descend from init, which adopts their orphans.
    Descendants,
    SharedNamespace(Members<'a>),
}

impl<'a> Processes<'a> {
    pub(super) fn new(shared: &'a Shared) -> sys::Result<Self> {
        // There is no child yet. Any other answer means that an outer sandbox refuses the call, and
        // init could then never learn that the command has ended.
        children::wait_any(&mut 0, libc::WNOHANG)
            .or_else(|it| (it == Errno::ECHILD).then_some(0).ok_or(it))?;
        let reach = match &shared.pid_namespace {
            Some(namespace) => Reach::SharedNamespace(Members::new(namespace)?),
            None if shared.has_own_pid_namespace() => Reach::OwnNamespace,
            None => Reach::Descendants,
        };
        let deaths = children::child_signals()?;
        Ok(Self { reach, deaths, first: 0, first_status: None, last_status: None })
    }

    /// A descriptor that is readable when a process may have ended.
    pub(super) fn source(&self) -> RawFd {
        self.orphans().map_or(self.deaths.raw(), |members| members.news.raw())
    }

    /// Call this when the [source](Self::source) is readable. It says whether any process is left.
    pub(super) fn take_deaths(&mut self) -> bool {
        match self.orphans() {
            Some(members) => drop(members.take_news()),
            None => sys::drain_signals(&self.deaths),
        }
        self.reap_children(libc::WNOHANG) || self.look_for_orphans()
    }

    /// Returns when no process is left.
    pub(super) fn kill_all(&mut self, shared: &Shared) {
        loop {
            self.signal_all(libc::SIGKILL);
            if self.first_status.is_none() {
                // It may have made itself impossible to examine, but it is init's own child.
                let _ = sys::kill(self.first, libc::SIGKILL);
            }
            let has_children = self.reap_children(0);
            // Another process may be slow to die, and the host is not to wait for that to learn this.
            if self.first_status.is_some_and(|status| shared.results.status.set(status)) {
                shared.notify_host();
            }
            if !has_children {
                break;
            }
        }
        while self.look_for_orphans() {
            self.signal_all(libc::SIGKILL);
            if self.orphans().is_none_or(|members| members.take_news().is_err()) {
                break;
            }
        }
    }

    pub(super) fn signal_all(&self, signal: i32) {
        match &self.reach {
            // Anywhere else, -1 would be all of the user's processes.
            Reach::OwnNamespace if sys::getpid() == Ok(1) => drop(sys::kill(-1, signal)),
            Reach::OwnNamespace => {}
            Reach::Descendants => signal_children(signal),
            Reach::SharedNamespace(members) => members.signal(signal),
        }
    }

    /// In a shared namespace, init's only child is the first process. This is what follows the others
    /// once that has ended.
    fn orphans(&self) -> Option<&Members<'a>> {
        let Reach::SharedNamespace(members) = &self.reach else { return None };
        self.first_status.map(|_| members)
    }

    fn look_for_orphans(&mut self) -> bool {
        let Reach::SharedNamespace(members) = &mut self.reach else { return false };
        members.look(&mut self.last_status)
    }

    /// Reaps the children that have ended, and says whether any are left. `flags` are for the first wait.
    fn reap_children(&mut self, mut flags: i32) -> bool {
        let mut status = 0;
        loop {
            match children::wait_any(&mut status, flags).map(sys::to_int) {
                Err(Errno::ECHILD) => return false,
                Ok(0) | Err(_) => return true,
                Ok(_) if self.first_status.is_some() => self.last_status = Some(status),
                Ok(pid) if pid == self.first => self.first_status = Some(status),
                Ok(_) => {}
            }
            flags = libc::WNOHANG;
        }
    }
}

/// Signals init's children and their groups. Their orphans become init's children in turn. A child
/// keeps its number, and its group's, until init reaps it, so no signal can reach a stranger.
fn signal_children(signal: i32) {
    each_id(c"/proc", |pid| {
        if !children::is_child(pid) {
            return;
        }
        let group = sys::getpgid(pid).map(sys::to_int).ok().filter(|&group| group > 1);
        if let Some(group) = group {
            let _ = sys::kill(group.wrapping_neg(), signal);
        }
        // The child may have changed its group meanwhile. Only SIGKILL is harmless twice.
        if group.is_none() || signal == libc::SIGKILL {
            let _ = sys::kill(pid, signal);
        }
    });
}
