//! A second record, outside the database, of how far each id has come.
//!
//! SQLite takes a damaged write-ahead log for one that a crash cut short, and silently drops the
//! transactions from there on. A damaged index can hide a row just as silently. Either would let an
//! id run again. So each id has a marker file, and the database must never be behind it.
//!
//! A marker is advanced only after the database has synced, so it needs no sync of its own. It can
//! be behind, which proves nothing, but only damage can put it ahead.
//!
//! A loss of power can put the marker of an unsynced attempt ahead too. So those markers are in a
//! directory of their own for each boot of the machine, and only the current boot's count.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, DirEntry, File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use sha2::{Digest, Sha256};
use tollrun_completion::Status;

use super::durability::{Durability, boot_id};

/// `1` is the version of the layout.
const DIRECTORY: &str = "markers/1";
/// It has a directory for each boot, which is laid out like [`DIRECTORY`].
const UNSYNCED: &str = "unsynced";
/// A file with the highest sequence number that was ever marked, and a checksum of that number.
const LATEST: &str = "latest";
/// An empty file that exists from when damage is found until the damaged ids are forgotten.
const DAMAGE_FOUND: &str = "damage-found";
const NAME_LENGTH: usize = 32;

/// How far an id has come: `2n` once its attempt `n` may start, and `2n + 1` once that has settled.
///
/// A marker stores the number as the file's length. That takes no room on a full disk, and changes atomically.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Progress {
    level: u64,
}

impl Progress {
    pub(super) fn of(status: &Status) -> Self {
        let started = 2 * u64::from(status.details().attempt.get());
        let level = match status {
            Status::Settled(_) => started + 1,
            // The intent to start is the first record that names the output.
            Status::Running(it) if it.details().artifact_ref.is_some() => started,
            // A claim shows only that the attempt before has settled.
            Status::Running(_) => started - 1,
        };
        Self { level }
    }

    /// Limits the progress of an id to what concerns one of its attempts.
    pub(super) fn of_attempt(self, attempt: u32) -> Self {
        let started = 2 * u64::from(attempt);
        if self.level < started {
            Self::default()
        } else {
            Self { level: self.level.min(started + 1) }
        }
    }

    /// Whether this shows something that happened, and that `recorded` does not show.
    pub(super) fn is_ahead_of(self, recorded: Self) -> bool {
        // Level 1 is the first claim, which is not synced and so proves nothing.
        self.level > recorded.level.max(1)
    }
}

/// The directory of one ledger's markers.
pub(super) struct Markers {
    directory: PathBuf,
    of_this_boot: PathBuf,
}

/// What a marker says.
pub(super) struct MarkerState {
    pub(super) progress: Progress,
    pub(super) advanced_at: SystemTime,
}

/// An open marker. If its id is forgotten meanwhile, advancing it does not bring it back.
pub(super) struct Marker {
    file: File,
}

impl Markers {
    pub(super) fn new(ledger: &Path) -> Self {
        let directory = ledger.join(DIRECTORY);
        let of_this_boot = directory.join(UNSYNCED).join(boot_id().unwrap_or("unknown"));
        Self { directory, of_this_boot }
    }

    fn directory_for(&self, attempt: Durability) -> &Path {
        match attempt {
            Durability::PowerLoss => &self.directory,
            Durability::ProcessCrash => &self.of_this_boot,
        }
    }

    /// The file name of an id's marker. An id may hold any character, so the name is the first half
    /// of its SHA-256.
    pub(super) fn name_of(id: &str) -> String {
        let digest = Sha256::digest(id);
        let start = digest.iter().take(16).fold(0, |it: u128, &byte| it << 8 | u128::from(byte));
        format!("{start:0NAME_LENGTH$x}")
    }

    /// Makes the directory, and says whether it was missing.
    pub(super) fn create_directory(&self) -> io::Result<bool> {
        if self.directory.is_dir() {
            return Ok(false);
        }
        create_private(&self.directory).map(|()| true)
    }

