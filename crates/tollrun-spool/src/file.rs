use std::fs::{self, DirBuilder, DirEntry, File, OpenOptions, ReadDir};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::{TryStreamExt, stream};
use tokio::task::{JoinHandle, spawn_blocking};

use crate::{CreateOptions, Listed, Listing, SpoolError, SpoolKey, SpoolStore, SpoolWriter};

/// No key starts with a dot, so no artifact can have this name.
const FORMAT_FILE: &str = ".format";
const FORMAT: &str = "tollrun-spool 1\n";

/// Keeps each sync short. One of gigabytes, on a slow disk, would pass for a store that hangs.
const SYNC_EVERY: usize = 128 << 20;
/// "Too many open files" has this number on Linux and macOS, and no `ErrorKind`.
const EMFILE: i32 = 24;
/// How many directory entries a listing reads in one visit to the blocking pool.
const ENTRIES_PER_PAGE: usize = 1024;

/// Keeps each artifact as a file, named by its key, in one directory that only its owner can read.
///
/// Nothing is buffered, so appended bytes survive the death of the process; finished artifacts
/// also survive a loss of power. Any number of processes may share the directory.
#[derive(Clone, Debug)]
pub struct FileStore {
    directory: Arc<Path>,
}

impl FileStore {
    /// A store in `directory`, which is created along with the first artifact.
    pub fn new(directory: impl AsRef<Path>) -> Self {
        let directory = directory.as_ref();
        let absolute = std::path::absolute(directory).unwrap_or_else(|_| directory.to_owned());
        Self { directory: absolute.into() }
    }

    /// Works on an artifact's file, once the directory is known to be in our format.
    async fn with_file<T: Send + 'static>(
        &self,
        key: &SpoolKey,
        work: impl FnOnce(PathBuf) -> io::Result<T> + Send + 'static,
    ) -> Result<T, SpoolError> {
        let (directory, path) = (Arc::clone(&self.directory), self.directory.join(key.as_str()));
        let result = unblock(move || is_initialized(&directory).and_then(|_| work(path))).await;
        result.map_err(|error| match error.kind() {
            ErrorKind::NotFound => SpoolError::NotFound(key.clone()),
            _ => explain(&self.directory, &error),
        })
    }
}

#[async_trait]
impl SpoolStore for FileStore {
    async fn create(
        &self,
        key: &SpoolKey,
        _: CreateOptions,
    ) -> Result<Box<dyn SpoolWriter>, SpoolError> {
        let (directory, path) = (Arc::clone(&self.directory), self.directory.join(key.as_str()));
        let created = unblock(move || initialize(&directory).map(|()| create_private(&path))).await;
        match created {
            Ok(Ok(file)) => {
                let directory = Arc::clone(&self.directory);
                Ok(Box::new(FileWriter {
                    unfinished: Some(Arc::new(file)),
                    unsynced: 0,
                    syncing: None,
                    directory,
                }))
            }
            Ok(Err(error)) if error.kind() == ErrorKind::AlreadyExists => {
                Err(SpoolError::AlreadyExists(key.clone()))
            }
            Ok(Err(error)) | Err(error) => Err(explain(&self.directory, &error)),
        }
    }

    async fn read(&self, key: &SpoolKey, range: Range<u64>) -> Result<Bytes, SpoolError> {
        self.with_file(key, move |path| {
            let mut file = File::open(path)?;
            let end = range.end.min(file.metadata()?.len());
            let start = file.seek(SeekFrom::Start(range.start.min(end)))?;
            let mut bytes = Vec::new();
            bytes.try_reserve_exact(usize::try_from(end - start).unwrap_or(usize::MAX))?;
            file.take(end - start).read_to_end(&mut bytes)?;
            Ok(bytes.into())
        })
        .await
    }

    async fn length(&self, key: &SpoolKey) -> Result<u64, SpoolError> {
        self.with_file(key, |path| Ok(path.metadata()?.len())).await
    }

    async fn delete(&self, key: &SpoolKey) -> Result<(), SpoolError> {
        match self.with_file(key, fs::remove_file).await {
            Err(SpoolError::NotFound(_)) => Ok(()),
            result => result,
        }
    }

    fn paths(&self) -> Vec<PathBuf> {
        vec![self.directory.to_path_buf()]
    }

    fn list(&self) -> Option<Listing> {
        let directory = Arc::clone(&self.directory);
        let pages = stream::try_unfold(None, move |entries| {
            let directory = Arc::clone(&directory);
            async move {
                let listed = Arc::clone(&directory);
                let page = unblock(move || next_page(&listed, entries)).await;
                page.map_err(|error| explain(&directory, &error))
            }
        });
        Some(Box::pin(pages.map_ok(|page| stream::iter(page.into_iter().map(Ok))).try_flatten()))
    }
}

