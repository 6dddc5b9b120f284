//! The account of a manifest that people and programs are given.

use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::ser::{SerializeMap, Serializer};
use tollrun_completion::Changes;

use crate::content::NotKept;
use crate::manifest::{Entry, Footer};
use crate::node::{FileState, Node};
use crate::scope::Scope;

/// A file or a symbolic link that a run has changed.
///
/// In JSON it is `{"path":…,"change":…}`. A path that is not UTF-8 has U+FFFD there, and also `"pathBytes"`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Change {
    /// Relative to the workspace, or absolute if it lies outside.
    pub path: PathBuf,
    /// What became of it.
    pub kind: ChangeKind,
}

/// What became of a file or a link. A rename is a deletion and a creation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChangeKind {
    /// None was there before.
    Created,
    /// It has another content, mode or target.
    Modified,
    /// None is there now.
    Deleted,
}

/// What a recording has found, for a completion.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Recorded {
    /// This is `None` if nothing has changed.
    pub changes: Option<Changes>,
    /// Notes for a person, such as why the changes cannot be undone.
    pub notes: Vec<String>,
}

impl Recorded {
    pub(crate) fn untracked(why: Option<String>) -> Self {
        let note = why.map(|why| format!("[changes] they were not tracked, because {why}"));
        Self { changes: Some(Changes::unknown()), notes: note.into_iter().collect() }
    }
}

impl Change {
    /// It gives `None` for what is not counted: directories, named pipes, and all in `.git`.
    pub(crate) fn of(entry: &Entry, scope: &Scope) -> Option<Self> {
        let kind = match (entry.before.is_file_or_link(), entry.after.is_file_or_link()) {
            (false, false) => return None,
            (false, true) => ChangeKind::Created,
            (true, true) => ChangeKind::Modified,
            (true, false) => ChangeKind::Deleted,
        };
        (!entry.is_in_a_git_directory(scope))
            .then(|| Self { path: entry.name(scope).to_owned(), kind })
    }
}

impl Serialize for Change {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("path", &self.path.to_string_lossy())?;
        map.serialize_entry("change", &self.kind.to_string())?;
        if self.path.to_str().is_none() {
            map.serialize_entry("pathBytes", self.path.as_os_str().as_encoded_bytes())?;
        }
        map.end()
    }
}

impl fmt::Display for ChangeKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Created => "created",
            Self::Modified => "modified",
            Self::Deleted => "deleted",
        })
    }
}

/// Sums entries up as they come, in any order.
#[derive(Default)]
pub(crate) struct Tally {
    changes: Changes,
    first_paths: BTreeSet<PathBuf>,
    has_entries: bool,
    /// How many files lack their old content, and the first of them.
    not_kept: Option<(u64, PathBuf)>,
}

impl Tally {
    pub(crate) fn add(&mut self, entry: &Entry, scope: &Scope) {
        self.has_entries = true;
        self.changes.git |= entry.is_in_a_git_directory(scope);
        if let Node::File(FileState { kept: None, .. }) = entry.before {
            self.not_kept.get_or_insert_with(|| (0, entry.name(scope).to_owned())).0 += 1;
        }
        let Some(Change { path, kind }) = Change::of(entry, scope) else { return };
        *match kind {
            ChangeKind::Created => &mut self.changes.created,
            ChangeKind::Modified => &mut self.changes.modified,
            ChangeKind::Deleted => &mut self.changes.deleted,
        } += 1;
        self.first_paths.insert(path);
        if self.first_paths.len() > Changes::MOST_PATHS {
            self.first_paths.pop_last();
        }
    }

    pub(crate) fn finish(self, footer: &Footer, scope: &Scope) -> Recorded {
        let Self { mut changes, first_paths, has_entries, not_kept } = self;
        if !has_entries && footer.skipped.is_empty() && footer.gap.is_none() {
            return Recorded::default();
        }
        let text = |path: &Path| path.to_string_lossy().into_owned();
        changes.paths = first_paths.iter().map(|path| text(path)).collect();
        let skipped = footer.skipped.iter().take(Changes::MOST_PATHS);
        changes.skipped = skipped.map(|tree| text(footer.name_of(&tree.0, scope))).collect();
        changes.tracked = footer.gap.is_none();
        changes.undoable = changes.tracked && not_kept.is_none();

        let gap = footer.gap.iter().map(|why| format!("some may be missing, because {why}"));
        let not_kept = not_kept.map(|(count, first)| {
            let others = if count > 1 { format!(" and {} more", count - 1) } else { String::new() };
            let why = explain(footer.not_kept.as_ref());
            format!("the old content of {first:?}{others} was not kept, because {why}")
        });
        let recovered = (footer.is_recovered && has_entries).then(|| {
            "they were found after the host had died, so they include any later edits of the same files".into()
        });
        let notes = gap.chain(not_kept).chain(recovered).map(|note| format!("[changes] {note}"));
        Recorded { changes: Some(changes), notes: notes.collect() }
    }
}

fn explain(not_kept: Option<&NotKept>) -> String {
    match not_kept {
        Some(NotKept::OverTheLimit) => "it is more than changes.keep allows; raise that".into(),
        Some(NotKept::DiskFull) => {
            "the state's disk is nearly full; `tollrun gc` frees room".into()
        }
        Some(NotKept::Failed(error)) => format!("it could not be copied: {error}"),
        None => "it was changed in a way that could not be followed".into(),
    }
}
