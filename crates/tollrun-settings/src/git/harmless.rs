//! The keys and values that cannot make git run a program, read another configuration, or write outside
//! the work tree.
//!
//! Each was checked against git-config(1), gitmodules(5) and git-lfs-config(5). Some that look harmless
//! are missing on purpose:
//!
//! | key | why not |
//! |---|---|
//! | `branch.*.mergeOptions`, `pull.twohead` | A strategy's name is a program's name. |
//! | `remote.*.push`, `remote.*.mirror` | They can make a plain `git push` delete branches. |
//! | `remote.*.promisor` | Any command may then fetch from that remote unasked. |
//! | `rebase.instructionFormat` | A line break in it can add an `exec` to the list of steps. |
//! | `commit.template`, `core.excludesFile` | They make git read a file of the command's choice. |
//! | `gc.pruneExpire`, `gc.reflogExpire` | They make git delete what could have been recovered. |

use super::syntax::Entry;

/// Which of git's configuration files is meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum GitFile {
    /// A repository's `config` or `config.worktree`.
    Repository,
    /// The same, of a submodule. It may say where its work tree is.
    Submodule,
    /// A `.gitmodules`.
    Gitmodules,
}

/// Any value of these is harmless. A `*` stands for any subsection, or for any name.
const ANY_VALUE: &str = "advice.* author.email author.name blame.date branch.autosetupmerge \
    branch.autosetuprebase branch.sort branch.*.merge branch.*.rebase checkout.defaultremote \
    color.* color.*.* column.* commit.cleanup commit.gpgsign commit.verbose committer.email \
    committer.name core.abbrev core.autocrlf core.commitgraph core.compression core.eol \
    core.filemode core.ignorecase core.logallrefupdates core.longpaths core.multipackindex \
    core.precomposeunicode core.preloadindex core.quotepath core.safecrlf core.sparsecheckout \
    core.sparsecheckoutcone core.symlinks core.trustctime core.untrackedcache core.whitespace \
    diff.algorithm diff.colormoved diff.context diff.ignoresubmodules diff.mnemonicprefix \
    diff.noprefix diff.renamelimit diff.renames diff.submodule extensions.objectformat \
    extensions.worktreeconfig fetch.parallel fetch.prune fetch.recursesubmodules gc.auto \
    gc.autodetach grep.linenumber grep.patterntype http.postbuffer http.version index.sparse \
    index.version init.defaultbranch lfs.repositoryformatversion lfs.*.access lfs.*.locksverify \
    log.abbrevcommit log.date log.decorate log.follow maintenance.auto merge.autostash \
    merge.conflictstyle merge.ff merge.log merge.renamelimit merge.renames pull.ff pull.rebase \
    push.autosetupremote push.followtags rebase.autosquash rebase.autostash rebase.updaterefs \
    remote.*.fetch remote.*.gh-resolved remote.*.prune remote.*.skipdefaultupdate \
    remote.*.skipfetchall rerere.autoupdate rerere.enabled status.* submodule.active \
    submodule.fetchjobs submodule.recurse submodule.*.active submodule.*.branch \
    submodule.*.fetchrecursesubmodules submodule.*.ignore submodule.*.shallow tag.gpgsign tag.sort \
    user.email user.name user.useconfigonly";

/// Only these values of these keys are harmless.
const SOME_VALUES: &[(&str, &[&str])] = &[
    ("core.bare", &["false"]),
    ("core.fsmonitor", &["false"]),
    ("core.repositoryformatversion", &["0", "1"]),
    ("extensions.refstorage", &["files", "reftable"]),
    ("push.default", &["current", "nothing", "simple", "upstream"]),
    ("remote.*.tagopt", &["--no-tags", "--tags"]),
    ("submodule.*.update", &["checkout", "merge", "none", "rebase"]),
];

/// What `git lfs install` writes. It names the user's own `git-lfs`, and nothing that a command chose.
const LFS_FILTER: [(&str, &str); 4] = [
    ("clean", "git-lfs clean -- %f"),
    ("smudge", "git-lfs smudge -- %f"),
    ("process", "git-lfs filter-process"),
    ("required", "true"),
];

