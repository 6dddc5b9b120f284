//! Puts the gate's questions to the client's user.
//!
//! The run itself waits for the answer, so an approval cannot apply to any other. The answer comes
//! in a part of the protocol that a model's arguments never reach.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use rmcp::RoleServer;
use rmcp::model::{
    BooleanSchema, ClientResult, ElicitRequest, ElicitRequestParams, ElicitationSchema,
    InputRequest, InputRequiredResult, InputResponses, PrimitiveSchemaDefinition, ProtocolVersion,
    RequestId, ServerRequest,
};
use rmcp::service::{PeerRequestOptions, RequestContext};
use serde_json::{Value, json};
use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot};
use tollrun::completion::visible;
use tollrun::gate::{GateError, Proposal, Question};
use tollrun::{Answer, Approver, Command};

use super::call::Call;
use crate::reply::{Complaint, clip};

const CLIENT_ERROR_CHARACTERS: usize = 200;
const KEY: &str = "approval";
/// The form's one field. Some clients accept a form without fields by themselves.
const FIELD: &str = "approve";
const CANNOT_ASK: &str = "this client cannot ask the user; ask them to run it themselves, or to \
    change the rule in the policy's [commands]";
const DECLINED: &str =
    "the user did not approve it; do not try it another way, but ask them what to do";
const NO_ANSWER: &str = "the client's answer has no yes or no from the user; ask them to run it \
    themselves, or to change the rule in the policy's [commands]";

/// A question, and the way back to the run that waits.
pub(super) struct Asked {
    message: String,
    answer: oneshot::Sender<Answer>,
}

/// One run's approver.
pub(super) struct Relay {
    pub(super) questions: mpsc::Sender<Asked>,
    /// A run keeps its approver to its end, which may be long after its call's. So this is where
    /// it holds its place among the server's runs.
    pub(super) _place: Option<OwnedSemaphorePermit>,
}

/// The calls that wait for a retry with the answer, each under a ticket that is good once.
#[derive(Default)]
pub(super) struct Parked(Mutex<HashMap<String, ParkedCall>>);

struct ParkedCall {
    /// The request that was answered with the question.
    request: RequestId,
    call: Call,
    asked: Asked,
}

#[async_trait]
impl Approver for Relay {
    async fn approve(&self, proposal: &Proposal, question: &Question) -> Result<Answer, GateError> {
        let Command::Shell(text) = proposal.request().command() else {
            return Err("only shell text can be asked about".into());
        };
        let mut lines = vec![format!("Run this in {}?", proposal.directory().path().display())];
        lines.extend(text.split('\n').map(|line| format!("  | {line}")));
        lines.push(question.reason.to_string());
        let lines: Vec<String> = lines.iter().map(|line| visible(line)).collect();

        let (answer, answered) = oneshot::channel();
        self.questions.send(Asked { message: lines.join("\n"), answer }).await?;
        Ok(answered.await?)
    }
}

impl Asked {
    fn form(&self) -> ElicitRequest {
        let field = BooleanSchema::new().title("Run this command").with_default(false);
        let fields = [(FIELD.to_owned(), PrimitiveSchemaDefinition::Boolean(field))];
        ElicitRequest::new(ElicitRequestParams::FormElicitationParams {
            meta: None,
            message: self.message.clone(),
            requested_schema: ElicitationSchema::new(fields.into())
                .with_required(vec![FIELD.to_owned()]),
        })
    }

    fn settle(self, answer: Answer) {
        // The run may have stopped waiting.
        drop(self.answer.send(answer));
    }
}

/// Only an accepted form whose field is `true` is a yes.
fn read_answer(result: &Value) -> Answer {
    match (result["action"].as_str(), result["content"][FIELD].as_bool()) {
        (Some("accept"), Some(true)) => Answer::Once,
        (Some("accept"), Some(false)) | (Some("decline" | "cancel"), _) => {
            Answer::Refuse(DECLINED.into())
        }
        _ => Answer::Refuse(NO_ANSWER.into()),
    }
}

