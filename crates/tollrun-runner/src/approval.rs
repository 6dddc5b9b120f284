//! Puts a gate's question to the approver.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tollrun_completion::Reason;
use tollrun_gate::{Answer, Approver, Proposal, Question};
use tollrun_policy::CommandRule;

use crate::contain;

const WHO: &str = "the approver";

pub(crate) struct Approval {
    pub(crate) approver: Option<Box<dyn Approver>>,
    pub(crate) timeout: Duration,
    /// What the runner's own approver has asked to have remembered.
    remembered: Mutex<Vec<CommandRule>>,
}

impl Default for Approval {
    fn default() -> Self {
        Self { approver: None, timeout: Duration::from_mins(10), remembered: Mutex::default() }
    }
}

impl Approval {
    /// What needs no asking in a run. One approver's word never answers for another, so a run with
    /// an approver of its `own` starts with nothing.
    pub(crate) fn remembered_for(&self, own: Option<&dyn Approver>) -> Vec<CommandRule> {
        if own.is_some() { Vec::new() } else { self.remembered().clone() }
    }

    fn remembered(&self) -> MutexGuard<'_, Vec<CommandRule>> {
        self.remembered.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Anything but a yes is the reason to deny the run.
    pub(crate) async fn ask(
        &self,
        own: Option<&dyn Approver>,
        proposal: &Proposal,
        question: &Question,
    ) -> Result<(), Reason> {
        let refusal = match self.answer(own.or(self.approver.as_deref()), proposal, question).await
        {
            Ok(Answer::Once) => return Ok(()),
            Ok(Answer::Remember(_)) if own.is_some() => return Ok(()),
            Ok(Answer::Remember(rules)) => {
                let mut remembered = self.remembered();
                remembered.retain(|old| !rules.contains(old));
                remembered.extend(rules);
                return Ok(());
            }
            Ok(Answer::Refuse(reason)) | Err(reason) => reason,
            Ok(_) => "this runner does not know the approver's answer; upgrade it".into(),
        };
        Err(format!("it needs approval: {}; {refusal}", question.reason).into())
    }

    async fn answer(
        &self,
        approver: Option<&dyn Approver>,
        proposal: &Proposal,
        question: &Question,
    ) -> Result<Answer, Reason> {
        let approver = approver.ok_or("the runner has no approver to ask")?;
        let asking = tokio::time::timeout(self.timeout, async {
            approver.approve(proposal, question).await
        });
        let answered = contain::unwinding(WHO, asking).await?;
        answered
            .map_err(|_| format!("no answer came in {:?}", self.timeout))?
            .map_err(|error| contain::failure(WHO, error))
    }
}
