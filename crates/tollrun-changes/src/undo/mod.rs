//! Puts back what a manifest says was there.
//!
//! [`plan`] compares each path with the manifest, and refuses before anything is changed. [`apply`] then makes
//! the changes, and tells a recorder of each, as the sandbox does for a command. Each step is passed over if its
//! path is already as it was, so an undo that was interrupted is finished by planning it again.

mod apply;
mod moved_trees;
mod options;
mod overlap;
mod plan;
mod refusal;

use std::fmt;
use std::path::Path;

use crate::error::ChangesError;
use crate::manifest::Manifest;
use crate::recorder::Recorder;
use crate::summary::Change;
pub use options::UndoOptions;
use plan::Plan;

/// What an undo would do. No other can be planned in the same store until this is dropped.
pub struct UndoPlan<'a> {
    plan: Option<Plan<'a>>,
}

impl<'a> UndoPlan<'a> {
    pub(crate) fn new(
        saved: Option<(&'a Path, &'a Manifest)>,
        options: &UndoOptions,
    ) -> Result<Self, ChangesError> {
        let plan = saved.map(|(directory, manifest)| Plan::new(directory, manifest, options));
        Ok(Self { plan: plan.transpose()? })
    }

    /// What it would do to files and links outside `.git`.
    pub fn iter(&self) -> impl Iterator<Item = Change> {
        self.plan
            .iter()
            .flat_map(|plan| plan.steps.iter().filter_map(|it| Change::of(it, plan.scope())))
    }

    /// Notes for a person on what it would do that [`iter`](Self::iter) does not list, and on what it would leave as it is.
    pub fn notes(&self) -> Vec<String> {
        self.plan.as_ref().map(notes_for_a_dry_run).unwrap_or_default()
    }

    /// Carries it out, and gives notes on what it has left. `recorder` must not have begun, and is the caller's to finish.
    ///
    /// # Errors
    /// A file could not be written. The rest is not tried. Planning again finishes the undo.
    pub fn apply(self, recorder: &Recorder) -> Result<Vec<String>, ChangesError> {
        self.plan.map_or(Ok(Vec::new()), |plan| apply::apply(&plan, recorder))
    }
}

fn notes_for_a_dry_run(plan: &Plan<'_>) -> Vec<String> {
    let changes_git = plan.steps.iter().any(|step| step.is_in_a_git_directory(plan.scope()));
    let git = changes_git.then(|| ".git would be restored too".to_owned());
    let count = plan.moved_trees.len();
    let moved_trees = (count > 0).then(|| format!("skipped trees that would move back: {count}"));
    git.into_iter().chain(moved_trees).chain(plan.notes.iter().cloned()).collect()
}

impl fmt::Debug for UndoPlan<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}