/// git has these transports built in. For any other it runs the program `git-remote-NAME`.
const TRANSPORTS: [&str; 5] = ["file", "git", "http", "https", "ssh"];

/// `is_a_remote` tells whether the same file gives a remote of that name a URL.
pub(super) fn is_harmless(
    entry: &Entry,
    file: GitFile,
    is_a_remote: &dyn Fn(&str) -> bool,
) -> bool {
    let value = String::from_utf8_lossy(entry.value.as_deref().unwrap_or(b"true"));
    let is = |pattern: &str| matches(pattern, entry);
    if !has_a_plain_subsection(entry) || file == GitFile::Gitmodules && entry.section != "submodule"
    {
        return false;
    }
    if is("branch.*.description") {
        return true;
    }
    if let Some((_, values)) = SOME_VALUES.iter().find(|(key, _)| is(key)) {
        return values.contains(&&*value);
    }
    if has_control(&value) || value.starts_with('-') && entry.name != "sort" {
        return false;
    }
    match () {
        () if is("filter.*.*") => {
            entry.subsection.as_deref() == Some(b"lfs")
                && LFS_FILTER.contains(&(&entry.name, &value))
        }
        () if is_a_url(entry) => is_harmless_url(&value),
        // git takes a name that is no remote's for a path.
        () if names_a_remote(entry) => {
            value == "." || is_a_remote(&value) || !is_local(&value) && is_harmless_url(&value)
        }
        () if is("submodule.*.path") => !value.starts_with('/') && !climbs(&value),
        () if is("core.worktree") => file == GitFile::Submodule,
        () => ANY_VALUE.split_whitespace().any(is),
    }
}

/// Its name is passed to other git commands as an argument, and a submodule's becomes a path.
pub(super) fn has_a_plain_subsection(entry: &Entry) -> bool {
    let name = String::from_utf8_lossy(entry.subsection.as_deref().unwrap_or_default());
    !name.starts_with('-') && !has_control(&name) && !climbs(&name)
}

pub(super) fn is_a_url(entry: &Entry) -> bool {
    ["remote.*.url", "remote.*.pushurl", "submodule.*.url"].iter().any(|it| matches(it, entry))
}

pub(super) fn names_a_remote(entry: &Entry) -> bool {
    ["branch.*.remote", "branch.*.pushremote", "remote.pushdefault"]
        .iter()
        .any(|it| matches(it, entry))
}

fn matches(pattern: &str, entry: &Entry) -> bool {
    let Some((section, rest)) = pattern.split_once('.') else { return false };
    let (name, has_a_subsection) = rest.strip_prefix("*.").map_or((rest, false), |it| (it, true));
    section == entry.section
        && has_a_subsection == entry.subsection.is_some()
        && (name == "*" || name == entry.name)
}

fn is_harmless_url(url: &str) -> bool {
    let is_in_a_scheme = |it: char| it.is_ascii_alphanumeric() || "+-.".contains(it);
    let after_scheme = url.trim_start_matches(is_in_a_scheme);
    let scheme = &url[..url.len() - after_scheme.len()];
    let address = match after_scheme.strip_prefix("://") {
        Some(address) if TRANSPORTS.contains(&scheme) => address,
        None if !after_scheme.starts_with("::") => url,
        _ => return false,
    };
    if is_local(url) || scheme.starts_with("http") && address != url {
        return true;
    }
    // ssh may put the user and the host into a `ProxyCommand`, where a shell reads them.
    let host = address.split('/').next().unwrap_or_default();
    let is_plain = |it: char| it.is_ascii_alphanumeric() || "-_.@:[]~".contains(it);
    host.chars().all(is_plain) && !host.split(['@', '[', ':']).any(|it| it.starts_with('-'))
}

/// Whether git takes the URL for a path on this machine.
pub(super) fn is_local(url: &str) -> bool {
    url.starts_with("file://") || url.split_once(':').is_none_or(|(host, _)| host.contains('/'))
}

fn has_control(text: &str) -> bool {
    text.contains(char::is_control)
}

fn climbs(path: &str) -> bool {
    path.split(['/', '\\']).any(|name| name == "..")
}
