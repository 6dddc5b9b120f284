//! Stands in for the pipeline, for a run that another process carries out.

use std::ffi::OsString;
use std::fmt;
use std::future::pending;
use std::path::Path;
use std::pin::Pin;
use std::sync::{Arc, Mutex};

use tokio::io::AsyncRead;
use tollrun_completion::{Completion, Details, Outcome, Reason, Running};
use tollrun_gate::{Proposal, Question, Workspace};
use tollrun_policy::Policy;
use tollrun_request::Request;
use tollrun_spawn::Chunk;

use super::call::Call;
use super::permission;
use super::settle::{Ending, Unsettled};
use crate::execution::Streams;
use crate::execution::control::Order;
use crate::execution::input::Source;
use crate::execution::live::LiveSender;

/// The far side of a [`Run`](crate::Run) that another process carries out, such as the holder of a
/// session. [`Runner::relay`](crate::Runner::relay) makes the two.
///
/// It tells what the caller has asked for, and takes what that process reports. Dropping it settles the
/// run as `unknown`.
pub struct Relay {
    call: Call,
    unsettled: Unsettled,
    /// The lock only lets other threads have `&self`.
    stdin: Mutex<Option<Source>>,
    live: Option<LiveSender>,
}

/// Takes a relayed run's output to its [reader](crate::LiveOutput). Dropping it ends the output.
pub struct OutputRelay(LiveSender);

impl Relay {
    pub(super) fn new(call: Call, unsettled: Unsettled, streams: Streams) -> Self {
        Self { call, unsettled, stdin: Mutex::new(streams.stdin), live: streams.live }
    }

    /// What to run.
    pub fn request(&self) -> &Request {
        &self.call.request
    }

    /// What is known of the run here. If the request has no id, pass this one on as the
    /// [default](crate::StartOptions::with_default_id).
    pub fn details(&self) -> &Details {
        self.unsettled.draft.details()
    }

    /// The call's workspace, or else the runner's.
    pub fn workspace(&self) -> &Workspace {
        self.call.workspace()
    }

    /// The call's shell, or else the runner's.
    pub fn shell(&self) -> Option<&Path> {
        self.call.shell()
    }

    /// The variables that the call [adds](crate::StartOptions::with_inherited_variables) to the inherited ones.
    pub fn inherited(&self) -> &[(OsString, OsString)] {
        &self.call.overrides.inherited
    }

    /// Whether the command is to [inherit](crate::StartOptions::with_host_variables) this process's.
    pub fn has_host_variables(&self) -> bool {
        !self.call.overrides.hides_host_variables
    }

    /// Whether a person's terminal is [attached](crate::StartOptions::with_attached) from the start.
    pub fn is_attached(&self) -> bool {
        self.call.overrides.is_attached
    }

    /// Whether the run is to be [synced](crate::StartOptions::with_sync).
    pub fn syncs(&self) -> bool {
        self.call.syncs()
    }

    /// The reason for which the call is to be [denied](crate::StartOptions::with_denial), if it is.
    pub fn denial(&self) -> Option<&Reason> {
        self.call.overrides.denial.as_ref()
    }

    /// The call's policy, or else the runner's.
    ///
    /// # Errors
    /// The runner's policy function failed, or the run was cancelled meanwhile. The error is the outcome.
    pub async fn policy(&self) -> Result<Arc<Policy>, Outcome> {
        permission::choose_policy(&self.call).await
    }

    /// Takes the reader that the call [streams its input](crate::StartOptions::with_stdin) from.
    pub fn take_stdin(&mut self) -> Option<Pin<Box<dyn AsyncRead + Send>>> {
        self.stdin.get_mut().ok()?.take()
    }

    /// Takes the way to the caller's reader, if the call asked for live output.
    pub fn take_output(&mut self) -> Option<OutputRelay> {
        self.live.take().map(OutputRelay)
    }

    /// Puts a question to the call's approver, or else to the runner's. A no comes with its reason.
    ///
    /// # Errors
    /// There was no answer.
    pub async fn ask(
        &self,
        proposal: &Proposal,
        question: &Question,
    ) -> Result<Result<(), Reason>, Reason> {
        let Call { config, overrides, .. } = &self.call;
        let proposal = proposal.clone().with_context(overrides.context.clone());
        Ok(config
            .approval
            .approve(overrides.approver.as_deref(), &proposal, question)
            .await?
            .map(drop))
    }

    /// Waits for an order that overrules the one that was `obeyed`. A runner that shuts down cancels the run,
    /// unless it is detached: it is then the other process's.
    pub async fn next_order(&self, obeyed: Option<Order>) -> Order {
        let Call { control, shut_down, .. } = &self.call;
        let cancel_on_shutdown = async {
            let is_shut_down = shut_down.clone().wait_for(|&shut_down| shut_down).await.is_ok();
            if is_shut_down && control.order() != Some(Order::Detach) {
                control.cancel();
            }
            pending().await
        };
        tokio::select! {
            biased;
            never = cancel_on_shutdown => never,
            order = control.order_beyond(obeyed) => order,
        }
    }

    /// Tells the caller that the command runs.
    pub fn note_start(&self, running: Running) {
        self.call.control.note_start(running);
    }

    /// Gives the completion to the hook, and then to the caller.
    pub async fn settle(self, completion: Completion) {
        self.unsettled.settle(Ending::Replayed(completion.into()), &self.call, None).await;
    }

    /// The same for a run of which the other process has no completion.
    pub async fn settle_as(self, outcome: Outcome) {
        self.unsettled.settle(Ending::Unrecorded(outcome), &self.call, None).await;
    }
}

impl OutputRelay {
    /// Waits until the reader has room for the chunk, and says whether it is still there.
    pub async fn send(&self, chunk: Chunk) -> bool {
        self.0.send(chunk, pending()).await
    }

    /// Ends the output early, with the [reason](crate::LiveOutput::failure).
    pub fn fail(self, reason: Reason) {
        self.0.note_failure(reason);
    }
}

impl fmt::Debug for Relay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Relay").field("id", &self.details().id).finish_non_exhaustive()
    }
}

impl fmt::Debug for OutputRelay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OutputRelay").finish_non_exhaustive()
    }
}
