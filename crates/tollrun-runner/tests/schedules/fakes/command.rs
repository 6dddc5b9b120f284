//! The spawner, and the command's process tree.

use std::future::pending;
use std::io;
use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};
use tollrun_completion::{Denial, Exit, Operation, Reason, Sandbox, Signal};
use tollrun_spawn::{
    Child, Environment, EnvironmentOptions, Launch, Output, ProcessTree, Report, SpawnError,
    Spawner,
};

use super::{Fake, git, input, job, open_input, output};
use crate::paths::{Branch, Path, Step};
use crate::schedule::{Call, Fate, OnTerm};
use crate::world::{DENIED, ERROR, World, milliseconds};

#[async_trait]
impl Spawner for Fake {
    async fn spawn(&self, launch: Launch) -> Result<Child, SpawnError> {
        let world = &self.0;
        // Only a run's own command is tagged.
        if launch.tag().is_none() {
            return git::spawn(world, &launch).await;
        }
        world.facts().directory = Some(launch.directory().to_owned());
        play_spawn(world, Step::Spawn, world.schedule.spawn).await?;

        let (now, mut facts) = (Instant::now(), world.facts());
        (facts.spawned_at, facts.trees) = (Some(now), facts.trees + 1);
        facts.end =
            (world.schedule.process.ends.clone()).map(|(at, how)| (now + milliseconds(at), how));
        facts.input.is_piped = launch.piped_stdin();
        let timeout = launch.timeout().filter(|_| world.schedule.process.has_a_timer);
        let deadline = timeout.map(|timeout| now + timeout);
        let tree = Tree { world: Arc::clone(world), changed: watch::Sender::new(()), deadline };
        let stdin = launch.piped_stdin().then(|| input::pipe(Arc::clone(world)));
        let open_input =
            launch.request().takes_input().then(|| open_input::device(Arc::clone(world)));
        world.may_send.notify_one();
        let child = Child::new(tree, output::of(Arc::clone(world)), Sandbox::None);
        Ok(child.with_stdin(stdin).with_open_input(open_input))
    }

    async fn prepare(
        &self,
        _: EnvironmentOptions,
    ) -> Result<Option<Box<dyn Environment>>, SpawnError> {
        let Some(call) = self.0.schedule.prepare else { return Ok(None) };
        play_spawn(&self.0, Step::Prepare, call).await?;
        Ok(Some(Box::new(FakeEnvironment(self.clone()))))
    }
}

struct FakeEnvironment(Fake);

#[async_trait]
impl Environment for FakeEnvironment {
    async fn spawn(&self, launch: Launch) -> Result<Child, SpawnError> {
        self.0.0.take(Branch::RanInAPreparedEnvironment);
        self.0.spawn(launch).await
    }
}

pub(super) async fn play_spawn(world: &World, step: Step, call: Call) -> Result<(), SpawnError> {
    let refuses = call.1 == Fate::Refuse;
    world.play(step, call, if refuses { DENIED } else { ERROR }).await.map_err(|error| {
        let reason = error.to_string().into();
        if refuses { SpawnError::Refused(reason) } else { SpawnError::Failed(reason) }
    })
}

struct Tree {
    world: Arc<World>,
    changed: watch::Sender<()>,
    /// When its own timer fires, if it has one.
    deadline: Option<Instant>,
}

impl Tree {
    fn send_sigterm(&self) {
        self.signalled(match self.world.schedule.process.on_term {
            OnTerm::Die => Some((0, Exit::Signal(Signal::TERM))),
            OnTerm::ExitAfter(delay) => Some((delay, Exit::Code(0))),
            OnTerm::Ignore | OnTerm::Panic => None,
        });
    }

    fn signalled(&self, ends: Option<(u64, Exit)>) {
        if !self.is_running() {
            return;
        }
        let mut facts = self.world.facts();
        facts.first_signal_at.get_or_insert_with(Instant::now);
        let ends = ends.map(|(after, how)| (Instant::now() + milliseconds(after), how));
        facts.end = facts.end.take().into_iter().chain(ends).min_by_key(|(at, _)| *at);
        self.changed.send_replace(());
    }
}

#[async_trait]
impl ProcessTree for Tree {
    fn is_running(&self) -> bool {
        self.world.facts().end.as_ref().is_none_or(|(at, _)| Instant::now() < *at)
    }

    fn terminate(&self) {
        self.send_sigterm();
        if self.world.schedule.process.on_term == OnTerm::Panic {
            self.world.panic_quietly();
        }
    }

    fn kill(&self) {
        self.signalled(Some((0, Exit::Signal(Signal::KILL))));
    }

    fn timed_out(&self) -> bool {
        self.world.facts().took(Branch::SpawnerEnforcedTheTimeout)
    }

    fn signal_sent(&self) -> Option<Signal> {
        self.timed_out().then_some(Signal::TERM)
    }

    async fn wait(&self) -> io::Result<Exit> {
        let call = self.world.schedule.process.wait;
        if call.1 != Fate::Succeed {
            self.world.play(Step::Wait, call, ERROR).await?;
        }
        let mut changed = self.changed.subscribe();
        while self.is_running() {
            let end = self.world.facts().end.as_ref().map(|(at, _)| *at);
            let deadline = self.deadline.filter(|_| self.world.facts().first_signal_at.is_none());
            tokio::select! {
                biased;
                _ = changed.changed() => {}
                () = sleep_until(end.unwrap_or_else(Instant::now)), if end.is_some() => {}
                () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => {
                    self.world.take(Branch::SpawnerEnforcedTheTimeout);
                    self.send_sigterm();
                }
            }
        }
        let mut facts = self.world.facts();
        facts.status_was_read = true;
        facts.paths.insert(Path::Met(Step::Wait, Fate::Succeed));
        Ok(facts.end.clone().unwrap().1)
    }

    async fn over_limit(&self) -> Reason {
        let Some(call) = self.world.schedule.process.limit else { return pending().await };
        // A watch that hangs is one that finds nothing, so only a panic is an error.
        let outcome = ERROR.filter(|_| call.1 == Fate::Panic);
        drop(self.world.play(Step::WatchLimits, call, outcome).await);
        self.world.note("killed");
        self.world.facts().over_its_limit_at = Some(Instant::now());
        self.world.words("over limits.memory").into()
    }

    async fn emptied(&self) {
        if self.world.schedule.process.leaves_leftovers || self.is_running() {
            pending::<()>().await;
        }
    }

    fn can_hand_over(&self) -> bool {
        self.world.schedule.session.is_some()
    }

    async fn hand_over(&self) -> Option<(Report, Box<dyn ProcessTree>, Output)> {
        self.world.facts().swept = true;
        let (tree, output) = job::hand_over(&self.world).await?;
        Some((Report::default(), tree, output))
    }

    async fn sweep(&self) -> Report {
        self.kill();
        let world = &self.world;
        world.facts().swept = true;
        if world.play(Step::Sweep, world.schedule.process.sweep, ERROR).await.is_err() {
            world.panic_quietly();
        }
        let mut report = Report::default();
        report.shell_state = Some(Ok(job::last_state()));
        report.diagnostics.push(world.words("a leftover was killed:"));
        report.denials.push(Denial::new(
            Operation::Read,
            world.words("/a"),
            "filesystem.deny_read",
        ));
        report
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        self.kill();
        let mut facts = self.world.facts();
        (facts.swept, facts.trees) = (true, facts.trees - 1);
    }
}
