//! Where git keeps a work tree's data.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const MAX_FILE_BYTES: u64 = 1 << 20;
/// This ends the search if links lead it in a circle.
const MAX_MODULES: usize = 4096;

/// The git directories of a work tree. Only a linked worktree has two.
pub(super) struct Linked {
    pub(super) own: PathBuf,
    /// The directory that has the objects. It is `own`, or holds it.
    pub(super) common: PathBuf,
}

/// A `.git` file can say anything, so it counts only if the directory that it names points back.
pub(super) fn linked(work_tree: &Path) -> Option<Linked> {
    let dot_git = work_tree.join(".git");
    let own = real(work_tree, read(&dot_git)?.strip_prefix(b"gitdir:")?)?;
    let common = if let Some(back) = read(&own.join("gitdir")) {
        let worktrees = own.parent().filter(|parent| parent.ends_with("worktrees"))?;
        worktrees.parent().filter(|_| real(&own, &back) == Some(dot_git))?.to_owned()
    } else {
        (work_tree_of(&own)? == work_tree).then(|| own.clone())?
    };
    (!own.starts_with(work_tree) && is_git_directory(&common)).then_some(Linked { own, common })
}

/// The `.git` of an ordinary repository. A link does not count, since a command may have aimed it.
pub(super) fn at_the_top(work_tree: &Path) -> Option<Linked> {
    let own = work_tree.join(".git");
    (!own.is_symlink() && is_git_directory(&own)).then(|| Linked { common: own.clone(), own })
}

/// The git directories of submodules, nested ones included. The configuration names them, because
/// a command can rearrange `modules` and cannot change that.
pub(super) fn modules(git_directory: &Path) -> Vec<PathBuf> {
    let (mut found, mut parents) = (Vec::new(), vec![git_directory.to_owned()]);
    while let Some(parent) = parents.pop().filter(|_| found.len() < MAX_MODULES) {
        let names = settings(&parent, b"[submodule \"");
        let names = names.iter().filter_map(|name| name.strip_suffix(b"\"]"));
        let modules: Vec<PathBuf> =
            names.map(|name| parent.join("modules").join(OsStr::from_bytes(name))).collect();
        parents.extend(modules.iter().cloned());
        found.extend(modules);
    }
    found
}

/// A submodule's work tree.
pub(super) fn work_tree_of(git_directory: &Path) -> Option<PathBuf> {
    real(git_directory, settings(git_directory, b"worktree =").last()?)
}

/// Where `core.hooksPath` has moved the hooks.
pub(super) fn moved_hooks(git_directory: &Path, work_tree: &Path) -> Option<PathBuf> {
    let hooks = real(work_tree, settings(git_directory, b"hookspath =").last()?)?;
    (!work_tree.starts_with(&hooks)).then_some(hooks)
}

/// The files that tell other linked worktrees where their configuration is.
pub(super) fn worktree_pointers(git_directory: &Path) -> impl Iterator<Item = PathBuf> {
    let worktrees = fs::read_dir(git_directory.join("worktrees")).into_iter().flatten().flatten();
    worktrees.flat_map(|entry| ["commondir", "config.worktree"].map(|name| entry.path().join(name)))
}

/// The rest of each line of the configuration that starts so, as git itself writes it.
fn settings(git_directory: &Path, start: &[u8]) -> Vec<Vec<u8>> {
    let config = read(&git_directory.join("config")).unwrap_or_default();
    let lines = config.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
    let parts = lines.filter_map(|line| line.split_at_checked(start.len()));
    parts
        .filter(|(key, _)| key.eq_ignore_ascii_case(start))
        .map(|(_, rest)| rest.to_vec())
        .collect()
}

fn is_git_directory(path: &Path) -> bool {
    path.join("HEAD").is_file() && path.join("objects").is_dir()
}

fn read(path: &Path) -> Option<Vec<u8>> {
    let mut content = Vec::new();
    let file = path.is_file().then(|| File::open(path))?.ok()?;
    file.take(MAX_FILE_BYTES).read_to_end(&mut content).ok().map(|_| content)
}

fn real(base: &Path, written: &[u8]) -> Option<PathBuf> {
    base.join(OsStr::from_bytes(written.trim_ascii())).canonicalize().ok()
}
