//! A host whose every call of a plug-in is a step at which something may go wrong.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::future::pending;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fs, io};

use async_trait::async_trait;
use tokio::time::{sleep, timeout};
use tollrun_completion::{Completion, Exit, RunId, Running, Sandbox, Stream};
use tollrun_gate::{Answer, Approver, GateError, Proposal, Question, Verdict};
use tollrun_ledger::{
    Claim, Entry, Expiry, Interruption, Lease, Ledger, LedgerError, MemoryLedger, Query,
};
use tollrun_request::{Command, Request, Secret};
use tollrun_runner::Runner;
use tollrun_spawn::{
    Child, Chunk, Launch, LostRun, Output, ProcessTree, Report, SpawnError, Spawner,
};
use tollrun_spool::MemoryStore;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fault {
    Crash,
    Fail,
    Panic,
    Hang,
}

#[derive(Clone, Debug, Default)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent choices")]
pub(crate) struct Plan {
    pub(crate) starts_at: u32,
    /// By the number of the step.
    pub(crate) faults: BTreeMap<usize, Fault>,
    pub(crate) idempotent: bool,
    pub(crate) refused: bool,
    /// The gate leaves the decision to the approver.
    pub(crate) asks: bool,
    /// It sends another command under the same id.
    pub(crate) differs: bool,
}

/// What the requests of one story have in common.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Extras {
    pub(crate) secret: bool,
    pub(crate) revision: bool,
}

pub(crate) const SECRET: &str = "Open-Sesame-71";

/// What outlasts a crash.
#[derive(Default)]
pub(crate) struct World {
    ledger: MemoryLedger,
    store: MemoryStore,
    pub(crate) extras: Extras,
    checkouts: PathBuf,
    /// How often the revision has been looked up. It names a new commit each time.
    commits: AtomicUsize,
    pub(crate) executions: Mutex<Vec<Execution>>,
    pub(crate) hooks: Mutex<Vec<Completion>>,
}

#[derive(Debug)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent observations")]
pub(crate) struct Execution {
    pub(crate) tag: String,
    pub(crate) idempotent: bool,
    pub(crate) differs: bool,
    /// What its checkout holds.
    pub(crate) commit: Option<String>,
    pub(crate) had_leave: bool,
    pub(crate) had_intent: bool,
    pub(crate) was_alone: bool,
    pub(crate) alive: bool,
    pub(crate) finished: bool,
}

pub(crate) struct Host {
    world: Arc<World>,
    pub(crate) plan: Plan,
    pub(crate) hooks: Mutex<Vec<Completion>>,
    steps: AtomicUsize,
    crashed: AtomicBool,
    has_leave: AtomicBool,
}

pub(crate) fn id() -> RunId {
    RunId::new("deploy").unwrap()
}

impl World {
    pub(crate) fn new(extras: Extras, checkouts: &Path) -> Arc<Self> {
        Arc::new(Self { extras, checkouts: checkouts.to_owned(), ..Self::default() })
    }

    /// Text that gives the secret away, if the story has one.
    fn words(&self, text: &str) -> String {
        if self.extras.secret { format!("{text} {SECRET}") } else { text.to_owned() }
    }
}

impl Host {
    pub(crate) fn request(&self) -> Request {
        let mut request =
            Request::shell(self.world.words(if self.plan.differs { "destroy" } else { "deploy" }));
        if self.world.extras.secret {
            request = request.with_secret(Secret::new("TOKEN", SECRET));
        }
        if self.world.extras.revision {
            request = request.with_revision("main");
        }
        request.with_id(id()).with_idempotent(self.plan.idempotent)
    }

    pub(crate) fn new(world: &Arc<World>, plan: &Plan) -> Arc<Self> {
        let (hooks, steps, crashed, has_leave) = Default::default();
        Arc::new(Self {
            world: Arc::clone(world),
            plan: plan.clone(),
            hooks,
            steps,
            crashed,
            has_leave,
        })
    }

