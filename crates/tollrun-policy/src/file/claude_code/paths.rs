//! Claude Code's two ways to write a path.
//!
//! | written | in `sandbox` | in a permission rule |
//! |---|---|---|
//! | `//x` | absolute | absolute |
//! | `/x` | absolute | from the root of the settings |
//! | `~/x` | from the home directory | from the home directory |
//! | `./x` | from the root of the settings | from the workspace |
//! | `x` | from the root of the settings | at any depth in the workspace |

use std::path::{Path, PathBuf};

use crate::PathRule;
use crate::file::sandbox_runtime::{is_glob, without_last_stars};

/// The directory that relative paths start from: the project for a project's settings, and
/// otherwise the directory of the file. Settings that came from text have none, and use the
/// workspace.
pub(super) struct Root {
    directory: Option<PathBuf>,
}

impl Root {
    pub(super) fn of(file: Option<&Path>) -> Self {
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let home = std::env::home_dir().map(|home| real(&home));
        let directory =
            file.and_then(Path::parent).map(|directory| match directory.parent().map(real) {
                Some(project)
                    if directory.ends_with(".claude") && Some(&project) != home.as_ref() =>
                {
                    project
                }
                _ => real(directory),
            });
        Self { directory }
    }

    pub(super) fn sandbox_paths(&self, rule: PathRule, written: &str) -> Vec<PathBuf> {
        if written.starts_with(['/', '~']) {
            vec![tidy(written)]
        } else {
            self.below(rule, written)
        }
    }

    pub(super) fn permission_paths(&self, rule: PathRule, written: &str) -> Vec<PathBuf> {
        if let Some(relative) = written.strip_prefix('/').filter(|it| !it.starts_with('/')) {
            return self.below(rule, relative);
        }
        let path = tidy(written);
        let is_bare_name = path.iter().count() == 1 && !written.starts_with(['/', '~']);
        if is_bare_name && restricts(rule) && path != Path::new(".") && path != Path::new("**") {
            // The plain name is kept, since it also covers a file that does not exist yet.
            return vec![path.clone(), Path::new("**").join(path)];
        }
        vec![path]
    }

    /// Resolves a path against the root. A denial is also applied relative to the workspace,
    /// because the workspace may be another copy of the same project.
    fn below(&self, rule: PathRule, relative: &str) -> Vec<PathBuf> {
        let in_workspace = tidy(&format!("./{relative}"));
        let Some(root) = &self.directory else { return vec![in_workspace] };
        let root = if restricts(rule) { escaped(root) } else { root.clone() };
        let in_root = root.join(&in_workspace).components().collect();
        if restricts(rule) { vec![in_root, in_workspace] } else { vec![in_root] }
    }
}

fn restricts(rule: PathRule) -> bool {
    matches!(rule, PathRule::DenyRead | PathRule::DenyWrite)
}

/// Removes doubled slashes, and a trailing `/` or `/**`.
fn tidy(written: &str) -> PathBuf {
    without_last_stars(Path::new(written)).components().collect()
}

/// Escapes glob characters, so that a directory named `[old]` is not taken for a pattern.
fn escaped(directory: &Path) -> PathBuf {
    match directory.to_str().filter(|_| is_glob(directory)) {
        Some(text) => text.replace('[', "[[]").replace('*', "[*]").replace('?', "[?]").into(),
        None => directory.to_owned(),
    }
}
