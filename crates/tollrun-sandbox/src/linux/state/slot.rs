//! Where a workspace's writes to package caches are kept.
//!
//! Two overlays must not be in use on one upper layer, so each run locks a slot. Slot 0 holds the lasting
//! copy. A run that finds it busy takes a later slot, which is merged into it when both are free. Until
//! then, each run has the other slots below its own, since a session's job may hold one for hours.

use std::fs::{self, File, Permissions, TryLockError};
use std::io;
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};

use rustix::fs::XattrFlags;
use tollrun_init::MAX_LOWER_LAYERS;
use tollrun_spawn::unix::{make_accessible, remove_tree};

use super::directories::make_directories;

/// Only this many of the first slots are seen by all runs. The host's own directory is one more layer.
const MOST_STACKED: usize = MAX_LOWER_LAYERS - 1;
/// The attribute of a directory that replaces the one below it.
const OPAQUE: &str = "user.overlay.opaque";

pub(crate) struct Slot {
    directory: PathBuf,
    lock: File,
    /// Whether another slot was merged into it when it was taken.
    pub(crate) has_merged: bool,
}

impl Slot {
    /// Locks the first free slot among one workspace's caches.
    pub(crate) fn take(caches: &Path) -> io::Result<Self> {
        let mut number = 0;
        let mut slot = loop {
            make_directories(&caches.join(number.to_string()))?;
            match Self::try_take(caches, number)? {
                Some(slot) => break slot,
                None => number += 1,
            }
        };
        if number == 0 {
            for number in
                (1..).take_while(|number: &usize| caches.join(number.to_string()).exists())
            {
                if let Some(other) = Self::try_take(caches, number)?
                    && let layer = other.directory.join("upper")
                    && layer.exists()
                {
                    merge(&layer, &ensure_directory(slot.directory.join("upper"))?);
                    slot.has_merged = true;
                }
            }
        }
        Ok(slot)
    }

    fn try_take(caches: &Path, number: usize) -> io::Result<Option<Self>> {
        let directory = caches.join(number.to_string());
        let lock = File::open(&directory)?;
        match lock.try_lock() {
            Ok(()) => Ok(Some(Self { directory, lock, has_merged: false })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    /// Where the writes to the host's `path` go.
    pub(crate) fn upper(&self, path: &Path) -> io::Result<PathBuf> {
        let upper = mirror(&self.directory.join("upper"), path);
        if !upper.exists() {
            // An overlay shows the upper directory's owner and mode.
            let original = path.ancestors().find_map(|path| path.metadata().ok());
            make_directories(&upper)?;
            if let Some(original) = original {
                fs::set_permissions(&upper, Permissions::from_mode(original.mode() | 0o700))?;
                // Only root can, and only root needs to.
                let _ = chown(&upper, Some(original.uid()), None);
            }
        }
        Ok(upper)
    }

    /// Where other runs' writes to it lie, from the newest layer.
    pub(crate) fn below(&self, path: &Path) -> Vec<PathBuf> {
        let slots =
            (0..MOST_STACKED).map(|number| self.directory.with_file_name(number.to_string()));
        let others = slots.take_while(|slot| slot.exists()).filter(|slot| *slot != self.directory);
        let layers = others.map(|slot| mirror(&slot.join("upper"), path)).filter(|it| it.is_dir());
        let mut layers: Vec<PathBuf> = layers.collect();
        layers.reverse();
        layers
    }

    /// The previous run's work directories, if any remain.
    pub(crate) fn trash(&self) -> Option<Trash> {
        self.directory.join("trash-0").exists().then(|| Trash(self.directory.clone()))
    }

    /// The mount point of the run's nth overlay.
    pub(crate) fn mount_point(&self, nth: usize) -> PathBuf {
        self.directory.join(format!("merged-{nth}"))
    }

    /// The work directory of the run's nth overlay.
    pub(crate) fn work(&self, nth: usize) -> PathBuf {
        self.directory.join(format!("work-{nth}"))
    }

    /// Makes the mount point and a new work directory for the run's nth overlay.
    pub(crate) fn prepare_to_mount(&self, nth: usize) -> io::Result<()> {
        // A volatile overlay leaves a mark that would stop the next mount.
        let (work, trash) = (self.work(nth), self.directory.join(format!("trash-{nth}")));
        if fs::rename(&work, &trash).is_err() {
            remove_tree(&trash);
            remove_tree(&work);
        }
        make_directories(&work).and_then(|()| make_directories(&self.mount_point(nth)))
    }
}

/// The work directories of a slot's previous run.
pub(crate) struct Trash(PathBuf);

impl Trash {
    /// Removing a directory can wait for the disk, so no run should wait for this. If the next run comes first, it
    /// removes what is in its way.
    pub(crate) fn empty(&self) {
        let trash = (0..).map(|nth: usize| self.0.join(format!("trash-{nth}")));
        trash.take_while(|trash| trash.exists()).for_each(|trash| {
            // An overlay usually leaves only this file, and removing it by name spares a search.
            let mark = trash.join("work/incompat/volatile/dirty");
            let mut directories = mark.ancestors().skip(1).take(4);
            if fs::remove_file(&mark).is_err() || directories.any(|it| fs::remove_dir(it).is_err())
            {
                remove_tree(&trash);
            }
        });
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        // Closing is not enough while a process that is being spawned has a copy.
        let _ = self.lock.unlock();
    }
}

/// Where a layer keeps its version of the host's `path`.
fn mirror(layer: &Path, path: &Path) -> PathBuf {
    layer.join(path.strip_prefix("/").unwrap_or(path))
}

fn ensure_directory(directory: PathBuf) -> io::Result<PathBuf> {
    make_directories(&directory).map(|()| directory)
}

/// Moves one upper layer into another. A command made these files, so no link is followed.
///
/// It is a cache: what cannot be moved is dropped, and fetched again.
fn merge(layer: &Path, into: &Path) {
    let mut pending = vec![(layer.to_owned(), into.to_owned())];
    while let Some((from, into)) = pending.pop() {
        for entry in fs::read_dir(&from).into_iter().flatten().flatten() {
            let (source, target) = (entry.path(), into.join(entry.file_name()));
            let Ok(kind) = entry.file_type() else { continue };
            // Go, for one, makes its directories read-only.
            let (is_directory, meets_directory) =
                (make_accessible(&source), make_accessible(&target));
            if is_directory && meets_directory && !is_opaque(&source) {
                pending.push((source, target));
                continue;
            }
            if meets_directory {
                remove_tree(&target);
            } else if fs::remove_file(&target).is_ok() && is_directory {
                // What was there has hidden the host's directory of this name.
                let _ = rustix::fs::lsetxattr(&source, OPAQUE, b"y", XattrFlags::empty());
            }
            // A whiteout with nothing left to hide would show up in listings.
            let on_the_host = Path::new("/").join(source.strip_prefix(layer).unwrap_or(&source));
            if !kind.is_char_device() || on_the_host.symlink_metadata().is_ok() {
                let _ = fs::rename(source, target);
            }
        }
    }
    remove_tree(layer);
}

fn is_opaque(directory: &Path) -> bool {
    rustix::fs::lgetxattr(directory, OPAQUE, &mut [0_u8; 1]).is_ok()
}
