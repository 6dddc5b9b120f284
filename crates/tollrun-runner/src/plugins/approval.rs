//! Puts a gate's question to the approver, and keeps what that asks to have remembered.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tollrun_completion::Reason;
use tollrun_gate::{Answer, Approver, Proposal, Question};
use tollrun_policy::CommandRule;

use super::containment;

const WHO: &str = "the approver";

pub(crate) struct Approval {
    pub(crate) approver: Option<Box<dyn Approver>>,
    pub(crate) timeout: Duration,
    remembered: Mutex<Vec<CommandRule>>,
}

impl Default for Approval {
    fn default() -> Self {
        Self { approver: None, timeout: Duration::from_mins(10), remembered: Mutex::default() }
    }
}

impl Approval {
    /// The commands that need no asking again.
    pub(crate) fn remembered(&self) -> Vec<CommandRule> {
        self.lock().clone()
    }

    pub(crate) fn remember(&self, rules: Vec<CommandRule>) {
        let mut remembered = self.lock();
        remembered.retain(|old| !rules.contains(old));
        remembered.extend(rules);
    }

    /// Asks the call's `own` approver, or else the runner's. A yes gives the rules that it wants
    /// remembered. Anything else gives the reason to deny the run.
    pub(crate) async fn ask(
        &self,
        own: Option<&dyn Approver>,
        proposal: &Proposal,
        question: &Question,
    ) -> Result<Vec<CommandRule>, Reason> {
        let answer = self.approve(own, proposal, question).await.flatten();
        answer
            .map_err(|refusal| format!("it needs approval: {}; {refusal}", question.reason).into())
    }

    /// As [`ask`](Self::ask), but a refusal has only the approver's own reason. The outer error means that
    /// there was no answer at all.
    pub(crate) async fn approve(
        &self,
        own: Option<&dyn Approver>,
        proposal: &Proposal,
        question: &Question,
    ) -> Result<Result<Vec<CommandRule>, Reason>, Reason> {
        match self.answer(own.or(self.approver.as_deref()), proposal, question).await? {
            Answer::Once => Ok(Ok(Vec::new())),
            Answer::Remember(rules) => Ok(Ok(rules)),
            Answer::Refuse(reason) => Ok(Err(reason)),
            _ => Err("this runner does not know the approver's answer; upgrade it".into()),
        }
    }

    fn lock(&self) -> MutexGuard<'_, Vec<CommandRule>> {
        self.remembered.lock().unwrap_or_else(PoisonError::into_inner)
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
        let answered = containment::unwinding(WHO, asking).await?;
        answered
            .map_err(|_| format!("no answer came in {:?}", self.timeout))?
            .map_err(|error| containment::failure(WHO, error))
    }
}
