//! What a spawner has to supply for each command that it starts.

use std::io;

use async_trait::async_trait;
use tollrun_completion::{Denial, Exit, Reason, Signal, Usage};
use tollrun_shell::{NotKept, ShellState};

use crate::Output;

/// A command's first process and all that it started. The author of a spawner implements this;
/// everyone else uses it through a [`Child`](crate::Child).
///
/// Any of the futures may be dropped midway. Dropping the tree must kill and reap what is left of
/// it, and end the child's output.
#[async_trait]
pub trait ProcessTree: Send + Sync + 'static {
    /// Whether the first process has yet to end.
    fn is_running(&self) -> bool;

    /// Sends SIGTERM to every process, and wakes those that are stopped.
    fn terminate(&self);

    /// Sends SIGKILL to every process.
    fn kill(&self);

    /// Sends the signal with this number to every process, and says whether this tree can.
    fn signal(&self, _number: i32) -> bool {
        false
    }

    /// Waits until the first process ends.
    ///
    /// # Errors
    /// Its status cannot be had. The tree is then killed, and the run settles as `error`.
    async fn wait(&self) -> io::Result<Exit>;

    /// Waits until the tree goes past a limit that this spawner watches, and names that limit.
    async fn over_limit(&self) -> Reason {
        std::future::pending().await
    }

    /// Whether the tree stopped itself, because the [launch's timeout](crate::Launch::with_timeout)
    /// passed while the first process ran and before [`terminate`](Self::terminate) was called.
    fn timed_out(&self) -> bool {
        false
    }

    /// The last signal that the tree sent by itself, for that timeout, while the first process ran.
    fn signal_sent(&self) -> Option<Signal> {
        None
    }

    /// Waits until no process is left. Called after [`wait`](Self::wait), under a deadline.
    async fn emptied(&self);

    /// Whether the processes that have outlived the first one could be handed over.
    fn can_hand_over(&self) -> bool {
        false
    }

    /// Gives those processes up. It is called in place of [`sweep`](Self::sweep), if
    /// [`can_hand_over`](Self::can_hand_over) has said yes. Dropping this tree then kills nothing, but
    /// still ends the child's output.
    ///
    /// It returns the report so far, a tree of those processes, and all that they write from then on.
    /// That tree counts as running for as long as any of them does, and ends as the last of them did.
    async fn hand_over(&self) -> Option<(Report, Box<dyn ProcessTree>, Output)> {
        None
    }

    /// Kills what is left, waits a bounded time for it to die, and reaps it. Called once, last.
    async fn sweep(&self) -> Report;
}

/// What is known of a process tree once it is gone.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// What it consumed.
    pub usage: Option<Usage>,
    /// What a sandbox kept it from doing.
    pub denials: Vec<Denial>,
    /// The names of the policy's credentials that went out in its requests.
    pub credentials_used: Vec<String>,
    /// Notes for a person, such as which leftovers were killed.
    pub diagnostics: Vec<String>,
    /// The state in which its shell ended, if the launch [asked](crate::Launch::with_shell_state).
    pub shell_state: Option<Result<ShellState, NotKept>>,
}
