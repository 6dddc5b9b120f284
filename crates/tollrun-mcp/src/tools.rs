//! The public entry point, which routes a call to its tool.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::sync::watch;
use tollrun::{RunId, Runner, StartOptions};

use crate::arguments::Arguments;
use crate::catalog::{Action, TOOLS};
use crate::reply::CallError;
use crate::{Definition, Reply, sandbox};

/// Most clients give up on a call after a minute.
const DEFAULT_MAX_WAIT: Duration = Duration::from_secs(50);

/// The tools, over one runner. They see only the runs of its workspace, and no argument widens its
/// policy. Clones are cheap.
#[derive(Clone, Debug)]
#[must_use]
pub struct Tools {
    pub(crate) runner: Runner,
    /// Resolving the workspace reads the file system, so it is done once and not in each request.
    workspace: Arc<Path>,
    /// How long a call waits for a run to end.
    pub(crate) max_wait: Duration,
}

/// What a call has beyond its arguments.
#[derive(Default)]
pub(crate) struct Context {
    pub(crate) options: StartOptions,
    /// Gets the id of the run that the call waits for.
    pub(crate) awaited: watch::Sender<Option<RunId>>,
}

impl Tools {
    /// Tools that run their commands with `runner`, and ask its approver.
    ///
    /// This resolves the workspace's path, which reads the file system. No other method blocks.
    pub fn new(runner: &Runner) -> Self {
        Self {
            runner: runner.scoped(),
            workspace: runner.workspace().into(),
            max_wait: DEFAULT_MAX_WAIT,
        }
    }

    /// Sets how long a call waits for its command before it replies that the command is still
    /// running. The default is 50 s.
    pub fn with_patience(self, patience: Duration) -> Self {
        Self { max_wait: patience, ..self }
    }

    /// Every tool, with what the runner's policy allows.
    pub fn definitions(&self) -> Vec<Definition> {
        let sandbox = sandbox::describe(&self.workspace, self.runner.policy());
        TOOLS.iter().map(|tool| tool.definition(&sandbox)).collect()
    }

    /// Carries out a call. Whatever is wrong with it, the reply tells the model. Dropping the future
    /// kills a command that this call has started.
    pub async fn call(&self, name: &str, arguments: &Value) -> Reply {
        self.call_in(Context::default(), name, arguments).await
    }

    pub(crate) async fn call_in(&self, context: Context, name: &str, arguments: &Value) -> Reply {
        self.dispatch(context, name, arguments).await.unwrap_or_else(Reply::from)
    }

    async fn dispatch(
        &self,
        context: Context,
        name: &str,
        arguments: &Value,
    ) -> Result<Reply, CallError> {
        let tool = TOOLS.iter().find(|tool| tool.name == name).ok_or_else(|| {
            format!("the tools are {}, and not {name:?}", TOOLS.map(|tool| tool.name).join(", "))
        })?;
        let arguments = Arguments::read(tool, arguments)?;
        match tool.action {
            Action::Run => self.run(&arguments, context).await,
            Action::Wait => self.wait(&arguments, context).await,
            Action::Kill => self.kill(&arguments).await,
            Action::List => self.list(&arguments).await,
            Action::Read => self.read(&arguments).await,
            Action::Grep => self.grep(&arguments).await,
        }
    }
}
