//! A spawned command, and the timing of its end, which is the same for every spawner.

use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::time::Duration;
use std::{fmt, io, mem};

use bytes::Bytes;
use futures_util::stream;
use tokio::io::AsyncWrite;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};
use tollrun_completion::{Exit, Reason, Sandbox, Signal, Stream};
use tollrun_init::GRACE;

use crate::{ProcessTree, Report};

/// How long leftovers may go on writing after the first process has ended. It is fixed, because a timer
/// that restarts on output would let a chatty orphan hold the run.
const FLUSH: Duration = Duration::from_millis(200);
/// A process that outlives SIGKILL by this long is stuck in the kernel, or is another user's.
const UNKILLABLE: Duration = Duration::from_secs(10);

/// A command's output, in arrival order. Once the child is finished or dropped, it gives what was
/// already written and then ends, even if something still holds the pipe.
pub type Output = Pin<Box<dyn stream::Stream<Item = io::Result<Chunk>> + Send>>;

/// A command's standard input. Dropping it gives the command end-of-file.
pub type Input = Pin<Box<dyn AsyncWrite + Send>>;

/// Bytes that a command wrote. A chunk may end in the middle of a line or a character.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Chunk {
    /// Where it wrote them.
    pub stream: Stream,
    /// What it wrote.
    pub bytes: Bytes,
}

impl Chunk {
    /// Bytes from one stream.
    pub fn new(stream: Stream, bytes: impl Into<Bytes>) -> Self {
        Self { stream, bytes: bytes.into() }
    }
}

/// A spawned command. Read its output while you [`wait`](Self::wait), then
/// [`finish`](Self::finish) it. Dropping it kills the whole tree.
#[must_use]
pub struct Child {
    shared: Arc<Shared>,
    output: Output,
    stdin: Option<Input>,
    sandbox: Sandbox,
    unenforced: Vec<String>,
    trace: Option<String>,
    kept: Option<Box<dyn Send + Sync>>,
}

/// Stops a [`Child`] from anywhere. It does nothing once the child is gone.
#[derive(Clone, Debug)]
pub struct Stopper(Weak<Shared>);

struct Shared {
    tree: Box<dyn ProcessTree>,
    stopping: watch::Sender<Stopping>,
}

#[derive(Default)]
struct Stopping {
    grace_ends: Option<Instant>,
    killed: bool,
    signal_sent: Option<Signal>,
}

impl Child {
    /// Wraps what a spawner started, and says under which confinement it runs.
    pub fn new(tree: impl ProcessTree, output: Output, sandbox: Sandbox) -> Self {
        let shared = Arc::new(Shared { tree: Box::new(tree), stopping: watch::Sender::default() });
        Self {
            shared,
            output,
            stdin: None,
            sandbox,
            unenforced: Vec::new(),
            trace: None,
            kept: None,
        }
    }

    /// Adds the command's standard input.
    pub fn with_stdin(self, stdin: Option<Input>) -> Self {
        Self { stdin, ..self }
    }

    /// Names the built-in protections that the confinement does not give.
    pub fn with_unenforced(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { unenforced: names.into_iter().map(Into::into).collect(), ..self }
    }

    /// Adds the *trace*: text by which its spawner can find its processes after the host has died, such
    /// as the first process's identity. Unlike the launch's tag, it exists only after the spawn.
    pub fn with_trace(self, trace: Option<String>) -> Self {
        Self { trace, ..self }
    }

    /// Keeps something that the command uses, until this is finished or dropped.
    pub fn keeping(self, resource: impl Send + Sync + 'static) -> Self {
        Self { kept: Some(Box::new(resource)), ..self }
    }

    /// What to record for [`Spawner::kill_survivors`](crate::Spawner::kill_survivors).
    pub fn trace(&self) -> Option<&str> {
        self.trace.as_deref()
    }

    /// The confinement in force.
    pub fn sandbox(&self) -> Sandbox {
        self.sandbox
    }

    /// The built-in protections that it does not give.
    pub fn unenforced(&self) -> &[String] {
        &self.unenforced
    }

    /// Takes the output, and leaves an empty one. A command whose output is not read blocks.
    pub fn take_output(&mut self) -> Output {
        mem::replace(&mut self.output, Box::pin(stream::empty()))
    }

    /// Takes the standard input, if the launch asked for a pipe.
    pub fn take_stdin(&mut self) -> Option<Input> {
        self.stdin.take()
    }

    /// A handle that stops this child.
    pub fn stopper(&self) -> Stopper {
        Stopper(Arc::downgrade(&self.shared))
    }

