//! Finds and loads the policy.

use std::io::ErrorKind;
use std::path::Path;

use tollrun::Policy;

use crate::args::PolicyArgs;

/// Loads the file that `--policy` names, or else the user's own if it exists, and applies
/// `--sandbox`.
pub(crate) fn load(args: &PolicyArgs) -> anyhow::Result<Policy> {
    let default_file = || tollrun::default_policy_file().filter(|path| !is_absent(path));
    let policy = args.policy.clone().or_else(default_file).map(Policy::load).transpose()?;
    let policy = policy.unwrap_or_default();
    Ok(match args.sandbox {
        Some(tier) => policy.with_tier(tier),
        None => policy,
    })
}

/// Whether the file certainly does not exist. Any other failure to see it must not count, or an
/// unreadable policy would silently be replaced by the default.
pub(crate) fn is_absent(path: &Path) -> bool {
    let kind = path.symlink_metadata().err().map(|error| error.kind());
    matches!(kind, Some(ErrorKind::NotFound | ErrorKind::NotADirectory))
}
