//! Ready-made gates: one that allows everything, and ones made from closures.

use async_trait::async_trait;

use crate::{Gate, GateError, Proposal, Verdict};

/// The gate that allows every command, whatever the policy's command rules say. A runner cannot be
/// built without a gate, so that choosing to have no checks is visible in the code.
#[derive(Clone, Copy, Debug, Default)]
pub struct AllowAll;

#[async_trait]
impl Gate for AllowAll {
    async fn check(&self, _: &Proposal) -> Result<Verdict, GateError> {
        Ok(Verdict::Allow)
    }
}

/// Makes a gate of a closure that answers without waiting.
pub fn from_fn<F>(check: F) -> impl Gate
where
    F: Fn(&Proposal) -> Verdict + Send + Sync + 'static,
{
    from_async_fn(move |proposal| std::future::ready(Ok(check(&proposal))))
}

/// Makes a gate of a closure that may wait, and may fail.
pub fn from_async_fn<F, Answer>(check: F) -> impl Gate
where
    F: Fn(Proposal) -> Answer + Send + Sync + 'static,
    Answer: Future<Output = Result<Verdict, GateError>> + Send,
{
    Closure { check }
}

struct Closure<F> {
    check: F,
}

#[async_trait]
impl<F, Answer> Gate for Closure<F>
where
    F: Fn(Proposal) -> Answer + Send + Sync + 'static,
    Answer: Future<Output = Result<Verdict, GateError>> + Send,
{
    async fn check(&self, proposal: &Proposal) -> Result<Verdict, GateError> {
        (self.check)(proposal.clone()).await
    }
}
