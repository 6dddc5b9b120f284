//! Turns flags into what the library needs: a policy, secrets and a runner.

pub(crate) mod policy;
pub(crate) mod runner;
mod secrets;
pub(crate) mod state;
