//! The files in which a run gets secrets.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use tollrun_completion::Reason;

use super::removal::remove_tree;
use crate::{Launch, SpawnError};

/// A private directory with the secrets that a command gets as files. Dropping it removes them.
#[derive(Debug)]
pub struct SecretFiles(TempDir);

impl SecretFiles {
    /// Writes the launch's secrets, and sets a variable to the path of each. It gives `None` if no
    /// secret is to be a file.
    ///
    /// # Errors
    /// They cannot be written.
    pub fn write(
        launch: &Launch,
        variables: &mut BTreeMap<OsString, OsString>,
    ) -> Result<Option<Self>, SpawnError> {
        let secrets = || launch.request().secrets().filter(|secret| secret.is_file());
        let mut write = || -> io::Result<Self> {
            let Self(directory) = Self::empty(launch)?;
            for (number, secret) in secrets().enumerate() {
                let path = directory.path().join(number.to_string());
                let mut file =
                    File::options().write(true).create_new(true).mode(0o400).open(&path)?;
                file.write_all(secret.expose().unwrap_or_default())?;
                variables.insert(secret.name().into(), path.into());
            }
            Ok(Self(directory))
        };
        secrets().next().map(|_| write()).transpose().map_err(|error| {
            let place = place();
            let reason =
                format!("no secret can be written to {place:?}: {error}; pass it as a variable");
            SpawnError::Failed(Reason::from(reason).with_source(error))
        })
    }

    /// Makes the directory with nothing in it.
    ///
    /// # Errors
    /// It cannot be made.
    pub fn empty(launch: &Launch) -> io::Result<Self> {
        tempfile::Builder::new()
            .prefix(&prefix(launch.tag().unwrap_or_default()))
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(place())
            .map(Self)
    }

    /// The directory, which a sandbox must let the command read.
    pub fn directory(&self) -> &Path {
        self.0.path()
    }
}

/// Removes the secrets of the run with this tag, whose host died.
pub(crate) fn remove_left_by(tag: &str) {
    for entry in fs::read_dir(place()).into_iter().flatten().flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(prefix(tag).as_bytes()) {
            remove_tree(&entry.path());
        }
    }
}

/// Where the directories are made. On Linux that is in memory, so that no secret reaches a disk.
fn place() -> PathBuf {
    if cfg!(target_os = "linux") { Path::new("/dev/shm").into() } else { std::env::temp_dir() }
}

fn prefix(tag: &str) -> String {
    format!("tollrun-secrets-{}-", tag.replace('/', "_"))
}
