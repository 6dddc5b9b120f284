//! Puts a gate's question to the client.

use std::collections::BTreeMap;
use std::sync::Weak;

use async_trait::async_trait;
use serde_json::json;
use tollrun::completion::RecordedCommand;
use tollrun::gate::{GateError, Proposal, Question};
use tollrun::{Answer, Approver};

use crate::call::Call;

/// A job can outlast the call whose command left it.
pub(crate) struct ClientApprover(pub(crate) Weak<Call>);

#[async_trait]
impl Approver for ClientApprover {
    async fn approve(&self, proposal: &Proposal, question: &Question) -> Result<Answer, GateError> {
        const GONE: &str = "the program that started this run is no longer there to be asked";
        let (call, request) = (self.0.upgrade().ok_or(GONE)?, proposal.request());
        let variables: BTreeMap<_, _> = (request.env())
            .map(|(name, value)| (name.to_string_lossy(), value.to_string_lossy()))
            .collect();
        let question = json!({
            "reason": question.reason,
            "host": question.host,
            "command": RecordedCommand::from(request.command()),
            "directory": proposal.directory().path().to_string_lossy(),
            "env": variables,
            "secrets": request.secrets().map(tollrun::Secret::name).collect::<Vec<&str>>(),
        });
        Ok(call.ask(question).await.ok_or(GONE)?)
    }
}
