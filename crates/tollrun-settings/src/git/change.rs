//! Compares two versions of a configuration.

use std::collections::HashSet;

use tollrun_scrub::without_credentials;

use super::harmless::{
    GitFile, has_a_plain_subsection, is_a_url, is_harmless, is_local, names_a_remote,
};
use super::syntax::{Entry, parse};
use crate::error::Unparsable;

/// git removes a section of these kinds whole, with any keys that the user has put in it.
const REMOVED_WHOLE: [&str; 3] = ["branch", "remote", "submodule"];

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
    /// The remote's name. If a branch names a URL in place of a remote, this is that key.
    pub remote: String,
    /// Where it now leads, without any login.
    pub url: String,
    /// Whether that is a path on this machine. A push runs the hooks of the repository there.
    pub is_local: bool,
    /// Whether it led somewhere before.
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
    // Renaming a branch moves its section. A remote's keys could do harm under another's name.
    let in_any_section = |it: &Entry| Entry { subsection: None, ..it.clone() };
    let known: HashSet<Entry> = old_movable.iter().copied().map(in_any_section).collect();
    let before: HashSet<&Entry> = old.iter().collect();
    let has_moved = |it: &Entry| {
        it.section == "branch" && known.contains(&in_any_section(it)) && has_a_plain_subsection(it)
    };
    let added = new_movable.into_iter().find(|it| !before.contains(*it) && !has_moved(it));
    if let Some(culprit) = added.or_else(|| lost_submodule(file, &old, &new)) {
        return Err(RefusedChange::Key(culprit.key()));
    }
    let work_tree = new.iter().rfind(|it| is_the_work_tree(it) && !before.contains(it));
    let urls =
        new_urls(&old, &new).filter(|(entry, _)| is_a_remotes_url(entry)).map(|(_, url)| url);
    Ok(GitChange { urls: urls.collect(), work_tree: work_tree.and_then(|it| it.value.clone()) })
}

/// Where fetches and pushes go under `new`, and did not under `old`. Between the steps of `git remote
/// rename`, that includes the old name, which git would then take for a path.
///
/// # Errors
/// One of the two cannot be parsed.
pub fn new_git_urls(old: &[u8], new: &[u8]) -> Result<Vec<RemoteUrl>, Unparsable> {
    Ok(new_urls(&parse(old)?, &parse(new)?).map(|(_, url)| url).collect())
}

/// These entries are how a submodule's own files are found, to protect them. So they have to stay.
fn lost_submodule<'a>(file: GitFile, old: &'a [Entry], new: &[Entry]) -> Option<&'a Entry> {
    let is_a_submodules = |it: &&Entry| it.section == "submodule" && it.subsection.is_some();
    let kept: HashSet<_> = new.iter().filter(is_a_submodules).map(|it| &it.subsection).collect();
    let [work_tree, new_work_tree] = [old, new].map(|all| all.iter().rposition(is_the_work_tree));
    let moved =
        work_tree.map(|it| &old[it]).filter(|&it| new_work_tree.is_none_or(|now| new[now] != *it));
    let mut submodules = old.iter().filter(is_a_submodules).filter(|_| file != GitFile::Gitmodules);
    submodules.find(|it| !kept.contains(&it.subsection)).or(moved)
}

fn is_the_work_tree(entry: &Entry) -> bool {
    entry.section == "core" && entry.subsection.is_none() && entry.name == "worktree"
}

fn is_movable(entry: &Entry) -> bool {
    entry.subsection.is_some() && REMOVED_WHOLE.contains(&entry.section.as_str())
}

fn is_a_remotes_url(entry: &Entry) -> bool {
    entry.section == "remote" && is_a_url(entry)
}

fn remotes_in<'a>(entries: impl Iterator<Item = &'a Entry>) -> HashSet<&'a [u8]> {
    entries.filter(|it| is_a_remotes_url(it)).filter_map(|it| it.subsection.as_deref()).collect()
}

fn new_urls<'a>(
    old: &'a [Entry],
    new: &'a [Entry],
) -> impl Iterator<Item = (&'a Entry, RemoteUrl)> {
    let before: HashSet<&Entry> = old.iter().collect();
    let (old_remotes, remotes) = (remotes_in(old.iter()), remotes_in(new.iter()));
    new.iter().filter_map(move |entry| {
        let [name, value] =
            [&entry.subsection, &entry.value].map(|it| it.as_deref().unwrap_or_default());
        let is_new = !before.contains(entry);
        let is_no_remote = names_a_remote(entry) && value != b"." && !remotes.contains(value);
        let (remote, replaces) = match () {
            () if is_new && is_a_remotes_url(entry) => {
                (String::from_utf8_lossy(name).into_owned(), old_remotes.contains(name))
            }
            () if is_no_remote && (is_new || old_remotes.contains(value)) => (entry.key(), true),
            () => return None,
        };
        let url = String::from_utf8_lossy(value);
        Some((
            entry,
            RemoteUrl {
                remote,
                url: without_credentials(&url),
                is_local: is_local(&url),
                replaces,
            },
        ))
    })
}
