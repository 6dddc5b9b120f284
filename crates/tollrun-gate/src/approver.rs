//! The trait for whoever answers when a gate asks.

use async_trait::async_trait;
use tollrun_completion::Reason;
use tollrun_policy::CommandRule;

use crate::{GateError, Proposal, Question};

/// What an [`Approver`] says.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
pub enum Answer {
    /// Run it this time.
    Once,
    /// Run it, and do not ask this runner's approver again about commands that certainly match
    /// these rules. They never lift a denial, and never answer for another approver. From an
    /// approver that was given to one run only, this is the same as [`Once`](Self::Once).
    Remember(Vec<CommandRule>),
    /// Do not run it.
    Refuse(Reason),
}

/// Answers a gate's [`Question`], usually by asking a person.
#[async_trait]
pub trait Approver: Send + Sync + 'static {
    /// Several calls may be under way at once. The future is dropped if the run is cancelled, or
    /// the answer takes too long. The command's timeout has not yet begun, unless the question is about
    /// a [host](Question::host).
    ///
    /// # Errors
    /// An error denies the run. About a host, it refuses that one connection, and the next is asked about again.
    async fn approve(&self, proposal: &Proposal, question: &Question) -> Result<Answer, GateError>;
}

/// A closure that answers without waiting.
#[async_trait]
impl<F: Fn(&Proposal, &Question) -> Answer + Send + Sync + 'static> Approver for F {
    async fn approve(&self, proposal: &Proposal, question: &Question) -> Result<Answer, GateError> {
        Ok(self(proposal, question))
    }
}