    /// Opens the id's marker, or makes it. Call it under the database's write lock, which orders
    /// it with the forgetting of that id.
    pub(super) fn open(&self, id: &str, attempt: Durability) -> io::Result<Marker> {
        let directory = self.directory_for(attempt);
        let path = directory.join(Self::name_of(id));
        match writable().open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                create_private(directory).and_then(|()| writable().open(&path))
            }
            opened => opened,
        }
        .map(|file| Marker { file })
    }

    /// Reads the marker with this [name](Self::name_of), if it exists. Of two, it gives the one that is ahead.
    pub(super) fn read(&self, name: &str) -> io::Result<Option<MarkerState>> {
        let both = [read_in(&self.directory, name)?, read_in(&self.of_this_boot, name)?];
        Ok(both.into_iter().flatten().max_by_key(|marker| marker.progress))
    }

    /// What cannot be removed is tried again next time.
    pub(super) fn remove_earlier_boots(&self) {
        let boots = entries_of(&self.directory.join(UNSYNCED)).into_iter().flatten();
        for boot in boots.map(|entry| entry.path()).filter(|it| *it != self.of_this_boot) {
            let _ = fs::remove_dir_all(boot);
        }
    }

    pub(super) fn progress(&self, id: &str) -> io::Result<Progress> {
        Ok(self.read(&Self::name_of(id))?.map(|marker| marker.progress).unwrap_or_default())
    }

    pub(super) fn remove(&self, name: &str) -> io::Result<()> {
        unless_missing(fs::remove_file(self.of_this_boot.join(name)))?;
        unless_missing(fs::remove_file(self.directory.join(name))).map(drop)
    }

    /// The name of every marker.
    pub(super) fn names(&self) -> io::Result<BTreeSet<String>> {
        let entries = entries_of(&self.directory)?.chain(entries_of(&self.of_this_boot)?);
        let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
        Ok(names.filter(|name| name.len() == NAME_LENGTH).collect())
    }

    /// The highest sequence number that the database must have. It is 0 if that cannot be told.
    pub(super) fn latest(&self) -> i64 {
        latest_in(&self.directory).max(latest_in(&self.of_this_boot))
    }

    /// Raises [`Self::latest`] to `sequence`. Two processes may write at once, without a lock. The
    /// result is then a lower number, or a line that fails its checksum. Either can miss damage,
    /// but neither reports any falsely.
    pub(super) fn raise_latest(&self, sequence: i64, attempt: Durability) -> io::Result<()> {
        let directory = self.directory_for(attempt);
        if sequence <= latest_in(directory) {
            return Ok(());
        }
        let (file, line) = (writable().open(directory.join(LATEST))?, latest_line(sequence));
        file.write_all_at(line.as_bytes(), 0)?;
        if file.metadata()?.len() > line.len() as u64 {
            file.set_len(line.len() as u64)?;
        }
        Ok(())
    }

    /// When damage was first found. `None` if none is known.
    pub(super) fn damage_found_at(&self) -> Option<SystemTime> {
        self.directory.join(DAMAGE_FOUND).metadata().and_then(|it| it.modified()).ok()
    }

    pub(super) fn clear_damage(&self) -> io::Result<()> {
        unless_missing(fs::remove_file(self.directory.join(DAMAGE_FOUND))).map(drop)
    }

    /// Notes that damage was found. An earlier note keeps its time.
    pub(super) fn note_damage(&self) -> io::Result<()> {
        self.create_directory()?;
        writable().open(self.directory.join(DAMAGE_FOUND)).map(drop)
    }
}

impl Marker {
    pub(super) fn advance(&self, progress: Progress) -> io::Result<()> {
        if progress.is_ahead_of(Progress { level: self.file.metadata()?.len() }) {
            self.file.set_len(progress.level)?;
        }
        Ok(())
    }
}

fn create_private(directory: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(directory)
}

fn read_in(directory: &Path, name: &str) -> io::Result<Option<MarkerState>> {
    let Some(file) = unless_missing(directory.join(name).metadata())? else {
        return Ok(None);
    };
    Ok(Some(MarkerState {
        progress: Progress { level: file.len() },
        advanced_at: file.modified()?,
    }))
}

fn entries_of(directory: &Path) -> io::Result<impl Iterator<Item = DirEntry> + use<>> {
    Ok(unless_missing(fs::read_dir(directory))?.into_iter().flatten().flatten())
}

fn latest_in(directory: &Path) -> i64 {
    let text = fs::read_to_string(directory.join(LATEST)).unwrap_or_default();
    let sequence = text.split(' ').next().and_then(|number| number.parse().ok());
    sequence.filter(|&sequence| text == latest_line(sequence)).unwrap_or(0)
}

fn latest_line(sequence: i64) -> String {
    format!("{sequence:020} {:08x}\n", crc32fast::hash(&sequence.to_le_bytes()))
}

fn writable() -> OpenOptions {
    let mut options = File::options();
    options.write(true).create(true).truncate(false).mode(0o600);
    options
}

fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}
