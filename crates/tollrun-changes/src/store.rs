//! The directory that holds the changes of all runs.

use std::ffi::OsStr;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::SystemTime;

use crate::change_set::ChangeSet;
use crate::concealment::Concealment;
use crate::error::ChangesError;
use crate::files::birth_of;
use crate::journal::{self, Journal};
use crate::recorder::{BOOT, Limits, Recorder, journal_of};
use crate::recording::Recording;
use crate::summary::Recorded;

const GROWTH_BEFORE_A_TRIM: u64 = 8 << 20;

/// The directory that holds the changes of all runs, each under a key that is a plain file name. Any number of
/// processes can share it.
///
/// It holds users' old files, so no command may be able to read it. On the workspace's file system, keeping a large
/// deleted file copies nothing.
#[derive(Clone, Debug)]
pub struct ChangeStore {
    directory: PathBuf,
    /// How many bytes its recorders have kept since it was last trimmed.
    growth: Arc<AtomicU64>,
}

/// What [`ChangeStore::trim`] did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Trimmed {
    /// How many runs' changes it removed.
    pub removed: u64,
    /// Their size.
    pub removed_bytes: u64,
    /// The size of what is left.
    pub kept_bytes: u64,
}

impl ChangeStore {
    /// The directory is made when it is first needed. This does not block.
    pub fn new(directory: impl AsRef<Path>) -> Self {
        let directory = directory.as_ref();
        let directory = std::path::absolute(directory).unwrap_or_else(|_| directory.to_owned());
        Self { directory, growth: Arc::default() }
    }

    /// Where it is.
    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// A recorder for a new key. This does not block.
    pub fn recorder(&self, key: &str, limits: Limits) -> Recorder {
        Recorder::new(self.directory.clone(), &file_name(key), limits, Arc::clone(&self.growth))
    }

    /// The changes of a finished recording.
    ///
    /// # Errors
    /// There are none under this key, which is also so if nothing was changed. Or they are damaged.
    pub fn open(&self, key: &str) -> Result<ChangeSet, ChangesError> {
        ChangeSet::read(self.directory.join(file_name(key)))
    }

    /// Whether the store was there at this time. A run that had ended before that was not recorded.
    #[doc(hidden)]
    pub fn existed_at(&self, time: SystemTime) -> bool {
        self.directory.exists()
            && birth_of(rustix::fs::CWD, &self.directory).is_none_or(|born| born <= time)
    }

    /// Finishes the recording of a run whose host has died. Call it once none of its processes is left.
    pub fn recover(&self, key: &str) -> Recorded {
        let key = &file_name(key);
        // Several processes may have found the same run lost.
        let lock = fs::File::open(&self.directory).and_then(|it| it.lock().map(|()| it));
        let journal = match (self.open(key), Journal::open(journal_of(&self.directory, key))) {
            (Ok(saved), journal) => {
                journal.iter().for_each(Journal::remove);
                return saved.summary();
            }
            (_, Ok(journal)) if lock.is_ok() => journal,
            _ => return Recorded::untracked(None),
        };
        let ended = journal.modified().ok();
        match Recording::replay(&journal, &self.directory, key) {
            Ok(mut recording) => {
                if recording.start.boot != *BOOT {
                    recording.note_gap("the machine restarted before they were on its disk".into());
                }
                let had_secrets = recording.start.has_secrets;
                let concealment =
                    if had_secrets { Concealment::Unknown } else { Concealment::Nothing };
                recording.finish(&concealment, ended, true)
            }
            Err(error) => Recorded::untracked(Some(error.to_string())),
        }
    }

    /// Removes all that is kept under this key, and gives its size.
    ///
    /// # Errors
    /// Some of it is still there.
    pub fn remove(&self, key: &str) -> io::Result<u64> {
        let key = file_name(key);
        let paths = [self.directory.join(&key), journal_of(&self.directory, &key)];
        paths
            .iter()
            .map(|path| {
                let size = size_of(path);
                remove(path).map(|()| size)
            })
            .sum()
    }

    /// Whether so much has been kept through this value and its clones that it is time to [`trim`](Self::trim).
    /// This does not block.
    #[doc(hidden)]
    pub fn has_grown(&self) -> bool {
        self.growth.load(Relaxed) >= GROWTH_BEFORE_A_TRIM
    }

    /// Removes what was saved before `since`, and then the oldest while there is more than `most_bytes`. What
    /// a running command has kept stays. It looks at every file.
    ///
    /// # Errors
    /// The directory cannot be read, or something in it cannot be removed.
    pub fn trim(&self, since: SystemTime, most_bytes: u64) -> io::Result<Trimmed> {
        self.growth.store(0, Relaxed);
        let entries = match fs::read_dir(&self.directory) {
            Err(error) if is_missing(&error) => return Ok(Trimmed::default()),
            entries => entries?,
        };
        let with_its_time_and_size = |entry: io::Result<fs::DirEntry>| {
            let path = entry.ok()?.path();
            Some((path.symlink_metadata().ok()?.modified().ok()?, size_of(&path), path))
        };
        let mut saved: Vec<(SystemTime, u64, PathBuf)> =
            entries.filter_map(with_its_time_and_size).collect();
        saved.sort();
        let mut trimmed =
            Trimmed { kept_bytes: saved.iter().map(|it| it.1).sum(), ..Trimmed::default() };
        for (modified, size, path) in saved {
            let is_due = modified < since || trimmed.kept_bytes > most_bytes;
            if is_due
                && !Journal::open(path.with_extension(journal::EXTENSION))
                    .is_ok_and(|it| it.is_in_use())
            {
                remove(&path)?;
                trimmed.removed +=
                    u64::from(path.extension() != Some(OsStr::new(journal::EXTENSION)));
                trimmed.removed_bytes += size;
                trimmed.kept_bytes -= size;
            }
        }
        Ok(trimmed)
    }
}

/// A key can come from a shared ledger, so it must not be able to name a path.
fn file_name(key: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-';
    let spell =
        |byte| if is_plain(byte) { char::from(byte).to_string() } else { format!("_{byte:02x}") };
    if key.is_empty() { "_".to_owned() } else { key.bytes().map(spell).collect() }
}

/// A run's directory has no directories in it.
fn size_of(path: &Path) -> u64 {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().flat_map(|it| it.metadata()).map(|it| it.len()).sum(),
        Err(_) => path.symlink_metadata().map_or(0, |it| it.len()),
    }
}

fn remove(path: &Path) -> io::Result<()> {
    let removed = if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
    removed.or_else(|error| if is_missing(&error) { Ok(()) } else { Err(error) })
}

fn is_missing(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}
