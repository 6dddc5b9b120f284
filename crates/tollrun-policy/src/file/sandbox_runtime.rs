//! What sandbox-runtime means by its settings, where tollrun means something else by the same keys.
//!
//! The two agree on the rest: a denial beats a grant for writes and for domains, and for reads the
//! rule on the nearest path wins. Where a read is allowed and denied on one path, tollrun is stricter.

use std::path::{Component, Path, PathBuf};

use serde_json::Value;

use super::keys::PASSED_OVER;
use crate::{PathRule, Policy};

pub(super) const SEARCH_DEPTH: &str = "mandatoryDenySearchDepth";
pub(super) const DEFAULT_SEARCH_DEPTH: u32 = 3;

/// A file with one of these, or with a key that is passed over, was written for sandbox-runtime.
const ITS_KEYS: [&str; 8] = [
    "network.allowedDomains",
    "network.deniedDomains",
    "filesystem.denyRead",
    "filesystem.allowRead",
    "filesystem.allowWrite",
    "filesystem.denyWrite",
    "filesystem.allowGitConfig",
    SEARCH_DEPTH,
];

/// sandbox-runtime counts the file itself as a level: its 3 reaches `a/b/.mcp.json`.
pub(super) fn protect_depth(search_depth: u32) -> u32 {
    search_depth.saturating_sub(1)
}

/// Completes a policy that was read from `settings`, if they are sandbox-runtime's.
pub(super) fn adapt(policy: &mut Policy, settings: &Value) {
    let has = |key: &&str| key.split('.').try_fold(settings, |it, name| it.get(name)).is_some();
    if !ITS_KEYS.iter().chain(PASSED_OVER).any(has) {
        return;
    }
    if ![SEARCH_DEPTH, "filesystem.protectDepth", "filesystem.protect_depth"].iter().any(has) {
        policy.protect_depth = protect_depth(DEFAULT_SEARCH_DEPTH);
    }
    if has(&"filesystem.allowWrite") {
        adapt_writable_paths(policy);
    }
}

/// On Linux, sandbox-runtime skips a glob among the writable paths. And it shows a writable path
/// that lies in a hidden directory, as a workspace in a hidden home directory does.
pub(super) fn adapt_writable_paths(policy: &mut Policy) {
    let (globs, writable): (Vec<PathBuf>, Vec<PathBuf>) = (policy.paths(PathRule::AllowWrite))
        .map(|path| without_last_stars(path).to_owned())
        .partition(|path| is_glob(path));
    for glob in globs {
        policy.notes.push(format!("the writable glob {glob:?} has no effect; name a directory"));
    }
    let hidden: Vec<&Path> = policy.paths(PathRule::DenyRead).collect();
    let hidden_in_workspace: Vec<&Path> = hidden.iter().copied().filter_map(in_workspace).collect();
    // `allow_read` also lifts built-in rules and follows links, so it gets no more than it needs.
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

/// `src/**` means `src`.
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
