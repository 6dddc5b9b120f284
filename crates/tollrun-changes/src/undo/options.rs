//! What a caller can choose about an undo.

use std::path::{Path, PathBuf};

/// What to undo, and at what price. By default that is everything, and only if nothing is lost.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct UndoOptions {
    paths: Vec<PathBuf>,
    force: bool,
}

impl UndoOptions {
    /// The default.
    pub fn new() -> Self {
        Self::default()
    }

    /// Undoes only what is at or below the paths that are added. Each is relative to the workspace, or absolute.
    pub fn with_path(mut self, path: impl Into<PathBuf>) -> Self {
        self.paths.push(path.into());
        self
    }

    /// Overwrites what has changed since, and passes over what cannot be restored.
    pub fn with_force(self, force: bool) -> Self {
        Self { force, ..self }
    }

    /// The paths that were added.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.paths.iter().map(PathBuf::as_path)
    }

    /// Whether it is forced.
    pub fn force(&self) -> bool {
        self.force
    }
}
