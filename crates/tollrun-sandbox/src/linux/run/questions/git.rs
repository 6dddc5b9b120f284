//! Lets git change the harmless keys of a protected configuration.
//!
//! git writes the new version to `config.lock`, and renames that. The host reads the lock file once, checks
//! what it has read, and writes that into the protected file. It writes in place, because replacing a file
//! would take the mount that protects it out of every running sandbox. git's own lock keeps other writers
//! away meanwhile.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, OFlags};
use tollrun_init::{Answer, Rule, Zone, Zones};
use tollrun_settings::{GitFile, RefusedChange, RemoteUrl, check_git_change, new_git_urls};

use crate::linux::files;
use crate::linux::layout::guarded::Guarded;
use crate::linux::layout::paths::bytes_of;
use crate::linux::state::quarantine;

/// A run may change this many files, which is enough for as many submodules.
const MAX_FILES: usize = 1024;
const MAX_NOTES_ON_URLS: usize = 8;
/// A file that does not exist yet may be this long, so that remembering them all takes little memory.
const MAX_NEW_BYTES: usize = 32 << 10;

/// The files that have been changed with the host's consent.
#[derive(Default)]
pub(super) struct GitChanges(BTreeMap<PathBuf, Approved>);

struct Approved {
    kind: GitFile,
    content: Vec<u8>,
    /// Whether the command has made the file, so that no mount protects it.
    is_new: bool,
    /// What it held before the run's first change.
    original: Vec<u8>,
}

/// What keeps the command from replacing a file by itself.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Protection {
    /// It existed at the start.
    ReadOnly,
    /// It did not, and may not be created.
    Absent,
    /// Nothing does until the next run, as with the configuration of a new submodule.
    None,
}

impl GitChanges {
    /// Decides on the renaming of `PATH.lock` to `path`, and gives notes on that.
    pub(super) fn consider(
        &mut self,
        path: &Path,
        guarded: &Guarded,
        zones: &Zones,
    ) -> (Answer, Vec<String>) {
        let protection = match (zones.at(bytes_of(path)), zones.absent.get(bytes_of(path))) {
            (Zone::ReadOnly(Rule::Unprotect), _) => Protection::ReadOnly,
            (Zone::Writable, Some(Rule::Unprotect)) => Protection::Absent,
            (Zone::Writable, None) => Protection::None,
            _ => return (Answer::GoOn, Vec::new()),
        };
        let is_in_reach = zones.of_parent(bytes_of(path)) == Zone::Writable
            && path.parent().is_some_and(|it| zones.absent.nearest(bytes_of(it)).is_none());
        let Some(kind) = kind_of(path, guarded, protection).filter(|_| is_in_reach) else {
            return (Answer::GoOn, Vec::new());
        };
        match self.change(path, kind, protection, zones) {
            Ok(()) if protection == Protection::None => (Answer::GoOn, Vec::new()),
            Ok(()) => (Answer::Done, Vec::new()),
            Err(Refusal::Change(RefusedChange::Key(key))) => {
                (Answer::Refuse, vec![note_on_a_key(&key)])
            }
            Err(why) => {
                let note = format!(
                    "[git] {path:?} was left as it was: {why}; change it outside the sandbox"
                );
                (Answer::Refuse, vec![note])
            }
        }
    }

    fn change(
        &mut self,
        path: &Path,
        kind: GitFile,
        protection: Protection,
        zones: &Zones,
    ) -> Result<(), Refusal> {
        let lock = path.with_added_extension("lock");
        let new = files::read_plain(&lock)?;
        let old = match files::read_plain(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            old => Some(old?),
        };
        let earlier = self.0.get(path);
        let is_new = earlier.map_or(old.is_none(), |it| it.is_new);
        // Whatever a new file has gained by other ways than this one is checked too.
        let base = old.as_deref().filter(|_| !is_new).unwrap_or_default();
        let change = check_git_change(kind, base, &new)?;
        let directory = path.parent().unwrap_or(path);
        if change
            .work_tree
            .is_some_and(|it| !is_writable(&directory.join(OsStr::from_bytes(&it)), zones))
        {
            return Err(RefusedChange::Key("core.worktree".to_owned()).into());
        }
        if let Some(url) = change.urls.iter().find(|it| {
            replaces_a_url(it, path)
                && is_the_commands(it, path, zones)
                && kind == GitFile::Repository
        }) {
            return Err(Refusal::Redirection(url.remote.clone()));
        }
        let is_too_much = protection != Protection::ReadOnly && new.len() > MAX_NEW_BYTES;
        if is_too_much || earlier.is_none() && self.0.len() == MAX_FILES {
            return Err(io::Error::other("the run has written too much configuration").into());
        }
        if protection != Protection::None {
            overwrite(path, &new, old.is_none())?;
            let (parent, name) = files::open_parent(&lock)?;
            rustix::fs::unlinkat(parent, name, AtFlags::empty()).map_err(io::Error::from)?;
        }
        let original = self.0.remove(path).map(|it| it.original).or(old).unwrap_or_default();
        self.0.insert(path.to_owned(), Approved { kind, content: new, is_new, original });
        Ok(())
    }

