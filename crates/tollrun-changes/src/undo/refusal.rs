//! What stands in the way of an undo, in words.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

const MOST_NAMED: usize = 20;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Obstacle {
    ChangedSince,
    SharedWithAnotherRun,
    NotKept,
    OnlyCopy,
    Unreachable,
}

/// The paths that each obstacle applies to, as they may be shown.
#[derive(Default)]
pub(super) struct Obstacles(BTreeMap<Obstacle, Vec<PathBuf>>);

impl Obstacles {
    pub(super) fn add(&mut self, obstacle: Obstacle, name: &Path) {
        self.0.entry(obstacle).or_default().push(name.to_owned());
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Why an undo that is not forced is refused.
    pub(super) fn refusal(&self) -> String {
        let all: Vec<String> =
            self.0.iter().map(|(obstacle, paths)| describe(*obstacle, paths)).collect();
        let overwrites = self.0.keys().any(|it| *it < Obstacle::NotKept);
        let forced = if overwrites { "overwrite later work" } else { "restore the rest" };
        format!(
            "nothing was undone. {}. Choose other paths, or force the undo to {forced}",
            all.join(". ")
        )
    }

    /// What a forced undo has to pass over.
    pub(super) fn notes(&self) -> impl Iterator<Item = String> {
        let passed_over = self.0.range(Obstacle::NotKept..);
        passed_over.map(|(obstacle, paths)| {
            format!("[undo] it is incomplete. {}", describe(*obstacle, paths))
        })
    }
}

fn describe(obstacle: Obstacle, paths: &[PathBuf]) -> String {
    let what = match obstacle {
        Obstacle::ChangedSince => "Changed since the run",
        Obstacle::SharedWithAnotherRun => "Changed by another run at the same time",
        Obstacle::NotKept => "Not kept, or no longer intact",
        Obstacle::OnlyCopy => "The only copy of a moved file that would not get its old name back",
        Obstacle::Unreachable => "Out of reach",
    };
    format!("{what}: {}", list(paths))
}

pub(super) fn list(paths: &[PathBuf]) -> String {
    let named: Vec<String> =
        paths.iter().take(MOST_NAMED).map(|path| format!("{path:?}")).collect();
    match paths.len() - named.len() {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}
