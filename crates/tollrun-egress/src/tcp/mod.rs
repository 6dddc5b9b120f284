//! Listens, accepts and copies TCP connections, for both the proxy and the forwarded ports.

pub(crate) mod ending;
pub(crate) mod inside;
pub(crate) mod lenient;
pub(crate) mod relay;
pub(crate) mod server;
mod splice;