    /// Waits until the tree goes past a limit on memory or processes, and names that limit. The
    /// caller then kills it. The tree is not dropped while this future exists.
    pub fn over_limit(&self) -> impl Future<Output = Reason> + Send + use<> {
        let shared = Arc::clone(&self.shared);
        async move { shared.tree.over_limit().await }
    }

    /// The last signal that was sent while the first process lived, by a [`Stopper`] or for the
    /// launch's timeout.
    pub fn signal_sent(&self) -> Option<Signal> {
        let by_a_stopper = self.shared.stopping.borrow().signal_sent.clone();
        match self.shared.tree.signal_sent() {
            Some(signal) if signal == Signal::KILL => Some(signal),
            for_the_timeout => by_a_stopper.or(for_the_timeout),
        }
    }

    /// Whether the [launch's timeout](crate::Launch::with_timeout) stopped the command before any
    /// [`Stopper`] did.
    pub fn timed_out(&self) -> bool {
        self.shared.tree.timed_out()
    }

    /// Waits until the first process ends, and sends SIGKILL if a stop's grace runs out meanwhile.
    /// The future may be dropped and made again.
    ///
    /// # Errors
    /// The status cannot be had, or the process does not die.
    pub async fn wait(&mut self) -> io::Result<Exit> {
        let shared = &*self.shared;
        let escalation = async {
            shared.grace_is_over().await;
            shared.kill();
            sleep(UNKILLABLE).await;
        };
        tokio::select! {
            biased;
            exit = shared.tree.wait() => exit,
            () = escalation => Err(io::Error::other("the command survived SIGKILL")),
        }
    }

    /// Gives what is left of the tree 200 ms, or the rest of a stop's grace, and then kills it.
    pub async fn finish(mut self) -> Report {
        let shared = &*self.shared;
        let grace_ends = self.signal_sent().and(shared.stopping.borrow().grace_ends);
        let flush_ends = Instant::now() + FLUSH;
        tokio::select! {
            biased;
            () = shared.reaches(|stopping| stopping.killed) => {}
            () = shared.tree.emptied() => {}
            () = sleep_until(grace_ends.map_or(flush_ends, |ends| ends.max(flush_ends))) => {}
        }
        let report = shared.tree.sweep().await;
        if let Some(resource) = self.kept.take() {
            // Dropping it may remove files, which must not hold the executor up.
            let _ = tokio::task::spawn_blocking(move || drop(resource)).await;
        }
        report
    }
}

impl Stopper {
    /// Sends SIGTERM to the whole tree. After 2 s, [`Child::wait`] sends SIGKILL. Does nothing if
    /// the first process has ended or is already being stopped.
    pub fn stop(&self) {
        self.0.upgrade().inspect(|shared| shared.stop());
    }

    /// Sends SIGKILL to the whole tree, before it returns.
    pub fn kill(&self) {
        self.0.upgrade().inspect(|shared| shared.kill());
    }
}

/// Each of these notes what it does before it calls the tree. So a tree that panics is still killed
/// in the end, and nobody sees the death before the signal that caused it.
impl Shared {
    fn stop(&self) {
        let first = self.stopping.send_if_modified(|stopping| {
            let first = stopping.grace_ends.is_none() && !stopping.killed;
            stopping.grace_ends.get_or_insert_with(|| Instant::now() + GRACE);
            first
        });
        if first && self.tree.is_running() {
            self.stopping.send_modify(|stopping| {
                stopping.signal_sent.get_or_insert(Signal::TERM);
            });
            self.tree.terminate();
        }
    }

    fn kill(&self) {
        if self.stopping.send_if_modified(|stopping| !mem::replace(&mut stopping.killed, true)) {
            if self.tree.is_running() {
                self.stopping.send_modify(|stopping| stopping.signal_sent = Some(Signal::KILL));
            }
            self.tree.kill();
        }
    }

    async fn grace_is_over(&self) {
        self.reaches(|stopping| stopping.killed || stopping.grace_ends.is_some()).await;
        let grace_ends = self.stopping.borrow().grace_ends.unwrap_or_else(Instant::now);
        tokio::select! {
            biased;
            () = self.reaches(|stopping| stopping.killed) => {}
            () = sleep_until(grace_ends) => {}
        }
    }

    async fn reaches(&self, state: fn(&Stopping) -> bool) {
        // This fails only without a sender, and `self` holds it.
        drop(self.stopping.subscribe().wait_for(state).await);
    }
}

impl fmt::Debug for Child {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Child").field("sandbox", &self.sandbox).finish_non_exhaustive()
    }
}