/// Reads on in `entries`, or from the start if there are none yet. Gives `None` at the end.
fn next_page(
    directory: &Path,
    entries: Option<ReadDir>,
) -> io::Result<Option<(Vec<Listed>, Option<ReadDir>)>> {
    let mut entries = match entries {
        Some(entries) => entries,
        None if is_initialized(directory)? || directory.exists() => fs::read_dir(directory)?,
        None => return Ok(None),
    };
    let page: Vec<DirEntry> = entries.by_ref().take(ENTRIES_PER_PAGE).collect::<Result<_, _>>()?;
    // A file whose name is no key, or that has just been deleted, is no artifact.
    let artifact = |entry: &DirEntry| {
        let key = entry.file_name().to_str()?.parse().ok()?;
        let file = entry.metadata().ok().filter(fs::Metadata::is_file)?;
        Some(Listed::new(key, file.len(), file.modified().ok()?))
    };
    Ok((!page.is_empty()).then(|| (page.iter().filter_map(artifact).collect(), Some(entries))))
}

struct FileWriter {
    unfinished: Option<Arc<File>>,
    unsynced: usize,
    /// It runs beside the next writes. The kernel reports a failure only once, so it must be awaited.
    syncing: Option<JoinHandle<io::Result<()>>>,
    directory: Arc<Path>,
}

#[async_trait]
impl SpoolWriter for FileWriter {
    async fn append(&mut self, bytes: Bytes) -> Result<(), SpoolError> {
        let file = self.unfinished.clone().ok_or(SpoolError::Finished)?;
        self.write(file, bytes).await.map_err(|error| explain(&self.directory, &error))
    }

    async fn finish(&mut self) -> Result<(), SpoolError> {
        let Some(file) = self.unfinished.clone() else {
            return Ok(());
        };
        let directory = Arc::clone(&self.directory);
        let synced = self.earlier_sync().await.and(unblock(move || sync(&file, &directory)).await);
        synced.map_err(|error| explain(&self.directory, &error))?;
        self.unfinished = None;
        Ok(())
    }
}

impl FileWriter {
    async fn write(&mut self, file: Arc<File>, bytes: Bytes) -> io::Result<()> {
        self.unsynced += bytes.len();
        let file = unblock(move || (&*file).write_all(&bytes).map(|()| file)).await?;
        if self.unsynced >= SYNC_EVERY {
            self.earlier_sync().await?;
            (self.unsynced, self.syncing) = (0, Some(spawn_blocking(move || file.sync_data())));
        }
        Ok(())
    }

    async fn earlier_sync(&mut self) -> io::Result<()> {
        let Some(syncing) = self.syncing.take() else { return Ok(()) };
        syncing.await?
    }
}

fn sync(file: &File, directory: &Path) -> io::Result<()> {
    // Writes to a removed file succeed, and would pass for stored output.
    if file.metadata()?.nlink() == 0 {
        return Err(io::Error::new(ErrorKind::NotFound, "the artifact was removed meanwhile"));
    }
    file.sync_data()?;
    File::open(directory)?.sync_all()
}

fn is_initialized(directory: &Path) -> io::Result<bool> {
    match fs::read(directory.join(FORMAT_FILE)) {
        Ok(format) if format == FORMAT.as_bytes() => Ok(true),
        Ok(_) => Err(io::Error::new(
            ErrorKind::InvalidData,
            format!("its {FORMAT_FILE} file is damaged, or from a newer release"),
        )),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        Err(error) => Err(error),
    }
}

fn initialize(directory: &Path) -> io::Result<()> {
    if is_initialized(directory)? {
        return Ok(());
    }
    DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
    // Staged and renamed, so that a process that starts at the same moment never reads half of it.
    let staged = directory.join(format!("{FORMAT_FILE}-{}", SpoolKey::generate()));
    let mut file = create_private(&staged)?;
    (file.write_all(FORMAT.as_bytes()))
        .and_then(|()| file.sync_data())
        .and_then(|()| fs::rename(&staged, directory.join(FORMAT_FILE)))
        .inspect_err(|_| drop(fs::remove_file(&staged)))
}

fn create_private(path: &Path) -> io::Result<File> {
    OpenOptions::new().append(true).create_new(true).mode(0o600).open(path)
}

async fn unblock<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    spawn_blocking(work).await?
}

fn explain(directory: &Path, error: &io::Error) -> SpoolError {
    let remedy = match error.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => "free some space there",
        ErrorKind::FileTooLarge => "raise the file size limit",
        ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => "make it writable",
        ErrorKind::InvalidData => "upgrade tollrun if a newer one wrote it, else delete that file",
        ErrorKind::NotFound => "keep commands away from it",
        _ if error.raw_os_error() == Some(EMFILE) => "raise `ulimit -n`",
        _ => "mend that",
    };
    SpoolError::backend(format!("spool {directory:?}: {error}; {remedy}, or use another directory"))
}
