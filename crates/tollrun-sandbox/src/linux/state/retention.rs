//! Removes what the sandbox keeps in the state directory: caches, and quarantined files.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use tollrun_spawn::unix::remove_tree;
use tollrun_spawn::{TrimOptions, Trimmed};

use super::directories::CACHES;
use super::quarantine;

/// A directory that is removed as a whole.
struct Kept {
    path: PathBuf,
    used: SystemTime,
    /// A cache can be fetched again. A quarantined file may be the only copy, so only its age counts.
    is_cache: bool,
}

pub(crate) fn remove_unused(state: &Path, since: SystemTime) {
    for kept in all(state).iter().filter(|kept| kept.used < since) {
        if let Some(_lock) = kept.lock() {
            remove_tree(&kept.path);
        }
    }
}

pub(crate) fn trim(state: &Path, options: &TrimOptions) -> Trimmed {
    let all: Vec<(u64, Kept)> = all(state).into_iter().map(|kept| (kept.bytes(), kept)).collect();
    let mut trimmed = Trimmed::default();
    trimmed.kept_bytes = all.iter().map(|(bytes, _)| bytes).sum();
    let (unused, used): (Vec<_>, Vec<_>) =
        all.into_iter().partition(|(_, kept)| kept.used < options.unused_since);
    for (bytes, kept) in unused.into_iter().chain(used) {
        let is_too_much = kept.is_cache && trimmed.kept_bytes > options.most_bytes;
        let is_due = kept.used < options.unused_since || is_too_much;
        let Some(_lock) = is_due.then(|| kept.lock()).flatten() else { continue };
        remove_tree(&kept.path);
        if !kept.path.exists() {
            trimmed.kept_bytes -= bytes;
            // An empty directory of caches is not counted, since every workspace has one.
            trimmed.removed += u64::from(bytes > 0);
            trimmed.removed_bytes += bytes;
        }
    }
    trimmed
}

fn all(state: &Path) -> Vec<Kept> {
    let oldest_first = |directory: &str| {
        let entries = fs::read_dir(state.join(directory)).into_iter().flatten().flatten();
        let kept = entries.filter_map(|entry| {
            let used = entry.metadata().ok()?.modified().ok()?;
            Some(Kept { path: entry.path(), used, is_cache: directory == CACHES })
        });
        let mut kept: Vec<Kept> = kept.collect();
        kept.sort_by_key(|kept| kept.used);
        kept
    };
    [CACHES, quarantine::DIRECTORY].into_iter().flat_map(oldest_first).collect()
}

impl Kept {
    /// `None` if a run is using it.
    fn lock(&self) -> Option<File> {
        File::open(&self.path).ok().filter(|directory| directory.try_lock().is_ok())
    }

    /// The size of the files that can be listed, less their holes. No link is followed.
    fn bytes(&self) -> u64 {
        let (mut bytes, mut pending) = (0, vec![self.path.clone()]);
        while let Some(directory) = pending.pop() {
            for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
                match entry.metadata() {
                    Ok(found) if found.is_dir() => pending.push(entry.path()),
                    Ok(found) => bytes += found.len().min(found.blocks() * 512),
                    Err(_) => {}
                }
            }
        }
        bytes
    }
}
