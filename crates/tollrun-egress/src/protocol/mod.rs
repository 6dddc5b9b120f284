//! The parts of HTTP and SOCKS5 that the proxy needs both as a server and as a client.

pub(crate) mod http;
pub(crate) mod opening;
pub(crate) mod socks;

use std::time::Duration;

/// How long a client may take to say where it wants to go, in either protocol.
pub(crate) const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