    pub(crate) fn runner(self: &Arc<Self>) -> Runner {
        let [for_gate, for_hook, for_spawner, for_ledger] = [(); 4].map(|()| Arc::clone(self));
        let gate = tollrun_gate::from_async_fn(move |_| {
            let host = Arc::clone(&for_gate);
            async move {
                host.step().await?;
                if host.plan.asks {
                    return Ok(Verdict::Ask(Question::new("may it run?")));
                }
                host.has_leave.store(!host.plan.refused, Relaxed);
                Ok(if host.plan.refused { Verdict::deny("no") } else { Verdict::Allow })
            }
        });
        let ledger = Through(for_ledger, self.world.ledger.clone());
        let mut builder =
            Runner::builder(gate, Through(for_spawner, ()), self.world.store.clone(), ledger);
        if self.world.extras.revision {
            builder = builder.checkouts(&self.world.checkouts);
        }
        builder
            .approver(Through(Arc::clone(self), ()))
            .approval_timeout(Duration::from_millis(20))
            .workspace(env!("CARGO_MANIFEST_DIR"))
            .plugin_timeout(Duration::from_millis(20))
            .on_completion(move |completion| {
                let host = Arc::clone(&for_hook);
                host.hooks.lock().unwrap().push(completion.clone());
                host.world.hooks.lock().unwrap().push(completion);
                async move { Ok(host.step().await?) }
            })
            .build()
    }

    pub(crate) fn has_crashed(&self) -> bool {
        self.crashed.load(Relaxed)
    }

    pub(crate) fn was_faulted(&self) -> bool {
        self.plan.faults.range(..self.steps.load(Relaxed)).any(|(_, it)| *it != Fault::Crash)
    }

    async fn step(&self) -> io::Result<()> {
        sleep(Duration::from_millis(1)).await;
        let fault = self.plan.faults.get(&self.steps.fetch_add(1, Relaxed));
        self.crashed.fetch_or(fault == Some(&Fault::Crash), Relaxed);
        match fault {
            None if !self.has_crashed() => Ok(()),
            Some(Fault::Fail) if !self.has_crashed() => Err(io::Error::other("injected failure")),
            Some(Fault::Panic) if !self.has_crashed() => {
                std::panic::resume_unwind(Box::new("injected"))
            }
            _ => pending().await,
        }
    }

    /// A call can go wrong before it takes effect, or after.
    async fn around<T>(
        &self,
        call: impl Future<Output = Result<T, LedgerError>>,
    ) -> Result<T, LedgerError> {
        self.step().await.map_err(LedgerError::backend)?;
        let result = call.await;
        self.step().await.map_err(LedgerError::backend).and(result)
    }
}

/// A plug-in, as one host reaches it.
struct Through<T>(Arc<Host>, T);

#[async_trait]
impl Approver for Through<()> {
    async fn approve(&self, _: &Proposal, _: &Question) -> Result<Answer, GateError> {
        self.0.step().await?;
        self.0.has_leave.store(!self.0.plan.refused, Relaxed);
        Ok(if self.0.plan.refused { Answer::Refuse("no".into()) } else { Answer::Once })
    }
}

#[async_trait]
impl Ledger for Through<MemoryLedger> {
    async fn claim(&self, claim: Claim) -> Result<Option<Box<dyn Lease>>, LedgerError> {
        let lease = self.0.around(self.1.claim(claim)).await?;
        Ok(lease.map(|lease| -> Box<dyn Lease> { Box::new(Through(Arc::clone(&self.0), lease)) }))
    }

    async fn read(
        &self,
        id: &RunId,
        nth: Option<NonZeroU32>,
    ) -> Result<Option<Entry>, LedgerError> {
        self.0.around(self.1.read(id, nth)).await
    }

    async fn list(&self, query: Query) -> Result<Vec<Entry>, LedgerError> {
        self.1.list(query).await
    }

    async fn settle_lost(&self, completion: &Completion) -> Result<bool, LedgerError> {
        self.0.around(self.1.settle_lost(completion)).await
    }

    async fn request_stop(&self, id: &RunId, attempt: NonZeroU32) -> Result<(), LedgerError> {
        self.1.request_stop(id, attempt).await
    }

    async fn output_bytes(&self) -> Result<u64, LedgerError> {
        self.1.output_bytes().await
    }

    async fn clear_output(&self, sequences: &[u64]) -> Result<(), LedgerError> {
        self.1.clear_output(sequences).await
    }

    async fn forget(&self, expiry: Expiry) -> Result<u64, LedgerError> {
        self.1.forget(expiry).await
    }
}

#[async_trait]
impl Lease for Through<Box<dyn Lease>> {
    async fn record_intent(&self, running: &Running) -> Result<(), LedgerError> {
        self.0.around(self.1.record_intent(running)).await
    }

    async fn record_start(
        &self,
        running: &Running,
        trace: Option<&str>,
    ) -> Result<(), LedgerError> {
        self.0.around(self.1.record_start(running, trace)).await
    }

