//! Finds the paths that another run has touched at the same time.
//!
//! If two runs write one file, both may find the same content there when they end. Comparing that with the file
//! would then let an undo of the one wipe out the work of the other.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::journal::{self, Journal, Record};
use crate::manifest::{Header, Manifest};
use crate::node::{Time, time};

/// The times of files come from a coarser clock than those in a manifest.
const CLOCK_SLACK: Time = 2_000_000_000;

/// `directory` is that of the run that `manifest` belongs to.
pub(super) fn shared_paths(directory: &Path, manifest: &Manifest) -> io::Result<HashSet<PathBuf>> {
    let (own, mut shared) = (&manifest.header, HashSet::new());
    // After a crash, all that others did until the paths were examined looks like this run's own work.
    let own_end = if manifest.footer.is_recovered { own.examined } else { own.ended };
    let overlaps = |started: Time, ended: Time| started < own_end && ended > own.started;
    let mut add = |path: PathBuf| {
        if manifest.entry(&path).is_some() {
            shared.insert(path);
        }
    };
    for entry in fs::read_dir(directory.parent().unwrap_or(directory))? {
        let path = entry?.path();
        // Whatever cannot be read has just been removed, or is damaged.
        if path.with_extension("") == directory {
        } else if path.extension() == Some(OsStr::new(journal::EXTENSION)) {
            let _ = from_a_journal(&path, overlaps, &mut add);
        } else if let Ok(modified) = path.metadata().and_then(|it| it.modified())
            && time(modified).saturating_add(CLOCK_SLACK) > own.started
            && Header::read(&path).is_ok_and(|other| overlaps(other.started, other.ended))
            && let Ok(other) = Manifest::read(&path)
        {
            other.entries.into_iter().for_each(|entry| add(entry.path));
        }
    }
    Ok(shared)
}

fn from_a_journal(
    path: &Path,
    overlaps: impl Fn(Time, Time) -> bool,
    mut add: impl FnMut(PathBuf),
) -> io::Result<()> {
    let mut journal = Journal::open(path.to_owned())?;
    let is_in_use = journal.is_in_use();
    let ended = if is_in_use { Time::MAX } else { journal.modified()? };
    // A job starts at the very moment that its command ends. While it runs, its open files are not that command's alone.
    let head_start = Time::from(is_in_use);
    let mut is_overlapping = false;
    journal.replay(&path.file_stem().unwrap_or_default().to_string_lossy(), |record| match record {
        Record::Start(start) => {
            is_overlapping = overlaps(start.started.saturating_sub(head_start), ended);
        }
        Record::Found(path, _) | Record::NewName(path) if is_overlapping => add(path),
        _ => {}
    })
}
