//! The directory in which commands find the certificates that they are to trust.

use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;
use std::sync::Mutex;

use rustix::fs::OFlags;
use sha2::{Digest, Sha256};
use tollrun_spawn::Launch;
use tollrun_spawn::unix::SecretFiles;

use crate::linux::files::open_plain;
use crate::linux::locking::lock;

/// The runs of an environment share one, and a file is named after its content. So the variables that name the
/// files stay the same from run to run, without which Gradle would start another daemon each time.
#[derive(Default)]
pub(crate) struct TrustDirectory(Mutex<Option<SecretFiles>>);

impl TrustDirectory {
    /// Gives the path of a file with this content.
    pub(crate) fn file_with(
        &self,
        launch: &Launch,
        content: &[u8],
        extension: &str,
    ) -> io::Result<PathBuf> {
        let mut kept = lock(&self.0);
        let directory = kept.take().map_or_else(|| SecretFiles::empty(launch), Ok)?;
        let name = Sha256::digest(content)
            .iter()
            .take(8)
            .fold(0, |name: u64, &it| name << 8 | u64::from(it));
        let directory = kept.insert(directory).directory();
        // `/dev/shm` is a link on some hosts. The directory itself must not have become one.
        let place = directory.parent().unwrap_or(directory).canonicalize()?;
        let path = place
            .join(directory.file_name().unwrap_or_default())
            .join(format!("roots-{name:016x}.{extension}"));
        match open_plain(&path, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            file => file?.write_all(content)?,
        }
        Ok(path)
    }
}
