//! Tells whether a protected path changed during a run.
//!
//! No mount can cover a path that did not exist at the start, or one that the host replaces meanwhile.
//! So each protected path is examined before the run and after it, and a difference becomes a note.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use tollrun_completion::Denial;
use tollrun_init::Zone;

use super::marks::Mark;
use super::rules::Rules;
use super::zones::ZoneMap;
use crate::linux::files::birth_of;

/// The protected paths, as they were at the start.
#[derive(Default)]
pub(crate) struct Snapshot {
    paths: Vec<Protected>,
    /// Paths in `allow_write` that did not exist, and so could not be granted.
    absent_grants: Vec<PathBuf>,
}

struct Protected {
    path: PathBuf,
    before: Option<Identity>,
    /// Whether a mount or the broker keeps the command from changing it. A change is then the host's own.
    is_guarded: bool,
}

struct Identity {
    /// The inode number and the time of creation. The number alone is used again at once.
    file: (u64, Option<SystemTime>),
    changed: (i64, i64),
}

impl Snapshot {
    pub(super) fn take(rules: &Rules, zones: &ZoneMap, is_enforced: bool) -> Self {
        let Rules { marks, reported, absent_grants, .. } = rules;
        let exposed = (reported.iter())
            .filter(|path| marks.reaches(path, Mark::AllowWrite) && !rules.is_unprotected(path));
        let examine = |path: &PathBuf| {
            let is_guarded = is_enforced && marks.zone(path) != Zone::Writable;
            let before = if zones.is_absent(path) { None } else { identity(path) };
            Protected { path: path.clone(), before, is_guarded }
        };
        Self { paths: exposed.map(examine).collect(), absent_grants: absent_grants.clone() }
    }

    /// Examines the paths again. The `harmless` ones are known to have changed only in harmless ways.
    pub(crate) fn notes(&self, denials: &[Denial], harmless: &[PathBuf]) -> Vec<String> {
        let changed = self.paths.iter().filter_map(|Protected { path, before, is_guarded }| {
            let what = match (before, identity(path)?) {
                (Some(before), now) if before.file != now.file => "was replaced",
                _ if harmless.contains(path) => return None,
                (None, _) => "appeared",
                (Some(before), now) if !is_guarded && before.changed != now.changed => "changed",
                _ => return None,
            };
            Some(format!("[sandbox] protected path {path:?} {what} during the run"))
        });
        let was_wanted = |grant: &&PathBuf| denials.iter().any(|it| grant.starts_with(&it.target));
        let absent = self.absent_grants.iter().filter(was_wanted).map(|path| {
            format!(
                "[sandbox] filesystem.allow_write has {path:?}, which must exist before the run"
            )
        });
        changed.chain(absent).collect()
    }
}

fn identity(path: &Path) -> Option<Identity> {
    let link = path.symlink_metadata().ok()?;
    let file = link.is_symlink().then(|| path.metadata().ok()).flatten().unwrap_or(link);
    Some(Identity {
        file: (file.ino(), birth_of(path)),
        changed: (file.ctime(), file.ctime_nsec()),
    })
}