    async fn settle(&self, completion: &Completion) -> Result<(), LedgerError> {
        self.0.around(self.1.settle(completion)).await
    }

    async fn interruption(&self) -> Interruption {
        self.1.interruption().await
    }
}

#[async_trait]
impl Spawner for Through<()> {
    async fn spawn(&self, launch: Launch) -> Result<Child, SpawnError> {
        let world = &self.0.world;
        let failure = || SpawnError::Failed(world.words("injected").into());
        // Only a run's own command is tagged.
        if launch.tag().is_none() {
            // A checkout may take minutes, which is longer than a story, so a hang has to end here.
            let step = timeout(Duration::from_millis(20), self.0.step()).await;
            return step
                .ok()
                .and_then(Result::ok)
                .map(|()| check_out(world, &launch))
                .ok_or_else(failure);
        }
        self.0.step().await.map_err(|_| failure())?;
        let tag = launch.variables()[OsStr::new("TOLLRUN_TAG")].to_str().unwrap().to_owned();
        let recorded = self.0.world.ledger.read(&id(), None).await.unwrap().unwrap();
        let mut executions = self.0.world.executions.lock().unwrap();
        let execution = Execution {
            had_intent: recorded.status.details().artifact_ref.as_ref() == Some(&tag),
            tag,
            idempotent: self.0.plan.idempotent,
            differs: self.0.plan.differs,
            commit: launch.checkout().map(|root| fs::read_to_string(root.join("commit")).unwrap()),
            had_leave: self.0.has_leave.load(Relaxed),
            was_alone: executions.iter().all(|other| !other.alive),
            alive: true,
            finished: false,
        };
        executions.push(execution);
        let tree = Through(Arc::clone(&self.0), executions.len() - 1);
        Ok(Child::new(tree, output(world.words("done")), Sandbox::None))
    }

    async fn kill_survivors(&self, run: &LostRun) -> Result<Report, SpawnError> {
        for execution in &mut *self.0.world.executions.lock().unwrap() {
            execution.alive &= Some(&execution.tag) != run.tag.as_ref();
        }
        Ok(Report::default())
    }
}

/// Gives `text` in two reads.
fn output(mut text: String) -> Output {
    let rest = text.split_off(text.len() / 2);
    let chunks = [text, rest].map(|piece| Ok(Chunk::new(Stream::Stdout, piece)));
    Box::pin(futures_util::stream::iter(chunks))
}

/// Does as `checkout.sh` does, in a repository whose branch moves all the time.
fn check_out(world: &World, launch: &Launch) -> Child {
    let Command::Argv(words) = launch.request().command() else { panic!("{launch:?}") };
    let commit = match words.last().unwrap().to_str().unwrap() {
        "main" => format!("{:040x}", world.commits.fetch_add(1, Relaxed)),
        commit => commit.to_owned(),
    };
    let tree = launch.workspace().join("tree");
    fs::create_dir(&tree).unwrap();
    fs::write(tree.join("commit"), &commit).unwrap();
    Child::new(Git, output(format!("{commit}\nclean\n\n\n")), Sandbox::None)
}

struct Git;

#[async_trait]
impl ProcessTree for Git {
    fn is_running(&self) -> bool {
        false
    }

    fn terminate(&self) {}

    fn kill(&self) {}

    async fn wait(&self) -> io::Result<Exit> {
        Ok(Exit::Code(0))
    }

    async fn emptied(&self) {}

    async fn sweep(&self) -> Report {
        Report::default()
    }
}

/// The process of the execution with this index. It outlives a host that crashes.
#[async_trait]
impl ProcessTree for Through<usize> {
    fn is_running(&self) -> bool {
        self.0.world.executions.lock().unwrap()[self.1].alive
    }

    fn terminate(&self) {}

    fn kill(&self) {}

    async fn wait(&self) -> io::Result<Exit> {
        sleep(Duration::from_millis(4)).await;
        // The runner waits for a command as long as it takes, so a hang has to end here.
        timeout(Duration::from_millis(20), self.0.step()).await??;
        self.0.world.executions.lock().unwrap()[self.1].finished = true;
        Ok(Exit::Code(0))
    }

    async fn emptied(&self) {}

    async fn sweep(&self) -> Report {
        self.0.world.executions.lock().unwrap()[self.1].alive = false;
        Report::default()
    }
}
