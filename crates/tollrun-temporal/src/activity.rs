//! The activity: it runs a step at most once, however often Temporal attempts it.

use std::num::NonZeroU32;
use std::sync::Arc;

use sha2::{Digest, Sha256};
use temporalio_sdk::activities::{ActivityContext, ActivityError, ActivityInfo};
use tollrun_completion::{Completion, Details, Outcome, RunId, Status};
use tollrun_request::Secret;
use tollrun_runner::{LookupError, Runner};

use crate::Input;
use crate::attempt::{Attempt, Interruption, OnShutdown};

/// The activity's implementation, over one runner.
#[derive(Clone, Debug)]
#[must_use]
pub struct Commands {
    runner: Runner,
    secrets: Vec<Secret>,
    pub(crate) on_shutdown: OnShutdown,
}

/// A module of its own limits the lint exceptions to the undocumented items that the macro adds.
#[expect(missing_docs, missing_debug_implementations)]
mod definition {
    use super::{ActivityContext, ActivityError, Arc, Commands, Completion, Input};

    #[temporalio_macros::activities]
    impl Commands {
        /// Runs the step at most once. Every outcome is a result.
        ///
        /// # Errors
        /// The step may have run, and the ledger cannot be asked; or the attempt was paused or
        /// reset; or the worker shuts down. Temporal's next attempt attaches to the run or replays it.
        #[activity(name = "run_shell_command")]
        pub async fn run_shell_command(
            self: Arc<Self>,
            context: ActivityContext,
            step: Input,
        ) -> Result<Completion, ActivityError> {
            self.perform(&context, &step).await
        }
    }
}

impl Commands {
    /// Runs steps with `runner`, under its policy.
    pub fn new(runner: Runner) -> Self {
        Self { runner, secrets: Vec::new(), on_shutdown: OnShutdown::MayCancel }
    }

    /// Lets steps ask for this secret by its name.
    pub fn with_secret(mut self, secret: Secret) -> Self {
        self.secrets.push(secret);
        self
    }

    /// Makes one attempt at the activity, and sends heartbeats meanwhile.
    async fn perform(
        &self,
        context: &ActivityContext,
        step: &Input,
    ) -> Result<Completion, ActivityError> {
        let id = run_id(context.info())?;
        let attempt = Attempt::new(context, &id, self.on_shutdown);
        let heartbeats = async {
            attempt.send_heartbeats().await;
            std::future::pending().await
        };
        let work = async {
            let ours = self.run_step(&attempt, step, &id).await?;
            if ours.outcome().spawned() && !matches!(ours.outcome(), Outcome::Error { .. }) {
                return Ok(ours);
            }
            // This attempt ran nothing, or failed. An earlier attempt may still have run the command,
            // and only the ledger can tell, so its record takes precedence.
            match self.runner.wait(&id).await {
                Ok(recorded) => Ok(recorded),
                Err(LookupError::NotFound(_)) => Ok(ours),
                Err(_) if attempt.is_first() && !ours.outcome().spawned() => Ok(ours),
                Err(error) => Err(error.into()),
            }
        };
        let result = tokio::select! {
            biased;
            result = work => result,
            never = heartbeats => never,
        };
        // An attempt that is over must report nothing. `WillCompleteAsync` makes the SDK stay silent.
        if attempt.is_over() { Err(ActivityError::WillCompleteAsync) } else { result }
    }

    /// Starts the step's command, or attaches to its run, and waits for the completion or an
    /// interruption.
    async fn run_step(
        &self,
        attempt: &Attempt<'_>,
        step: &Input,
        id: &RunId,
    ) -> Result<Completion, ActivityError> {
        let request = match step.request(&self.secrets) {
            Ok(request) => request.with_id(id.clone()),
            Err(reason) => {
                let details = Details::new(id.clone(), step.command());
                return Ok(Completion::new(Outcome::Denied { reason: reason.into() }, details)?);
            }
        };
        let earlier = if attempt.is_first() { None } else { self.running_attempt(id).await };
        let mut run = self.runner.start(request);
        let reason_to_cancel = async {
            let interruption = attempt.interruption().await;
            // If the run was under way before this attempt began, this attempt is merely attached to
            // it. Cancelling then ends only the wait, and not the command.
            let is_only_attached =
                async || earlier.is_some() && earlier == self.running_attempt(id).await;
            if interruption != Interruption::Superseded || is_only_attached().await {
                return interruption;
            }
            // This attempt started the command, and a later one may want the completion. So it stays
            // with the command, and keeps its slot in the worker, until nobody wants that any more.
            attempt.abandonment().await;
            Interruption::Cancelled
        };
        let interruption = tokio::select! {
            _ = run.wait() => None,
            interruption = reason_to_cancel => Some(interruption),
        };
        if interruption.is_some() {
            run.cancel();
        }
        let completion = run.wait().await;
        let is_cancelled = interruption == Some(Interruption::Cancelled);
        let leave_to_the_next_attempt =
            || Err(std::io::Error::other("the worker is shutting down").into());
        if !matches!(completion.outcome(), Outcome::Cancelled { .. }) {
            return Ok(completion);
        } else if !completion.details().replayed {
            // A step that was stopped before it started can still run on another worker.
            let is_final = is_cancelled || completion.outcome().spawned();
            return if is_final { Ok(completion) } else { leave_to_the_next_attempt() };
        }
        // This attempt was attached to a run that another one started, so only its wait may have been
        // cancelled. Stop the command itself only if the activity was cancelled.
        let status = if is_cancelled {
            Status::Settled(self.runner.kill(id).await?)
        } else {
            self.runner.status(id).await?
        };
        match status {
            Status::Settled(recorded) => Ok(recorded),
            Status::Running(_) => leave_to_the_next_attempt(),
        }
    }

    /// The ledger's number for the attempt at `id` that is running. `None` if none is, or if the
    /// ledger cannot be asked.
    async fn running_attempt(&self, id: &RunId) -> Option<NonZeroU32> {
        match self.runner.status(id).await {
            Ok(Status::Running(running)) => Some(running.details().attempt),
            _ => None,
        }
    }
}

/// Derives a run id that is the same for every attempt at one activity. Temporal's own run id is
/// unique across namespaces and workflows, so those need not be part of it. An activity id that
/// does not fit into a run id is replaced by its hash.
fn run_id(info: &ActivityInfo) -> Result<RunId, ActivityError> {
    let temporal_run = info.workflow_run_id.as_deref().or(info.activity_run_id.as_deref());
    let temporal_run =
        temporal_run.ok_or_else(|| std::io::Error::other("the activity has no run id"))?;
    let activity = &info.activity_id;
    let hashed = || {
        Sha256::digest(activity)
            .iter()
            .take(16)
            .fold(0, |hash: u128, &it| hash << 8 | u128::from(it))
    };
    Ok(RunId::new(format!("temporal:{temporal_run}:{activity}"))
        .or_else(|_| RunId::new(format!("temporal:{temporal_run}#{:032x}", hashed())))?)
}
