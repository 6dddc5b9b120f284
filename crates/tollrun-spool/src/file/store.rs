//! [`FileStore`], and its implementation of [`SpoolStore`].

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;

use super::blocking::unblock;
use super::directory::{create_private, initialize, is_initialized};
use super::error::with_remedy;
use super::listing;
use super::writer::FileWriter;
use crate::{CreateOptions, Listing, SpoolError, SpoolKey, SpoolStore, SpoolWriter};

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

    /// Does `work` with an artifact's path on a blocking thread, unless the directory is in a format
    /// that this release does not know.
    async fn with_file<T: Send + 'static>(
        &self,
        key: &SpoolKey,
        work: impl FnOnce(PathBuf) -> io::Result<T> + Send + 'static,
    ) -> Result<T, SpoolError> {
        let (directory, path) = (Arc::clone(&self.directory), self.directory.join(key.as_str()));
        let result = unblock(move || is_initialized(&directory).and_then(|_| work(path))).await;
        result.map_err(|error| match error.kind() {
            ErrorKind::NotFound => SpoolError::NotFound(key.clone()),
            _ => with_remedy(&self.directory, error),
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
        // The two results stay apart, since only the file's `AlreadyExists` means that the key is taken.
        let created = unblock(move || {
            initialize(&directory)?;
            Ok(create_private(&path).map(|file| FileWriter::new(file, directory)))
        });
        match created.await {
            Ok(Ok(writer)) => Ok(Box::new(writer)),
            Ok(Err(error)) if error.kind() == ErrorKind::AlreadyExists => {
                Err(SpoolError::AlreadyExists(key.clone()))
            }
            Ok(Err(error)) | Err(error) => Err(with_remedy(&self.directory, error)),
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
        Some(listing::list(Arc::clone(&self.directory)))
    }

    /// It needs a tokio runtime with I/O enabled.
    #[cfg(target_os = "linux")]
    async fn watch(&self, key: &SpoolKey) -> Option<crate::Appends> {
        self.with_file(key, |path| super::watch::appends_to(&path)).await.ok()
    }
}