    /// The user's own next push goes to these, so they are told.
    pub(super) fn notes_on_urls(&self, zones: &Zones) -> Vec<String> {
        let mut notes = Vec::new();
        // A new submodule's remote is no news.
        let files = self.0.iter().filter(|(_, it)| it.kind == GitFile::Repository || !it.is_new);
        for (path, Approved { original, content, .. }) in files {
            for url in new_git_urls(original, content).unwrap_or_default() {
                let replaces = replaces_a_url(&url, path);
                notes.extend(note_on_a_url(&url, replaces, is_the_commands(&url, path, zones)));
            }
        }
        if notes.len() > MAX_NOTES_ON_URLS {
            let more = notes.drain(MAX_NOTES_ON_URLS..).count();
            notes.push(format!(
                "[git] {more} more remotes lead elsewhere now; see `git config --list`"
            ));
        }
        notes
    }

    pub(super) fn check_again(&mut self, state: &Path) -> (Vec<PathBuf>, Vec<String>) {
        let (mut harmless, mut notes) = (Vec::new(), Vec::new());
        for (path, Approved { kind, content, is_new, .. }) in &self.0 {
            let now = files::read_plain(path).ok();
            if now.is_some_and(|now| check_git_change(*kind, content, &now).is_ok()) {
                harmless.push(path.clone());
            } else if *is_new && path.symlink_metadata().is_ok() {
                notes.push(quarantine::take(state, path));
            }
        }
        (harmless, notes)
    }
}

#[derive(Debug, thiserror::Error)]
enum Refusal {
    #[error(transparent)]
    Change(#[from] RefusedChange),
    #[error(transparent)]
    File(#[from] io::Error),
    #[error(
        "the remote {0:?} would lead to a path where commands can write hooks for your next push"
    )]
    Redirection(String),
}

/// It gives `None` for a file that only has such a name, as a branch called `config` does.
fn kind_of(path: &Path, guarded: &Guarded, protection: Protection) -> Option<GitFile> {
    if path.ends_with(".gitmodules") {
        return (protection != Protection::None).then_some(GitFile::Gitmodules);
    }
    let directory = path.parent()?;
    let known = directory.ancestors().find(|it| guarded.git_directories.contains(*it))?;
    let below = directory.strip_prefix(known).ok()?;
    let is_a_git_directory = below.as_os_str().is_empty()
        || (below.starts_with("modules") || below.starts_with("worktrees"))
            && !below.iter().any(|name| name == "refs" || name == "logs");
    let is_a_submodule =
        directory.iter().skip_while(|name| *name != ".git").any(|name| name == "modules");
    is_a_git_directory.then_some(if is_a_submodule {
        GitFile::Submodule
    } else {
        GitFile::Repository
    })
}

fn overwrite(path: &Path, content: &[u8], creates: bool) -> io::Result<()> {
    let creation = if creates { OFlags::CREATE | OFlags::EXCL } else { OFlags::empty() };
    let file = files::open_plain(path, OFlags::WRONLY | creation)?;
    let before = file.metadata()?;
    if before.nlink() > 1 {
        return Err(io::Error::other("it has a second name, whose file would change too"));
    }
    // With line feeds up to the old length, no reader ever finds the old version's end after the new one.
    let mut padded = content.to_vec();
    padded.resize(content.len().max(before.len().try_into().unwrap_or(0)), b'\n');
    // The file grows first, so that a full disk is met while the old version is still whole.
    let old_length = usize::try_from(before.len()).unwrap_or(0);
    file.write_all_at(&vec![b'\n'; padded.len() - old_length], before.len())?;
    file.write_all_at(&padded, 0)?;
    file.set_len(content.len() as u64)
}

/// A worktree's own file overrides the remotes of the repository's.
fn replaces_a_url(url: &RemoteUrl, path: &Path) -> bool {
    url.replaces || path.ends_with("config.worktree")
}

fn note_on_a_key(key: &str) -> String {
    if key == "core.hookspath" {
        return "[git] no hook was installed, since core.hooksPath is protected, so commits and pushes \
                skip those hooks; run the installer outside the sandbox, such as `npx husky`"
            .to_owned();
    }
    let name = key.strip_prefix("submodule.").and_then(|rest| rest.rsplit('.').next());
    if key == "core.worktree" || matches!(name, Some("active" | "url")) {
        return format!(
            "[git] {key:?} was not changed, since a submodule cannot be removed, moved or given such a URL here; \
             run the same command outside the sandbox"
        );
    }
    format!(
        "[git] {key:?} was not changed, since only keys and values that cannot run code may be; \
         pass it to one command with `git -c`, or run `git config` outside the sandbox"
    )
}

fn is_writable(place: &Path, zones: &Zones) -> bool {
    let real = place.ancestors().find_map(|it| it.canonicalize().ok());
    real.is_some_and(|real| zones.at(bytes_of(&real)) == Zone::Writable)
}

/// Whether a URL in the configuration at `path` leads to where commands can write.
fn is_the_commands(url: &RemoteUrl, path: &Path, zones: &Zones) -> bool {
    let top =
        path.ancestors().find(|it| it.ends_with(".git")).or(path.parent()).and_then(Path::parent);
    url.is_local
        && is_writable(&top.unwrap_or(path).join(url.url.trim_start_matches("file://")), zones)
}

fn note_on_a_url(
    RemoteUrl { remote, url, .. }: &RemoteUrl,
    replaces: bool,
    is_the_commands: bool,
) -> Option<String> {
    let hooks = if is_the_commands {
        ", where commands can write hooks that a push from outside the sandbox would run"
    } else {
        ""
    };
    (replaces || is_the_commands)
        .then(|| format!("[git] the remote {remote:?} now leads to {url:?}{hooks}"))
}
