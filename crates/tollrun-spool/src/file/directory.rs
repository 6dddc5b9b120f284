//! Creates the store's directory, and checks the file that names its format. Every call blocks.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use crate::SpoolKey;

/// No key starts with a dot, so no artifact can have this name.
const FORMAT_FILE: &str = ".format";
const FORMAT: &str = "tollrun-spool 1\n";

/// Whether the directory has its format file. One that names another format is an error.
pub(super) fn is_initialized(directory: &Path) -> io::Result<bool> {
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

pub(super) fn initialize(directory: &Path) -> io::Result<()> {
    if is_initialized(directory)? {
        return Ok(());
    }
    DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
    // Write the file under another name first, so that a process that starts at the same moment
    // never reads half of it.
    let temporary = directory.join(format!("{FORMAT_FILE}-{}", SpoolKey::generate()));
    let mut file = create_private(&temporary)?;
    (file.write_all(FORMAT.as_bytes()))
        .and_then(|()| file.sync_data())
        .and_then(|()| fs::rename(&temporary, directory.join(FORMAT_FILE)))
        .inspect_err(|_| drop(fs::remove_file(&temporary)))
}

/// Creates a file that only its owner can read. It fails if the file exists.
pub(super) fn create_private(path: &Path) -> io::Result<File> {
    OpenOptions::new().append(true).create_new(true).mode(0o600).open(path)
}
