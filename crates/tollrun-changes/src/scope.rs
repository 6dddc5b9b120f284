//! The places whose changes are recorded.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::stored_path;

/// The places whose changes are recorded. Nothing outside them is read, and an undo writes nothing there.
///
/// All paths are absolute and hold no links. The nearest path that was named decides for all below it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[must_use]
pub struct Scope {
    #[serde(with = "stored_path")]
    workspace: PathBuf,
    boundaries: Vec<Boundary>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Boundary {
    #[serde(with = "stored_path")]
    path: PathBuf,
    included: bool,
}

impl Scope {
    /// No place at all. Changed paths are shown relative to `workspace`.
    pub fn new(workspace: impl Into<PathBuf>) -> Self {
        Self { workspace: workspace.into(), boundaries: Vec::new() }
    }

    /// Includes this path and all below it.
    pub fn with(mut self, path: impl Into<PathBuf>) -> Self {
        self.include(path.into());
        self
    }

    /// Leaves out this path and all below it.
    pub fn without(mut self, path: impl Into<PathBuf>) -> Self {
        self.boundaries.push(Boundary { path: path.into(), included: false });
        self
    }

    pub(crate) fn include(&mut self, path: PathBuf) {
        self.boundaries.push(Boundary { path, included: true });
    }

    pub(crate) fn workspace(&self) -> &Path {
        &self.workspace
    }

    pub(crate) fn contains(&self, path: &Path) -> bool {
        self.nearest(path).is_some_and(|boundary| boundary.included)
    }

    /// The top of the place that `path` is in. That is the workspace for every path in it.
    pub(crate) fn top_of(&self, path: &Path) -> &Path {
        match self.nearest(path) {
            Some(boundary) if !path.starts_with(&self.workspace) => &boundary.path,
            _ => &self.workspace,
        }
    }

    /// The directory around `path` in which nothing is included, if one was named.
    pub(crate) fn excluded_tree(&self, path: &Path) -> Option<&Path> {
        let tree = &self.nearest(path).filter(|boundary| !boundary.included)?.path;
        let reopens = |other: &Boundary| other.included && other.path.starts_with(tree);
        (!self.boundaries.iter().any(reopens)).then_some(tree)
    }

    /// Relative to the workspace if it lies in that, and else absolute.
    pub(crate) fn shown<'a>(&self, path: &'a Path) -> &'a Path {
        path.strip_prefix(&self.workspace).unwrap_or(path)
    }

    /// Of two that have the same path, the later one counts.
    fn nearest(&self, path: &Path) -> Option<&Boundary> {
        // This is asked for each path, and comparing bytes is many times faster than `Path::starts_with`.
        let bytes = path.as_os_str().as_encoded_bytes();
        let holds_it = |boundary: &&Boundary| {
            let top = boundary.path.as_os_str().as_encoded_bytes();
            top == b"/" || matches!(bytes.strip_prefix(top), Some([] | [b'/', ..]))
        };
        self.boundaries.iter().filter(holds_it).max_by_key(|it| it.path.as_os_str().len())
    }
}
