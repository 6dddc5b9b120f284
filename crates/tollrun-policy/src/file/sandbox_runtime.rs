//! Adjusts a policy that was read from sandbox-runtime's settings, where the same key means
//! something else to that tool.
//!
//! The two tools agree on everything else: a denial beats a grant for writes and for domains, and
//! for reads the rule on the nearest path wins. If one path is both allowed and denied for reading,
//! tollrun is the stricter one.

use std::path::{Component, Path, PathBuf};

use serde_json::Value;

use super::keys::IGNORED_KEYS;
use crate::{PathRule, Policy};

pub(super) const SEARCH_DEPTH: &str = "mandatoryDenySearchDepth";
pub(super) const DEFAULT_SEARCH_DEPTH: u32 = 3;

/// A file with one of these keys, or one of [`IGNORED_KEYS`], was written for sandbox-runtime.
const IDENTIFYING_KEYS: [&str; 8] = [
    "network.allowedDomains",
    "network.deniedDomains",
    "filesystem.denyRead",
    "filesystem.allowRead",
    "filesystem.allowWrite",
    "filesystem.denyWrite",
    "filesystem.allowGitConfig",
    SEARCH_DEPTH,
];

/// Converts a search depth to `protect_depth`. sandbox-runtime counts the file itself as a level,
/// so its depth of 3 reaches `a/b/.mcp.json`, which is 2 directories down.
pub(super) fn protect_depth(search_depth: u32) -> u32 {
    search_depth.saturating_sub(1)
}

/// Completes a policy that was read from `settings`, if they are sandbox-runtime's.
pub(super) fn adapt(policy: &mut Policy, settings: &Value) {
    let has = |key: &&str| key.split('.').try_fold(settings, |it, name| it.get(name)).is_some();
    if !IDENTIFYING_KEYS.iter().chain(IGNORED_KEYS).any(has) {
        return;
    }
    if ![SEARCH_DEPTH, "filesystem.protectDepth", "filesystem.protect_depth"].iter().any(has) {
        policy.protect_depth = protect_depth(DEFAULT_SEARCH_DEPTH);
    }
    if has(&"filesystem.allowWrite") {
        adapt_writable_paths(policy);
    }
}

/// Gives `allow_write` the meaning that it has in sandbox-runtime on Linux. There, a glob among the
/// writable paths is skipped, and a writable path is readable even if it lies inside a directory
/// that is denied for reading, such as a workspace inside a denied home directory.
pub(super) fn adapt_writable_paths(policy: &mut Policy) {
    let (globs, writable): (Vec<PathBuf>, Vec<PathBuf>) = (policy.paths(PathRule::AllowWrite))
        .map(|path| without_last_stars(path).to_owned())
        .partition(|path| is_glob(path));
    for glob in globs {
        policy.notes.push(format!("the writable glob {glob:?} has no effect; name a directory"));
    }
    let hidden: Vec<&Path> = policy.paths(PathRule::DenyRead).collect();
    let hidden_in_workspace: Vec<&Path> = hidden.iter().copied().filter_map(in_workspace).collect();
    // `allow_read` also lifts built-in rules and follows links, so a path is added to it only if a
    // denial might really cover that path.
    let may_be_hidden = |path: &&PathBuf| match in_workspace(path) {
        Some(path) => path.ancestors().skip(1).any(|above| hidden_in_workspace.contains(&above)),
        None => !hidden.is_empty() && *path != Path::new("/"),
    };
    let mut readable: Vec<PathBuf> = policy.paths(PathRule::AllowRead).map(Into::into).collect();
    readable.extend(writable.iter().filter(may_be_hidden).cloned());
    policy.set_paths(PathRule::AllowRead, readable);
    policy.set_paths(PathRule::AllowWrite, writable);
}

pub(super) fn is_glob(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().iter().any(|byte| b"*?[".contains(byte))
}

/// Removes a trailing `/**`, because a rule on `src` already covers all that is in it.
pub(super) fn without_last_stars(path: &Path) -> &Path {
    let directory = path.parent().filter(|it| path.ends_with("**") && *it != Path::new(""));
    directory.unwrap_or(path)
}

/// The path without a leading `./`, if it is written as one below the workspace's top.
fn in_workspace(path: &Path) -> Option<&Path> {
    let path = without_last_stars(path);
    let path = path.strip_prefix(".").unwrap_or(path);
    let only_descends = path.components().all(|it| matches!(it, Component::Normal(_)));
    (only_descends && path != Path::new("") && !path.starts_with("~")).then_some(path)
}
