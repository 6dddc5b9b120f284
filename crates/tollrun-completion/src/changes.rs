//! What a run did to the files that it could write.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::optional_key::present;

/// How many paths the one-line form names.
const NAMED_IN_A_LINE: usize = 3;

/// The net effect of a run on the files that it could write.
///
/// Counts and paths are of files and symbolic links, outside `.git` and the skipped trees. It displays as one
/// line, which may hold any character that a path can.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Changes {
    /// How many were not there before.
    pub created: u64,
    /// How many have another content, mode or target.
    pub modified: u64,
    /// How many are gone.
    pub deleted: u64,
    /// The [first](Self::MOST_PATHS) of them, relative to the workspace if they lie in that.
    pub paths: Vec<String>,
    /// Whether anything in `.git` has changed.
    pub git: bool,
    /// The first of the trees that the run has written in, and that `changes.skip` covers.
    pub skipped: Vec<String>,
    /// Whether all that an undo needs was kept.
    pub undoable: bool,
    /// Whether every change was seen. If not, anything else may have changed too.
    pub tracked: bool,
}

impl Changes {
    /// Neither list is longer.
    pub const MOST_PATHS: usize = 20;

    /// For a run that nothing has watched.
    pub fn unknown() -> Self {
        Self::default()
    }

    /// Whether nothing at all is known.
    pub fn is_unknown(&self) -> bool {
        *self == Self::unknown()
    }
}

impl fmt::Display for Changes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_unknown() {
            return f.write_str("not tracked");
        }
        let counts =
            [(self.created, "created"), (self.modified, "modified"), (self.deleted, "deleted")];
        let counts = counts
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, how)| format!("{count} {how}"));
        let counts = counts.collect::<Vec<String>>().join(", ");
        let mut parts = Vec::from_iter(
            (!counts.is_empty()).then(|| format!("{counts} ({})", first_of(&self.paths))),
        );
        parts.extend(self.git.then(|| ".git changed".to_owned()));
        parts.extend(
            (!self.skipped.is_empty()).then(|| format!("not kept: {}", first_of(&self.skipped))),
        );
        if parts.is_empty() {
            parts.push("only directories".to_owned());
        }
        parts.extend((!self.tracked).then(|| "perhaps more".to_owned()));
        parts.extend((!self.undoable).then(|| "NOT undoable".to_owned()));
        f.write_str(&parts.join("; "))
    }
}

fn first_of(paths: &[String]) -> String {
    match paths.split_at_checked(NAMED_IN_A_LINE) {
        Some((first, [_, ..])) => first.join(", ") + ", …",
        _ => paths.join(", "),
    }
}

/// What the run changed in the places that it could write. It has no counts if nothing is known.
#[derive(Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct ChangesRecord {
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    created: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    modified: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    deleted: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    paths: Option<Vec<String>>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    git: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    skipped: Vec<String>,
    undoable: bool,
    /// It is present only as false.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    tracked: Option<bool>,
}

impl From<Changes> for ChangesRecord {
    fn from(changes: Changes) -> Self {
        let is_known = !changes.is_unknown();
        Self {
            created: is_known.then_some(changes.created),
            modified: is_known.then_some(changes.modified),
            deleted: is_known.then_some(changes.deleted),
            paths: is_known.then_some(changes.paths),
            git: changes.git,
            skipped: changes.skipped,
            undoable: changes.undoable,
            tracked: (!changes.tracked).then_some(false),
        }
    }
}

impl From<ChangesRecord> for Changes {
    fn from(record: ChangesRecord) -> Self {
        Self {
            created: record.created.unwrap_or(0),
            modified: record.modified.unwrap_or(0),
            deleted: record.deleted.unwrap_or(0),
            paths: record.paths.unwrap_or_default(),
            git: record.git,
            skipped: record.skipped,
            undoable: record.undoable,
            tracked: record.tracked.unwrap_or(true),
        }
    }
}
