//! The runner for the verbs that run commands.

use std::path::Path;

use tollrun::{CommandRules, Policy, RunnerBuilder};

use crate::args::{StateArgs, retention_from_variables};

/// A builder with the chosen state, the policy and its command rules, the retention and the
/// workspace.
pub(crate) fn builder(
    state: &StateArgs,
    policy: Policy,
    workspace: Option<&Path>,
) -> anyhow::Result<RunnerBuilder> {
    let builder = state.builder(CommandRules)?.policy(policy);
    let builder = builder.retention(retention_from_variables()?);
    Ok(workspace.into_iter().fold(builder, RunnerBuilder::workspace))
}
