//! The trait that decides whether a command may run.

use std::sync::Arc;

use async_trait::async_trait;

use crate::{GateError, Proposal, Verdict};

/// Decides whether a command may run.
#[async_trait]
pub trait Gate: Send + Sync + 'static {
    /// Judges one proposal. The future is dropped if the run is cancelled meanwhile.
    ///
    /// # Errors
    /// An error denies the run, and its message becomes the reason.
    async fn check(&self, proposal: &Proposal) -> Result<Verdict, GateError>;
}

#[async_trait]
impl<G: Gate + ?Sized> Gate for Box<G> {
    async fn check(&self, proposal: &Proposal) -> Result<Verdict, GateError> {
        G::check(self, proposal).await
    }
}

#[async_trait]
impl<G: Gate + ?Sized> Gate for Arc<G> {
    async fn check(&self, proposal: &Proposal) -> Result<Verdict, GateError> {
        G::check(self, proposal).await
    }
}
