//! The saved changes of one run.

use std::io::ErrorKind;
use std::path::PathBuf;

use crate::content::KeptContent;
use crate::diff;
use crate::error::ChangesError;
use crate::files::Files;
use crate::manifest::Manifest;
use crate::summary::{Change, Recorded, Tally};
use crate::undo::{UndoOptions, UndoPlan};

/// The saved changes of one run. The default is those of a run that has changed nothing.
#[derive(Debug, Default)]
pub struct ChangeSet {
    /// The run's directory in the store, and what it says.
    saved: Option<(PathBuf, Manifest)>,
}

impl ChangeSet {
    pub(crate) fn read(directory: PathBuf) -> Result<Self, ChangesError> {
        match Manifest::read(&directory) {
            Ok(manifest) => Ok(Self { saved: Some((directory, manifest)) }),
            Err(error) if error.kind() == ErrorKind::NotFound => Err(ChangesError::NotFound),
            Err(error) => Err(ChangesError::at(&directory)(error)),
        }
    }

    /// Each file and link that has changed, by path. Nothing in `.git` or in a skipped tree is among them.
    pub fn iter(&self) -> impl Iterator<Item = Change> {
        self.saved.iter().flat_map(|(_, Manifest { header, entries, .. })| {
            entries.iter().filter_map(|entry| Change::of(entry, &header.scope))
        })
    }

    /// What the run's completion says of them.
    pub fn summary(&self) -> Recorded {
        let Some((_, Manifest { header, entries, footer })) = &self.saved else {
            return Recorded::default();
        };
        let mut tally = Tally::default();
        for entry in entries {
            tally.add(entry, &header.scope);
        }
        tally.finish(footer, &header.scope)
    }

    /// A patch for `git apply`, in one piece for each change. Taking a piece reads files.
    ///
    /// A file that cannot be shown has a line that starts with `#`, and says why. Such a file is binary, is over
    /// 4 MiB, holds a secret, lies outside the workspace, or was not kept. The workspace itself need not exist any more.
    ///
    /// # Errors
    /// The workspace is there, but cannot be opened.
    pub fn diff(&self) -> Result<impl Iterator<Item = Vec<u8>>, ChangesError> {
        let opened = self.saved.as_ref().map(|(directory, Manifest { header, entries, .. })| {
            let workspace = header.scope.workspace();
            let files = match Files::new(workspace) {
                Err(error) if error.kind() == ErrorKind::NotFound => None,
                opened => Some(opened.map_err(ChangesError::at(workspace))?),
            };
            Ok(entries.iter().filter_map(move |entry| {
                diff::of(entry, &header.scope, KeptContent { directory, files: files.as_ref() })
            }))
        });
        Ok(opened.transpose()?.into_iter().flatten())
    }

    /// Works out how to put things back, and changes nothing. It waits while the store has another plan.
    ///
    /// # Errors
    /// [`Refused`](ChangesError::Refused) names the paths that have changed since, or that cannot be restored.
    pub fn plan_undo(&self, options: &UndoOptions) -> Result<UndoPlan<'_>, ChangesError> {
        UndoPlan::new(self.saved.as_ref().map(|(directory, it)| (directory.as_path(), it)), options)
    }
}
