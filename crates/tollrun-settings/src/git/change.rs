//! Compares two versions of a configuration.

use std::collections::HashSet;

use tollrun_scrub::without_credentials;

use super::harmless::{GitFile, has_a_plain_subsection, is_a_url, is_harmless, is_local};
use super::syntax::{Entry, parse};
use crate::error::Unparsable;

/// git renames and removes a section of these kinds whole, with any keys that the user has put in it.
const MOVED_WHOLE: [&str; 3] = ["branch", "remote", "submodule"];

/// What a harmless change has set that names a place. The caller knows whether it trusts that place.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct GitChange {
    /// The remotes' URLs that are new.
    pub urls: Vec<RemoteUrl>,
    /// A submodule's new `core.worktree`. A relative one starts at its git directory.
    pub work_tree: Option<Vec<u8>>,
}

/// A URL that a change has given to a remote.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RemoteUrl {
    /// The remote's name.
    pub remote: String,
    /// Where it now leads, without any login.
    pub url: String,
    /// Whether that is a path on this machine. A push runs the hooks of the repository there.
    pub is_local: bool,
    /// Whether the remote had a URL before.
    pub replaces: bool,
}

/// A change that is not known to be harmless.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RefusedChange {
    /// It sets, removes or reorders this key, which is in lower case but for its subsection.
    #[error("it changes {0:?}")]
    Key(String),
    /// One of the two versions is not a configuration.
    #[error(transparent)]
    Unparsable(#[from] Unparsable),
}

/// Checks that `new` differs from `old` only in keys and values that are known to be harmless.
///
/// # Errors
/// It differs in another, or cannot be parsed.
pub fn check_git_change(file: GitFile, old: &[u8], new: &[u8]) -> Result<GitChange, RefusedChange> {
    let (old, new) = (parse(old)?, parse(new)?);
    // `git remote rename` changes the remote first, and its branches afterwards.
    let remotes = remotes_in(old.iter().chain(&new));
    let is_a_remote = |name: &str| remotes.contains(name.as_bytes());
    let is_restricted = |entry: &&Entry| !is_harmless(entry, file, &is_a_remote);
    let [(old_movable, old_fixed), (new_movable, new_fixed)] = [&old, &new].map(|entries| {
        entries.iter().filter(is_restricted).partition::<Vec<&Entry>, _>(|it| is_movable(it))
    });

    // The last value of a key wins, so the order counts too.
    if old_fixed != new_fixed {
        let [was_there, is_there] =
            [&old_fixed, &new_fixed].map(|it| it.iter().copied().collect::<HashSet<&Entry>>());
        let added = new_fixed.iter().find(|it| !was_there.contains(**it));
        let removed = || old_fixed.iter().find(|it| !is_there.contains(**it));
        let culprit = added.or_else(removed).or(new_fixed.last());
        return Err(RefusedChange::Key(culprit.map(|it| it.key()).unwrap_or_default()));
    }
    let in_any_section = |it: &Entry| Entry { subsection: None, ..it.clone() };
    let known: HashSet<Entry> = old_movable.iter().copied().map(in_any_section).collect();
    let before: HashSet<&Entry> = old.iter().collect();
    let has_moved = |it: &Entry| known.contains(&in_any_section(it)) && has_a_plain_subsection(it);
    if let Some(added) = new_movable.iter().find(|it| !before.contains(**it) && !has_moved(it)) {
        return Err(RefusedChange::Key(added.key()));
    }
    Ok(places_in(new.iter().filter(|entry| !before.contains(entry)), &remotes_in(old.iter())))
}

fn is_movable(entry: &Entry) -> bool {
    entry.subsection.is_some() && MOVED_WHOLE.contains(&entry.section.as_str())
}

fn is_a_remotes_url(entry: &Entry) -> bool {
    entry.section == "remote" && is_a_url(entry)
}

fn remotes_in<'a>(entries: impl Iterator<Item = &'a Entry>) -> HashSet<&'a [u8]> {
    entries.filter(|it| is_a_remotes_url(it)).filter_map(|it| it.subsection.as_deref()).collect()
}

fn places_in<'a>(
    added: impl Iterator<Item = &'a Entry>,
    old_remotes: &HashSet<&[u8]>,
) -> GitChange {
    let mut change = GitChange::default();
    for entry in added {
        let [name, value] =
            [&entry.subsection, &entry.value].map(|it| it.as_deref().unwrap_or_default());
        if is_a_remotes_url(entry) {
            let [remote, url] = [name, value].map(|it| String::from_utf8_lossy(it).into_owned());
            let (is_local, replaces) = (is_local(&url), old_remotes.contains(name));
            change.urls.push(RemoteUrl {
                remote,
                url: without_credentials(&url),
                is_local,
                replaces,
            });
        } else if entry.key() == "core.worktree" {
            change.work_tree = Some(value.to_vec());
        }
    }
    change
}
