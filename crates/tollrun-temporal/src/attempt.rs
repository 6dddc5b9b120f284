//! Finds out what the Temporal server wants of one attempt at an activity.
//!
//! The SDK cancels an attempt's context for any of six reasons: a cancellation, a pause, a reset, a
//! timeout, an attempt that the server does not know, and a worker's shutdown. It does not say which,
//! so this module asks the server.
//!
//! A step runs at most once, so a command that is stopped is lost for good. It is therefore left
//! running for as long as a later attempt may come to collect its completion.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use temporalio_client::errors::AsyncActivityError;
use temporalio_client::grpc::WorkflowService;
use temporalio_client::tonic::{Code, IntoRequest};
use temporalio_client::{ActivityIdentifier, RetryPolicy, RpcOptions};
use temporalio_common::error::ApplicationFailure;
use temporalio_common::protos::temporal::api::common::v1::WorkflowExecution;
use temporalio_common::protos::temporal::api::enums::v1::PendingActivityState;
use temporalio_common::protos::temporal::api::workflowservice::v1::DescribeWorkflowExecutionRequest;
use temporalio_sdk::activities::ActivityContext;
use tokio::time::sleep;
use tollrun_completion::RunId;

/// How often a heartbeat is handed to the SDK, which sends only as many as the activity's heartbeat
/// timeout needs.
const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(250);
const POLL_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct Attempt<'a> {
    context: &'a ActivityContext,
    id: &'a RunId,
    on_shutdown: OnShutdown,
    is_over: AtomicBool,
}

/// What a worker does with its running activities when it shuts down.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OnShutdown {
    /// It may cancel them after a grace period. A worker that the caller built may be set up so.
    MayCancel,
    /// It waits for them, so a cancellation never means a shutdown.
    Waits,
}

/// Why an attempt cannot simply wait for its command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Interruption {
    /// The activity is cancelled or gone, so nobody wants the command any more.
    Cancelled,
    /// The worker's grace period has passed.
    Shutdown,
    /// This attempt has ended, but the activity has not.
    Superseded,
}

impl<'a> Attempt<'a> {
    pub(crate) fn new(
        context: &'a ActivityContext,
        id: &'a RunId,
        on_shutdown: OnShutdown,
    ) -> Self {
        Self { context, id, on_shutdown, is_over: false.into() }
    }

    /// Whether no attempt can have come before this one. The number alone does not tell, because a
    /// reset counts from 1 again.
    pub(crate) fn is_first(&self) -> bool {
        let info = self.context.info();
        info.attempt == 1 && info.scheduled_time == info.current_attempt_scheduled_time
    }

    /// Whether the server has ended this attempt. It must then report nothing more: after a reset,
    /// the server would take that for a report of the new attempt with the same number.
    pub(crate) fn is_over(&self) -> bool {
        self.is_over.load(Ordering::Relaxed)
    }

    pub(crate) async fn send_heartbeats(&self) {
        while !self.is_over() && self.context.record_heartbeat(self.id.to_string()).await.is_ok() {
            sleep(HEARTBEAT_INTERVAL).await;
        }
    }

    /// Waits for an interruption. While the server cannot be reached, there is none.
    pub(crate) async fn interruption(&self) -> Interruption {
        self.context.cancelled().await;
        let info = self.context.info();
        if info.is_local {
            return Interruption::Cancelled;
        }
        let token = ActivityIdentifier::from_task_token(info.task_token.clone().into());
        let handle = self.context.client().get_async_activity_handle(token);
        // If the server knows of no reason for the cancellation, it came from the worker's shutdown.
        // That does not hold after a pause, where it only means that the pause was lifted.
        let mut may_be_shutdown = self.on_shutdown == OnShutdown::MayCancel;
        loop {
            match handle.heartbeat(Some(self.id.to_string()), RpcOptions::default()).await {
                Ok(answer) if answer.cancel_requested => return Interruption::Cancelled,
                Ok(answer) if answer.activity_paused || answer.activity_reset => {
                    may_be_shutdown = false;
                    let what = if answer.activity_reset { "reset" } else { "paused" };
                    let failure = ApplicationFailure::new(std::io::Error::other(format!(
                        "the activity was {what}; its command goes on as {}, and the next attempt \
                         gets the completion",
                        self.id
                    )));
                    // Failing this attempt lets the server pause or reset the activity, and start the next.
                    if self.has_successor()
                        && handle.fail(failure, None::<String>, RpcOptions::default()).await.is_ok()
                    {
                        break;
                    }
                }
                Ok(_) if may_be_shutdown => return Interruption::Shutdown,
                Err(AsyncActivityError::NotFound(_)) => break,
                Ok(_) | Err(_) => {}
            }
            sleep(POLL_INTERVAL).await;
        }
        self.is_over.store(true, Ordering::Relaxed);
        if self.is_abandoned().await { Interruption::Cancelled } else { Interruption::Superseded }
    }

    /// Waits until the whole activity is cancelled or gone, and not just this attempt.
    pub(crate) async fn abandonment(&self) {
        while !self.is_abandoned().await {
            sleep(POLL_INTERVAL).await;
        }
    }

    /// Whether another attempt would follow if this one failed. If not, the failure would reach the
    /// workflow, so this attempt stays and delivers the completion itself.
    fn has_successor(&self) -> bool {
        let info = self.context.info();
        let maximum = info.retry_policy.as_ref().map_or(0, RetryPolicy::maximum_attempts);
        info.workflow_id.is_some() && (maximum == 0 || i64::from(info.attempt) < i64::from(maximum))
    }

    /// Whether the activity is cancelled or gone, so that no later attempt will collect the
    /// completion.
    async fn is_abandoned(&self) -> bool {
        let info = self.context.info();
        let (Some(workflow_id), Some(run_id)) =
            (info.workflow_id.clone(), info.workflow_run_id.clone())
        else {
            // With no workflow to ask, a retry may still come. The command's own timeout ends it.
            return false;
        };
        let request = DescribeWorkflowExecutionRequest {
            namespace: info.namespace.clone(),
            execution: Some(WorkflowExecution { workflow_id, run_id }),
        };
        let mut client = self.context.client();
        let workflow = match client.describe_workflow_execution(request.into_request()).await {
            Ok(answer) => answer.into_inner(),
            Err(status) => return status.code() == Code::NotFound,
        };
        // A workflow that was terminated still lists the activities that it had.
        let is_closed = workflow.workflow_execution_info.is_some_and(|it| it.close_time.is_some());
        let is_pending = workflow.pending_activities.iter().any(|activity| {
            activity.activity_id == info.activity_id
                && activity.state() != PendingActivityState::CancelRequested
        });
        is_closed || !is_pending
    }
}
