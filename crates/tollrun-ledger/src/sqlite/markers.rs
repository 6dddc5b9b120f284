//! A second account, outside the database, of how far each id has come.
//!
//! SQLite takes a damaged write-ahead log for one that a crash cut short, and silently drops the
//! transactions from there on. A damaged index can hide a row just as silently. Either would let an
//! id run again. So each id has a marker file, and the database must never be behind it.
//!
//! A marker is advanced only after the database has synced, so it needs no sync of its own. It can
//! be behind, which proves nothing, but only damage can put it ahead.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use sha2::{Digest, Sha256};
use tollrun_completion::Status;

/// `1` is the version of the layout.
const DIRECTORY: &str = "markers/1";
/// It holds the highest sequence number that was ever synced, and a checksum of that.
const LATEST: &str = "latest";
/// It exists from when damage was found until that is forgotten.
const DAMAGE_FOUND: &str = "damage-found";
const NAME_LENGTH: usize = 32;

/// How far an id has come: `2n` once its attempt `n` may start, and `2n + 1` once that has settled.
///
/// A marker keeps it as its length. That takes no room on a full disk, and changes atomically.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Progress(u64);

impl Progress {
    pub(super) fn of(status: &Status) -> Self {
        let started = 2 * u64::from(status.details().attempt.get());
        Self(match status {
            Status::Settled(_) => started + 1,
            Status::Running(it) if it.details().artifact_ref.is_some() => started,
            // A claim shows only that the attempt before has settled.
            Status::Running(_) => started - 1,
        })
    }

    /// What this says of one attempt alone.
    pub(super) fn of_attempt(self, attempt: u32) -> Self {
        let started = 2 * u64::from(attempt);
        if self.0 < started { Self::default() } else { Self(self.0.min(started + 1)) }
    }

    /// Whether this shows something that happened, and that `recorded` does not show.
    pub(super) fn is_ahead_of(self, recorded: Self) -> bool {
        self > recorded.max(Self(1))
    }
}

pub(super) struct Markers(PathBuf);

/// An open marker. If its id is forgotten meanwhile, advancing it does not bring it back.
pub(super) struct Marker(File);

impl Markers {
    pub(super) fn new(ledger: &Path) -> Self {
        Self(ledger.join(DIRECTORY))
    }

    pub(super) fn name_of(id: &str) -> String {
        let digest = Sha256::digest(id);
        let start = digest.iter().take(16).fold(0, |it: u128, &byte| it << 8 | u128::from(byte));
        format!("{start:0NAME_LENGTH$x}")
    }

    /// Makes the directory, and says whether it was missing.
    pub(super) fn create_directory(&self) -> io::Result<bool> {
        if self.0.is_dir() {
            return Ok(false);
        }
        DirBuilder::new().recursive(true).mode(0o700).create(&self.0).map(|()| true)
    }

    /// Opens the id's marker, or makes it. Call it under the database's write lock, which orders
    /// it with the forgetting of that id.
    pub(super) fn open(&self, id: &str) -> io::Result<Marker> {
        let path = self.0.join(Self::name_of(id));
        match writable().open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                self.create_directory().and_then(|_| writable().open(&path))
            }
            opened => opened,
        }
        .map(Marker)
    }

    /// The progress in the marker of this [name](Self::name_of), and when it was made.
    pub(super) fn read(&self, name: &str) -> io::Result<Option<(Progress, SystemTime)>> {
        let metadata = unless_missing(self.0.join(name).metadata())?;
        metadata.map(|it| Ok((Progress(it.len()), it.modified()?))).transpose()
    }

    pub(super) fn progress(&self, id: &str) -> io::Result<Progress> {
        Ok(self.read(&Self::name_of(id))?.map(|(progress, _)| progress).unwrap_or_default())
    }

    pub(super) fn remove(&self, name: &str) -> io::Result<()> {
        unless_missing(fs::remove_file(self.0.join(name))).map(drop)
    }

    /// The name of every marker.
    pub(super) fn names(&self) -> io::Result<impl Iterator<Item = String> + use<>> {
        let entries = unless_missing(fs::read_dir(&self.0))?.into_iter().flatten().flatten();
        let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
        Ok(names.filter(|name| name.len() == NAME_LENGTH))
    }

    /// The highest sequence number that was ever synced. It is 0 if that cannot be told.
    pub(super) fn latest(&self) -> i64 {
        let text = fs::read_to_string(self.0.join(LATEST)).unwrap_or_default();
        let sequence = text.split(' ').next().and_then(|number| number.parse().ok());
        sequence.filter(|&sequence| text == latest_line(sequence)).unwrap_or(0)
    }

    /// Two hosts may write at once. A lower number, or a mix of the two, only proves less.
    pub(super) fn note_synced(&self, sequence: i64) -> io::Result<()> {
        if sequence <= self.latest() {
            return Ok(());
        }
        let (file, line) = (writable().open(self.0.join(LATEST))?, latest_line(sequence));
        file.write_all_at(line.as_bytes(), 0)?;
        if file.metadata()?.len() > line.len() as u64 {
            file.set_len(line.len() as u64)?;
        }
        Ok(())
    }

    /// When damage was first found, unless there is none.
    pub(super) fn damage_found_at(&self) -> Option<SystemTime> {
        self.0.join(DAMAGE_FOUND).metadata().and_then(|it| it.modified()).ok()
    }

    pub(super) fn set_damage_found(&self, is_found: bool) -> io::Result<()> {
        if !is_found {
            return self.remove(DAMAGE_FOUND);
        }
        self.create_directory()?;
        writable().open(self.0.join(DAMAGE_FOUND)).map(drop)
    }
}

impl Marker {
    pub(super) fn advance(&self, progress: Progress) -> io::Result<()> {
        if progress.is_ahead_of(Progress(self.0.metadata()?.len())) {
            self.0.set_len(progress.0)?;
        }
        Ok(())
    }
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
