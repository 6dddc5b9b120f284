//! The trait for whoever decides about hosts that a policy does not list.

use async_trait::async_trait;
use tollrun_completion::Reason;

/// Answers for the connections that `network.unlisted = "ask"` holds up.
#[async_trait]
pub trait HostApprover: Send + Sync + 'static {
    /// It is called for each such connection, so it should remember its answers. `host` is a name in lower
    /// case, or an address.
    ///
    /// # Errors
    /// The connection is to be refused, for this reason.
    async fn approve(&self, host: &str, port: u16) -> Result<(), Reason>;
}
