//! What holds for any spawner of the tier `none`.

use tollrun_policy::Policy;

use crate::SpawnError;

/// What a child reports as [unenforced](crate::Child::with_unenforced) if nothing confines it.
pub const UNENFORCED_WITHOUT_A_SANDBOX: [&str; 3] = ["filesystem", "network", "processes"];

/// Checks that a command can run under `policy` with nothing to confine it.
///
/// # Errors
/// The policy has a restriction that only a sandbox can enforce.
pub fn check_needs_no_sandbox(policy: &Policy) -> Result<(), SpawnError> {
    let Some(key) = policy.rule_needing_a_sandbox() else { return Ok(()) };
    let remedy = "remove the rule, or choose a tier that confines";
    Err(SpawnError::refused(format!("{key} cannot be enforced without a sandbox; {remedy}")))
}
