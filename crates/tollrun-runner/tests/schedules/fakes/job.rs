//! What a run leaves in its session: the state of its shell, and a job.

use std::future::pending;
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, OnceLock};
use std::{fs, io};

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::stream;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};
use tollrun_completion::{Completion, Exit, Running, Signal, Stream};
use tollrun_ledger::{Claim, Interruption, Lease, Ledger, LedgerError, MemoryLedger};
use tollrun_shell::{Script, ShellState, Variables};
use tollrun_spawn::{Chunk, Output, ProcessTree, Report};
use tollrun_spool::{SpoolError, SpoolKey, SpoolWriter};

use crate::paths::Step;
use crate::schedule::{Fate, Job};
use crate::world::{ERROR, JOBS_OUTPUT, LAST_DIRECTORY, World, milliseconds};

static LAST_STATE: OnceLock<ShellState> = OnceLock::new();

/// Only a real shell can make a state.
pub(crate) fn make_the_last_state(scratch: &Path) {
    let (bash, file) = (Path::new("/bin/bash"), scratch.join("state"));
    let script = Script::new(bash, ShellState::default(), Variables::new(), Variables::new());
    let (script, text) = (script.unwrap(), format!("cd {LAST_DIRECTORY}"));
    let content = script.content(&text);
    fs::write(&file, &content).unwrap();
    let mut shell = Command::new(bash);
    shell.args(script.arguments()).env_clear().envs(script.variables(&file, &text));
    assert!(shell.current_dir(scratch).status().unwrap().success());
    LAST_STATE.set(script.read_state(&fs::read(&file).unwrap()[content.len()..]).unwrap()).unwrap();
}

pub(super) fn last_state() -> ShellState {
    LAST_STATE.get().unwrap().clone()
}

fn calls(world: &World) -> &Job {
    world.schedule.session.as_ref().expect("only a session has jobs")
}

pub(super) async fn claim(
    world: &Arc<World>,
    ledger: &MemoryLedger,
    claim: Claim,
) -> Result<Box<dyn Lease>, LedgerError> {
    world.play(Step::ClaimJob, calls(world).claim, None).await.map_err(LedgerError::backend)?;
    world.facts().job.id = Some(claim.running.details().id.clone());
    Ok(Box::new(JobsLease(Arc::clone(world), ledger.claim(claim).await?.unwrap())))
}

struct JobsLease(Arc<World>, Box<dyn Lease>);

#[async_trait]
impl Lease for JobsLease {
    async fn record_intent(&self, running: &Running) -> Result<(), LedgerError> {
        let played = self.0.play(Step::RecordJobsIntent, calls(&self.0).record_intent, None).await;
        played.map_err(LedgerError::backend)?;
        self.1.record_intent(running).await
    }

    async fn record_start(
        &self,
        running: &Running,
        trace: Option<&str>,
    ) -> Result<(), LedgerError> {
        self.1.record_start(running, trace).await
    }

    async fn settle(&self, completion: &Completion) -> Result<(), LedgerError> {
        self.0.facts().job.settled.push(completion.clone());
        let played = self.0.play(Step::SettleJob, calls(&self.0).settle, None).await;
        played.map_err(LedgerError::backend)?;
        self.1.settle(completion).await
    }

    async fn interruption(&self) -> Interruption {
        pending().await
    }
}

pub(super) async fn create_output(
    world: &World,
    key: &SpoolKey,
) -> Result<Box<dyn SpoolWriter>, SpoolError> {
    if !key.as_str().ends_with(".streams") {
        let played = world.play(Step::CreateJobsOutput, calls(world).create, None).await;
        played.map_err(SpoolError::backend)?;
    }
    Ok(Box::new(JobsWriter))
}

/// A job's output goes the way of any run's, where the faults of a store are played.
struct JobsWriter;

#[async_trait]
impl SpoolWriter for JobsWriter {
    async fn append(&mut self, _: Bytes) -> Result<(), SpoolError> {
        Ok(())
    }

    async fn finish(&mut self) -> Result<(), SpoolError> {
        Ok(())
    }
}

pub(super) async fn hand_over(world: &Arc<World>) -> Option<(Box<dyn ProcessTree>, Output)> {
    let Job { hand_over: call, lasts, .. } = *calls(world);
    // A spawner that says no has its leftovers swept, which is no error.
    let outcome = ERROR.filter(|_| matches!(call.1, Fate::Panic | Fate::Hang));
    world.play(Step::HandOver, call, outcome).await.ok()?;
    let job = &mut world.facts().job;
    (job.was_handed_over, job.is_alive) = (true, true);
    let ends = Instant::now() + milliseconds(lasts);
    let tree = JobsTree { world: Arc::clone(world), ends, signalled: Notify::new() };
    let output = stream::iter([Ok(Chunk::new(Stream::Stdout, JOBS_OUTPUT))]);
    Some((Box::new(tree), Box::pin(output)))
}

struct JobsTree {
    world: Arc<World>,
    ends: Instant,
    signalled: Notify,
}

impl JobsTree {
    fn end_by(&self, signal: Signal) {
        if self.is_running() {
            self.world.facts().job.exit = Some(Exit::Signal(signal));
            self.signalled.notify_one();
        }
    }
}

#[async_trait]
impl ProcessTree for JobsTree {
    fn is_running(&self) -> bool {
        Instant::now() < self.ends && self.world.facts().job.exit.is_none()
    }

    fn terminate(&self) {
        self.end_by(Signal::TERM);
    }

    fn kill(&self) {
        self.end_by(Signal::KILL);
    }

    async fn wait(&self) -> io::Result<Exit> {
        while self.is_running() {
            tokio::select! {
                () = self.signalled.notified() => {}
                () = sleep_until(self.ends) => {}
            }
        }
        Ok(self.world.facts().job.exit.get_or_insert(Exit::Code(0)).clone())
    }

    async fn emptied(&self) {}

    async fn sweep(&self) -> Report {
        Report::default()
    }
}

impl Drop for JobsTree {
    fn drop(&mut self) {
        self.world.facts().job.is_alive = false;
    }
}
