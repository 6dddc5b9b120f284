//! What a gate can say about a proposal.

use tollrun_completion::Reason;

/// Whatever kept a gate from reaching a verdict.
pub type GateError = Box<dyn std::error::Error + Send + Sync>;

/// A gate's answer.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
pub enum Verdict {
    /// The command may run.
    Allow,
    /// The command may run if an [`Approver`](crate::Approver) says so.
    Ask(Question),
    /// The command must not run.
    Deny(Reason),
}

impl Verdict {
    /// Refuses. A good reason names the rule, and says what to do next.
    pub fn deny(reason: impl Into<Reason>) -> Self {
        Self::Deny(reason.into())
    }
}

/// Why a gate wants an approver to decide.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Question {
    /// Names the parts and the rules. It quotes the command, so escape it before you show it.
    pub reason: Reason,
    /// If this is set, the command is running already, and the question is whether it may connect to this host. A
    /// yes holds for all of the host's ports, and for the rest of the run or its session. So does a no.
    pub host: Option<String>,
}

impl Question {
    /// A question with this reason.
    pub fn new(reason: impl Into<Reason>) -> Self {
        Self { reason: reason.into(), host: None }
    }

    /// Makes it a question about a connection to this host.
    #[must_use]
    pub fn with_host(self, host: impl Into<String>) -> Self {
        Self { host: Some(host.into()), ..self }
    }
}
