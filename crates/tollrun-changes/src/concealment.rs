//! The names to show for paths that may hold a secret.
//!
//! Secrets are stored nowhere. So a run looks for them when it finishes, and saves a name without them beside each
//! such path. An undo takes those names over.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use tollrun_scrub::Secrets;

use crate::manifest::Manifest;
use crate::scope::Scope;

/// It stands for each part of a path that a run has named, if that cannot be checked for secrets.
const WITHHELD: &str = "[withheld]";

/// What a recording knows of its secrets.
#[derive(Clone, Default)]
pub(crate) enum Concealment {
    /// The run has none.
    #[default]
    Nothing,
    Secrets(Secrets),
    /// It is an undo, and these are from the run that it undoes.
    Inherited(ConcealedNames),
    /// The run had some, but they were lost when its host died.
    Unknown,
}

impl Concealment {
    /// The name to show in place of this path, if its own must not be shown. `is_new` says whether the run has
    /// created a path.
    pub(crate) fn name_for(
        &self,
        path: &Path,
        scope: &Scope,
        is_new: impl Fn(&Path) -> bool,
    ) -> Option<PathBuf> {
        match self {
            Self::Nothing => None,
            Self::Secrets(secrets) => {
                let name = scope.shown(path).to_string_lossy();
                Some(secrets.scrub(&name)).filter(|it| *it != name).map(PathBuf::from)
            }
            Self::Inherited(names) => names.get(path),
            Self::Unknown => {
                let old_part = path.ancestors().filter(|it| is_new(it)).last()?.parent()?;
                let new_parts = path.strip_prefix(old_part).ok()?.iter();
                Some(
                    scope
                        .shown(old_part)
                        .iter()
                        .chain(new_parts.map(|_| WITHHELD.as_ref()))
                        .collect(),
                )
            }
        }
    }
}

/// The name that a manifest has for each concealed path, and for the directories above it that hold the secret.
#[derive(Clone, Default)]
pub(crate) struct ConcealedNames(HashMap<PathBuf, PathBuf>);

impl ConcealedNames {
    pub(crate) fn of(manifest: &Manifest) -> Self {
        let (scope, mut names) = (&manifest.header.scope, Self::default());
        for entry in &manifest.entries {
            if let Some(name) = &entry.concealed {
                names.add(&entry.path, Path::new(name), scope);
            }
        }
        for tree in &manifest.footer.concealed_trees {
            names.add(&tree.path, Path::new(&tree.name), scope);
        }
        names
    }

    fn add(&mut self, path: &Path, name: &Path, scope: &Scope) {
        self.0.insert(path.to_owned(), name.to_owned());
        for (path, name) in path.ancestors().zip(name.ancestors()).skip(1) {
            if scope.shown(path).starts_with(name) || self.0.contains_key(path) {
                break;
            }
            self.0.insert(path.to_owned(), name.to_owned());
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The name to show for a path that is concealed, or that lies in a directory that is.
    pub(crate) fn get(&self, path: &Path) -> Option<PathBuf> {
        path.ancestors().find_map(|above| {
            Some(self.0.get(above)?.iter().chain(path.strip_prefix(above).ok()?).collect())
        })
    }
}
