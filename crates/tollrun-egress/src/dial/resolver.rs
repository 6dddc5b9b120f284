//! Looks up a name's addresses, with the system's resolver or the caller's.

use std::io;
use std::net::IpAddr;
use std::path::Path;
use std::process::Command;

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

/// A static program cannot load the modules that `nsswitch.conf` names, such as systemd's or that for mDNS.
/// So it asks the host's own program.
const IS_STATIC: bool = cfg!(all(target_os = "linux", target_feature = "crt-static"));
const GETENT: &str = "/usr/bin/getent";

pub(crate) struct SystemResolver;

#[async_trait]
impl Resolver for SystemResolver {
    async fn resolve(&self, name: &str) -> io::Result<Vec<IpAddr>> {
        if IS_STATIC && !name.starts_with('-') && Path::new(GETENT).exists() {
            let name = name.to_owned();
            if let Some(found) = tokio::task::spawn_blocking(move || ask_getent(&name)).await? {
                return Ok(found);
            }
        }
        Ok(tokio::net::lookup_host((name, 0)).await?.map(|found| found.ip()).collect())
    }
}

/// It gives `None` if this `getent` does not know the question.
fn ask_getent(name: &str) -> Option<Vec<IpAddr>> {
    const NOT_FOUND: i32 = 2;
    let output = Command::new(GETENT).args(["ahosts", name]).output().ok()?;
    let listed = String::from_utf8_lossy(&output.stdout);
    // Each address comes once for each kind of socket.
    let for_streams = listed.lines().filter(|line| line.contains(" STREAM"));
    let found: Vec<IpAddr> =
        for_streams.filter_map(|line| line.split(' ').next()?.parse().ok()).collect();
    (!found.is_empty() || output.status.code() == Some(NOT_FOUND)).then_some(found)
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn getent_finds_the_loopback() {
        let found = ask_getent("localhost").unwrap();
        assert!(!found.is_empty() && found.iter().all(IpAddr::is_loopback), "{found:?}");
    }
}
