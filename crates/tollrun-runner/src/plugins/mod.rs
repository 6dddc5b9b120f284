//! Calls into plug-ins, which are the parts that a user supplies: the gate, the approver, the spawner,
//! the store, the ledger, the policy function and the hook.

pub(crate) mod approval;
pub(crate) mod containment;
pub(crate) mod hook;
pub(crate) mod spawning;

pub use containment::PluginError;
pub use hook::CallInfo;

/// What reasons call these plug-ins.
pub(crate) const LEDGER: &str = "the ledger";
pub(crate) const SPAWNER: &str = "the spawner";
pub(crate) const STORE: &str = "the output store";
