//! Keeps the calls that were answered with a question, until the client retries them with the
//! answer.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rmcp::model::{InputRequest, InputRequiredResult, InputResponses, RequestId};
use serde_json::Value;

use super::approval::{PendingQuestion, read_answer};
use super::call::Call;
use crate::reply::CallError;

/// The name of the question in a reply, and of its answer in the retry.
const KEY: &str = "approval";

/// The waiting calls. Each has a random ticket, which the retry must present, and which works once.
#[derive(Default)]
pub(super) struct ParkedCalls {
    by_ticket: Mutex<HashMap<String, ParkedCall>>,
}

struct ParkedCall {
    /// The request that was answered with the question.
    request: RequestId,
    call: Call,
    question: PendingQuestion,
}

impl ParkedCalls {
    pub(super) fn park(
        &self,
        request: RequestId,
        call: Call,
        question: PendingQuestion,
    ) -> InputRequiredResult {
        let ticket = uuid::Uuid::new_v4().to_string();
        let form = InputRequest::Elicitation(question.form());
        self.waiting().insert(ticket.clone(), ParkedCall { request, call, question });
        InputRequiredResult::new(Some([(KEY.to_owned(), form)].into()), Some(ticket))
    }

    pub(super) fn resume(
        &self,
        ticket: &str,
        name: &str,
        arguments: &Value,
        responses: Option<InputResponses>,
    ) -> Result<Call, CallError> {
        let parked = self.waiting().remove(ticket);
        let ParkedCall { call, question, .. } = parked
            .filter(|it| it.call.name == name && it.call.arguments == *arguments)
            .ok_or("that approval has expired, was used, or is for another call; call again")?;
        let response = responses.and_then(|mut all| all.remove(KEY));
        question.answer_with(read_answer(&response.unwrap_or_default()));
        Ok(call)
    }

    /// Cancels the run that this request was asked about, and voids its ticket.
    pub(super) fn withdraw(&self, request: &RequestId) {
        self.waiting().retain(|_, parked| parked.request != *request);
    }

    /// Locks the calls, and first forgets those whose run no longer waits.
    fn waiting(&self) -> MutexGuard<'_, HashMap<String, ParkedCall>> {
        let mut waiting = self.by_ticket.lock().unwrap_or_else(PoisonError::into_inner);
        waiting.retain(|_, parked| !parked.question.is_abandoned());
        waiting
    }
}
