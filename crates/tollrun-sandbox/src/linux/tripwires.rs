//! Notes on what no mount can cover: paths that did not exist at the start, or were replaced.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use tollrun_completion::Denial;

use super::rules::Rules;
use super::zones::{Mark, Zone};

pub(super) struct Tripwires {
    wires: Vec<Wire>,
    absent_grants: Vec<PathBuf>,
}

struct Wire {
    path: PathBuf,
    before: Option<Identity>,
    /// Whether a mount keeps the command from changing it. A change is then the host's own.
    mounted: bool,
}

struct Identity {
    /// With the time, since inode numbers are used again at once.
    file: (u64, Option<SystemTime>),
    changed: (i64, i64),
}

impl Tripwires {
    pub(super) fn set(rules: &Rules, isolated: bool) -> Self {
        let Rules { marks, reported, absent_grants, .. } = rules;
        let exposed = (reported.iter())
            .filter(|path| marks.reaches(path, Mark::AllowWrite) && !rules.is_unprotected(path));
        let wire = |path: &PathBuf| {
            let mounted = isolated && marks.zone(path) != Zone::Writable;
            Wire { path: path.clone(), before: identity(path), mounted }
        };
        Self { wires: exposed.map(wire).collect(), absent_grants: absent_grants.clone() }
    }

    pub(super) fn notes(&self, denials: &[Denial]) -> Vec<String> {
        let tripped = self.wires.iter().filter_map(|Wire { path, before, mounted }| {
            let what = match (before, identity(path)?) {
                (None, _) => "appeared",
                (Some(before), now) if before.file != now.file => "was replaced",
                (Some(before), now) if !mounted && before.changed != now.changed => "changed",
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
        tripped.chain(absent).collect()
    }
}

fn identity(path: &Path) -> Option<Identity> {
    let link = path.symlink_metadata().ok()?;
    let file = link.is_symlink().then(|| path.metadata().ok()).flatten().unwrap_or(link);
    Some(Identity {
        file: (file.ino(), file.created().ok()),
        changed: (file.ctime(), file.ctime_nsec()),
    })
}