fn failed_to_ask(error: &rmcp::ServiceError) -> Answer {
    let error = clip(&error.to_string(), CLIENT_ERROR_CHARACTERS);
    Answer::Refuse(format!("the client failed to ask: {error}").into())
}

fn can_ask(context: &RequestContext<RoleServer>) -> bool {
    let modes = context.client_capabilities().and_then(|it| it.elicitation);
    modes.is_some_and(|modes| modes.form.is_some() || modes.url.is_none())
}

/// From this revision on, a server sends no requests of its own.
pub(super) fn comes_in_a_retry(context: &RequestContext<RoleServer>) -> bool {
    let is_new =
        |version: ProtocolVersion| version.as_str() >= ProtocolVersion::V_2026_07_28.as_str();
    can_ask(context) && context.protocol_version().is_some_and(is_new)
}

/// Sends the question. A task of its own waits for the answer, so that it can still withdraw the
/// question when the call has been dropped.
pub(super) async fn ask_now(mut asked: Asked, context: &RequestContext<RoleServer>) {
    if !can_ask(context) {
        return asked.settle(Answer::Refuse(CANNOT_ASK.into()));
    }
    let request = ServerRequest::ElicitRequest(asked.form());
    let sent = context.peer.send_cancellable_request(request, PeerRequestOptions::no_options());
    let mut question = match sent.await {
        Ok(question) => question,
        Err(error) => return asked.settle(failed_to_ask(&error)),
    };
    let call = context.ct.clone();
    tokio::spawn(async move {
        // In this order, so that a yes right behind a cancellation is too late.
        let response = tokio::select! {
            biased;
            () = call.cancelled() => None,
            () = asked.answer.closed() => None,
            response = &mut question.rx => response.ok(),
        };
        match response {
            Some(Ok(ClientResult::ElicitResult(result))) => {
                asked.settle(read_answer(&json!(result)));
            }
            Some(Ok(_)) => asked.settle(Answer::Refuse(NO_ANSWER.into())),
            Some(Err(error)) => asked.settle(failed_to_ask(&error)),
            None => {
                let reason = "the command no longer waits for approval".to_owned();
                // A client that has gone is noticed elsewhere.
                drop(question.cancel(Some(reason)).await);
                // The run is being stopped, and a refusal must not overtake that as its outcome.
                asked.answer.closed().await;
            }
        }
    });
}

impl Parked {
    pub(super) fn park(&self, request: RequestId, call: Call, asked: Asked) -> InputRequiredResult {
        let ticket = uuid::Uuid::new_v4().to_string();
        let form = InputRequest::Elicitation(asked.form());
        self.waiting().insert(ticket.clone(), ParkedCall { request, call, asked });
        InputRequiredResult::new(Some([(KEY.to_owned(), form)].into()), Some(ticket))
    }

    pub(super) fn resume(
        &self,
        ticket: &str,
        name: &str,
        arguments: &Value,
        responses: Option<InputResponses>,
    ) -> Result<Call, Complaint> {
        let parked = self.waiting().remove(ticket);
        let ParkedCall { call, asked, .. } = parked
            .filter(|it| it.call.name == name && it.call.arguments == *arguments)
            .ok_or("that approval has expired, was used, or is for another call; call again")?;
        let response = responses.and_then(|mut all| all.remove(KEY));
        asked.settle(read_answer(&response.unwrap_or_default()));
        Ok(call)
    }

    /// Cancels the run that this request was asked about, and voids its ticket.
    pub(super) fn withdraw(&self, request: &RequestId) {
        self.waiting().retain(|_, parked| parked.request != *request);
    }

    fn waiting(&self) -> MutexGuard<'_, HashMap<String, ParkedCall>> {
        let mut waiting = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        waiting.retain(|_, parked| !parked.asked.answer.is_closed());
        waiting
    }
}
