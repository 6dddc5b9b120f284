//! A spawned command, and the timing of its end, which is the same for every spawner.

use std::sync::{Arc, Weak};
use std::time::Duration;
use std::{fmt, io, mem};

use futures_util::stream;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};
use tollrun_completion::{Exit, Reason, Sandbox, Signal};
use tollrun_init::GRACE;

use crate::shell_file::ShellFile;
use crate::{Input, OpenInput, Output, ProcessTree, Report, signal_number};

/// How long leftovers may go on writing after the first process has ended. It is fixed, because a timer
/// that restarts on output would let a chatty orphan hold the run.
const FLUSH: Duration = Duration::from_millis(200);
/// How long leftovers get to end before they are worth handing over. That is enough for what only
/// passes output on, such as the `tee` in `make > >(tee log)`.
const BEFORE_A_HAND_OVER: Duration = Duration::from_millis(50);
/// A process that outlives SIGKILL by this long is stuck in the kernel, or is another user's.
const UNKILLABLE: Duration = Duration::from_secs(10);

/// A spawned command. Read its output while you [`wait`](Self::wait), then
/// [`finish`](Self::finish) it. Dropping it kills the whole tree.
#[must_use]
pub struct Child {
    shared: Arc<Shared>,
    output: Output,
    stdin: Option<Input>,
    open_input: Option<Arc<dyn OpenInput>>,
    sandbox: Sandbox,
    unenforced: Vec<String>,
    trace: Option<String>,
    kept: Option<Box<dyn Send + Sync>>,
    shell_file: Option<Box<ShellFile>>,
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
        Self::of_boxed(Box::new(tree), output, sandbox)
    }

    fn of_boxed(tree: Box<dyn ProcessTree>, output: Output, sandbox: Sandbox) -> Self {
        let shared = Arc::new(Shared { tree, stopping: watch::Sender::default() });
        Self {
            shared,
            output,
            stdin: None,
            open_input: None,
            sandbox,
            unenforced: Vec::new(),
            trace: None,
            kept: None,
            shell_file: None,
        }
    }

    /// Adds the command's standard input.
    pub fn with_stdin(self, stdin: Option<Input>) -> Self {
        Self { stdin, ..self }
    }

    /// Adds the input that a request gets if it [takes input](crate::Request::takes_input).
    pub fn with_open_input(self, open_input: Option<Arc<dyn OpenInput>>) -> Self {
        Self { open_input, ..self }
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

    /// Adds the file from which the [shell's last state](Report::shell_state) is read.
    #[doc(hidden)]
    pub fn with_shell_file(self, shell_file: Option<ShellFile>) -> Self {
        Self { shell_file: shell_file.map(Box::new), ..self }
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

    /// Takes the input of a command that [takes input](crate::Request::takes_input).
    pub fn take_open_input(&mut self) -> Option<Arc<dyn OpenInput>> {
        self.open_input.take()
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
    pub async fn finish(self) -> Report {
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
        self.release(report).await
    }

    /// Says whether there is anything to [hand over](Self::hand_over). Call it once the first process
    /// has ended. It gives the other processes 50 ms to end too.
    pub async fn has_leftovers_to_hand_over(&mut self) -> bool {
        let shared = &*self.shared;
        shared.tree.can_hand_over()
            && tokio::select! {
                biased;
                () = shared.reaches(|it| it.killed || it.grace_ends.is_some()) => false,
                () = shared.tree.emptied() => false,
                () = sleep(BEFORE_A_HAND_OVER) => true,
            }
    }

    /// Finishes this child without killing what is left of its tree, and gives that as a new child.
    /// Each byte of output goes to exactly one of the two. The new child ends as the last of its
    /// processes does.
    ///
    /// If the spawner cannot do that, this is the same as [`finish`](Self::finish).
    pub async fn hand_over(mut self) -> (Report, Option<Self>) {
        let Some((report, tree, output)) = self.shared.tree.hand_over().await else {
            return (self.finish().await, None);
        };
        let leftovers = Self {
            unenforced: self.unenforced.clone(),
            trace: self.trace.clone(),
            kept: self.kept.take(),
            ..Self::of_boxed(tree, output, self.sandbox)
        };
        (self.release(report).await, Some(leftovers))
    }

    /// Reads and removes the run's files, which must not hold the executor up.
    async fn release(mut self, mut report: Report) -> Report {
        let (kept, shell_file) = (self.kept.take(), self.shell_file.take());
        if kept.is_some() || shell_file.is_some() {
            let release = move || {
                drop(kept);
                let mut of_the_shell = Report::default();
                if let Some(file) = shell_file {
                    file.add_to(&mut of_the_shell);
                }
                of_the_shell
            };
            let of_the_shell = tokio::task::spawn_blocking(release).await.unwrap_or_default();
            report.diagnostics.extend(of_the_shell.diagnostics);
            report.shell_state = of_the_shell.shell_state;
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

    /// Sends a signal to the whole tree, and nothing after it. It returns false if the spawner cannot
    /// do that, this system has no such signal, or the child is gone.
    pub fn signal(&self, signal: &Signal) -> bool {
        let number = signal_number(signal).filter(|number| (1..=64).contains(number));
        self.0.upgrade().zip(number).is_some_and(|(shared, number)| shared.tree.signal(number))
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
