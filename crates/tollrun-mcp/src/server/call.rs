//! A call that is under way. It can outlast a request, while its user is asked.

use std::future::pending;
use std::pin::Pin;
use std::time::Duration;

use rmcp::RoleServer;
use rmcp::model::ProgressNotificationParam;
use rmcp::service::RequestContext;
use serde_json::Value;
use tokio::sync::{OwnedSemaphorePermit, mpsc, watch};
use tollrun::artifact::Query;
use tollrun::{RunId, StartOptions};

use super::approval::{Asked, Relay};
use crate::reply::clip;
use crate::tools::Context;
use crate::{Reply, Tools};

const PROGRESS_EVERY: Duration = Duration::from_millis(500);
const PROGRESS_CHARACTERS: usize = 200;
/// The last lines may be blank.
const LINES_LOOKED_AT: u64 = 5;

pub(super) struct Call {
    pub(super) name: String,
    pub(super) arguments: Value,
    tools: Tools,
    work: Pin<Box<dyn Future<Output = Reply> + Send>>,
    questions: mpsc::Receiver<Asked>,
    awaited: watch::Receiver<Option<RunId>>,
}

pub(super) enum Step {
    Asks(Asked),
    Done(Reply),
}

impl Call {
    pub(super) fn start(
        tools: Tools,
        name: String,
        arguments: Value,
        place: Option<OwnedSemaphorePermit>,
    ) -> Self {
        let ((asker, questions), (tell, awaited)) = (mpsc::channel(1), watch::channel(None));
        let relay = Relay { questions: asker, _place: place };
        let context = Context { options: StartOptions::new().with_approver(relay), awaited: tell };
        let own = (tools.clone(), name.clone(), arguments.clone());
        let work = Box::pin(async move { own.0.call_in(context, &own.1, &own.2).await });
        Self { name, arguments, tools, work, questions, awaited }
    }

    pub(super) async fn advance(&mut self, request: &RequestContext<RoleServer>) -> Step {
        tokio::select! {
            biased;
            reply = &mut self.work => Step::Done(reply),
            Some(asked) = self.questions.recv() => Step::Asks(asked),
            never = report_progress(&self.tools, &self.awaited, request) => never,
        }
    }
}

async fn report_progress<Never>(
    tools: &Tools,
    awaited: &watch::Receiver<Option<RunId>>,
    request: &RequestContext<RoleServer>,
) -> Never {
    let Some(token) = request.meta.get_progress_token() else { return pending().await };
    let began = tokio::time::Instant::now();
    loop {
        tokio::time::sleep(PROGRESS_EVERY).await;
        let mut progress =
            ProgressNotificationParam::new(token.clone(), began.elapsed().as_secs_f64());
        let id = awaited.borrow().clone();
        progress.message = latest_line(tools, id).await;
        // A client that has gone is noticed elsewhere.
        drop(request.peer.notify_progress(progress).await);
    }
}

async fn latest_line(tools: &Tools, id: Option<RunId>) -> Option<String> {
    let output = tools.runner.output(&id?).await.ok()?.artifact().await.ok()??;
    let mut output = output.with_width(PROGRESS_CHARACTERS);
    let last = output.excerpt(&Query::Tail(LINES_LOOKED_AT), usize::MAX).await.ok()?.text;
    last.lines().rfind(|line| !line.trim().is_empty()).map(|line| clip(line, PROGRESS_CHARACTERS))
}
