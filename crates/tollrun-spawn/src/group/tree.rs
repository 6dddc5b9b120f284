//! A command's processes, as far as they can be followed without a sandbox.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use rustix::process::{Signal, kill_process_group};
use tokio::time::{Instant, sleep};
use tollrun_completion::Exit;
use tollrun_init::Deadline;

use super::leader::Leader;
use super::members::{self, Member};
use super::timer::Timer;
use crate::unix::{PipeWatch, leftovers_note, survivors_note};
use crate::{ProcessTree, Report};

/// Nothing announces that a group is empty, so a run that is ending looks this often.
const LOOK_AGAIN: Duration = Duration::from_millis(10);
/// How long killed processes get to die. One with much memory is slow to.
const DYING: Duration = Duration::from_secs(5);
/// How long they get if they cannot be found, and only an open pipe shows that they exist.
const DYING_UNSEEN: Duration = Duration::from_millis(50);

pub(super) struct Group {
    /// It comes before the leader, and so is dropped before that is reaped.
    timer: Mutex<Option<io::Result<Timer>>>,
    deadline: Arc<Deadline>,
    leader: Leader,
    pipes: PipeWatch,
    /// The processes that were alive at the last look. It is `None` once none are left, because no
    /// more can come then.
    members: Mutex<Option<Vec<Member>>>,
    /// The first kill sets this. It holds a note that names the leftovers, or `None` if there were none.
    leftovers: OnceLock<Option<String>>,
}

impl Group {
    pub(super) fn new(leader: Leader, pipes: PipeWatch, timeout: Option<Duration>) -> Self {
        let deadline = Arc::new(Deadline::default());
        let timer = timeout.and_then(|timeout| {
            leader.while_ours(|pid| Timer::start(pid, timeout, Arc::clone(&deadline)))
        });
        Self {
            timer: Mutex::new(timer),
            deadline,
            leader,
            pipes,
            members: Mutex::new(Some(Vec::new())),
            leftovers: OnceLock::new(),
        }
    }

    fn timer(&self) -> MutexGuard<'_, Option<io::Result<Timer>>> {
        self.timer.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives a note if the timer could never be started.
    fn end_timer(&self) -> Option<String> {
        let error = self.timer().take()?.err()?;
        Some(format!(
            "only the host kept the timeout, as no process could be started for it: {error}"
        ))
    }

    fn look(&self) -> Vec<Member> {
        let mut members = self.lock();
        let Some(known) = &*members else {
            return Vec::new();
        };
        let over = !self.leader.is_running() && !self.pipes.are_held();
        let timer = self.timer().as_ref().and_then(|it| it.as_ref().ok()?.pid);
        let found =
            self.leader.while_ours(|pid| members::find(pid, over, timer, &self.pipes, known));
        let found = found.unwrap_or_default();
        *members = (!over || !found.is_empty()).then(|| found.clone());
        found
    }

    /// `members` are looked for before the first signal, while parents still link to children.
    fn signal_all(&self, members: &[Member], signal: Signal) {
        self.leader.while_ours(|group| {
            // It fails when the group is empty, or when all that is left is another user's.
            let _ = kill_process_group(group, signal);
            // A second SIGTERM often means "stop cleaning up", so nobody gets two.
            let reached = (signal != Signal::KILL).then_some(group);
            for member in members {
                member.signal_outside(reached, signal);
            }
        });
    }

    /// Kills every process, and gives those that were still alive.
    fn kill_all(&self) -> Vec<Member> {
        let outlived_leader = !self.leader.is_running();
        let members = self.look();
        self.leftovers.get_or_init(|| match members.as_slice() {
            _ if !outlived_leader => None,
            [] => self.pipes.are_held().then(|| "a leftover process held the output open".into()),
            members => Some(leftovers_note(members)),
        });
        self.signal_all(&members, Signal::KILL);
        members
    }

    fn lock(&self) -> MutexGuard<'_, Option<Vec<Member>>> {
        self.members.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl ProcessTree for Group {
    fn is_running(&self) -> bool {
        self.leader.is_running()
    }

    fn timed_out(&self) -> bool {
        self.deadline.timed_out()
    }

    fn signal_sent(&self) -> Option<tollrun_completion::Signal> {
        if self.deadline.killed() {
            return Some(tollrun_completion::Signal::KILL);
        }
        self.deadline.timed_out().then_some(tollrun_completion::Signal::TERM)
    }

    fn terminate(&self) {
        let members = self.look();
        if !self.deadline.claim_for_host() {
            return;
        }
        self.signal_all(&members, Signal::TERM);
        self.signal_all(&members, Signal::CONT);
    }

    fn kill(&self) {
        self.kill_all();
    }

    fn signal(&self, number: i32) -> bool {
        Signal::from_named_raw(number).inspect(|&it| self.signal_all(&self.look(), it)).is_some()
    }

    async fn wait(&self) -> io::Result<Exit> {
        self.leader.wait().await
    }

    async fn emptied(&self) {
        loop {
            let members = self.look();
            if members.is_empty() && !self.pipes.are_held() {
                return;
            }
            sleep(LOOK_AGAIN).await;
            // A look reads all of `/proc`, and is needless while one that it found is alive.
            while members.iter().any(Member::is_alive) {
                sleep(LOOK_AGAIN).await;
            }
        }
    }

    async fn sweep(&self) -> Report {
        let started = Instant::now();
        let survivors = loop {
            let alive = self.kill_all();
            let seen = !alive.is_empty() || self.leader.is_running();
            let patience = if seen { DYING } else { DYING_UNSEEN };
            if !seen && !self.pipes.are_held() || started.elapsed() > patience {
                break alive;
            }
            sleep(LOOK_AGAIN).await;
        };
        let escape = match survivors.as_slice() {
            [] => self.pipes.are_held().then(|| "a process is out of reach, and still runs".into()),
            survivors => Some(survivors_note(survivors)),
        };
        let leftovers = self.leftovers.get().cloned().flatten();
        let no_timer = self.end_timer();
        Report {
            usage: self.leader.reap(),
            diagnostics: leftovers.into_iter().chain(escape).chain(no_timer).collect(),
            ..Report::default()
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.kill_all();
    }
}
