//! The half of the proxy that faces servers: it checks a target, resolves it and connects.

pub(crate) mod connection;
pub(crate) mod dialler;
mod no_proxy;
pub(crate) mod resolver;
pub(crate) mod upstream;
