//! Recognises the trees that a build remakes, whose changes are neither kept nor counted.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use crate::files::Files;
use crate::git_index::is_in_a_git_directory;
use crate::scope::Scope;

pub(crate) struct SkipRules {
    patterns: Vec<Pattern>,
    /// The directories in which no marker was found, so that each is looked at once.
    unmarked: HashSet<PathBuf>,
}

enum Pattern {
    /// Every directory with this name.
    Name(PathBuf),
    /// Every directory that holds an entry with this name.
    Marker(PathBuf),
    Path(PathBuf),
}

impl SkipRules {
    pub(crate) fn new(patterns: &[String], scope: &Scope) -> Self {
        let parse = |text: &String| match text.trim_end_matches('/') {
            text if !text.contains('/') => Pattern::Name(text.into()),
            text => match text.strip_prefix("*/") {
                Some(marker) => Pattern::Marker(marker.into()),
                None => Pattern::Path(scope.workspace().join(text)),
            },
        };
        Self { patterns: patterns.iter().map(parse).collect(), unmarked: HashSet::new() }
    }

    /// Whether a directory at this path is skipped, whatever it holds.
    pub(crate) fn names(&self, directory: &Path) -> bool {
        self.patterns.iter().any(|pattern| match pattern {
            // A branch can have any name.
            Pattern::Name(name) => {
                directory.file_name() == Some(name.as_os_str()) && !is_in_a_git_directory(directory)
            }
            Pattern::Path(path) => path == directory,
            Pattern::Marker(_) => false,
        })
    }

    /// Whether this directory is skipped for what it holds. `is_new` says whether the run has made a path.
    pub(crate) fn marks(
        &mut self,
        directory: &Path,
        files: &Files,
        is_new: impl Fn(&Path) -> bool,
    ) -> bool {
        if self.unmarked.contains(directory) || is_in_a_git_directory(directory) {
            return false;
        }
        let is_marked = self.patterns.iter().any(|pattern| {
            let Pattern::Marker(name) = pattern else { return false };
            let marker = directory.join(name);
            // `python -m venv src` must not make the user's files in `src` disposable.
            matches!(files.find(&marker), Ok(Some(_))) && (is_new(directory) || !is_new(&marker))
        });
        if !is_marked {
            self.unmarked.insert(directory.to_owned());
        }
        is_marked
    }

    /// Has each directory looked at again, since it may have been replaced or have gained a marker.
    pub(crate) fn forget(&mut self) {
        self.unmarked.clear();
    }
}
