//! Looks up a name's addresses, with the system's resolver or the caller's.

use std::io;
use std::net::IpAddr;

use async_trait::async_trait;

/// Finds a name's addresses. It is asked once for each connection, and only about allowed names.
#[async_trait]
pub trait Resolver: Send + Sync + 'static {
    /// The addresses, in the order in which to try them.
    ///
    /// # Errors
    /// It has none, or they cannot be found. The client is told why.
    async fn resolve(&self, name: &str) -> io::Result<Vec<IpAddr>>;
}

#[async_trait]
impl<F: Fn(&str) -> io::Result<Vec<IpAddr>> + Send + Sync + 'static> Resolver for F {
    async fn resolve(&self, name: &str) -> io::Result<Vec<IpAddr>> {
        self(name)
    }
}

pub(crate) struct SystemResolver;

#[async_trait]
impl Resolver for SystemResolver {
    async fn resolve(&self, name: &str) -> io::Result<Vec<IpAddr>> {
        Ok(tokio::net::lookup_host((name, 0)).await?.map(|found| found.ip()).collect())
    }
}
