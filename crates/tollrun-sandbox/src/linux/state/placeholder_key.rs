//! The key from which the placeholders of credentials are derived.
//!
//! It is kept, so that a placeholder which a command has stored, as in a git remote's URL, works in a later run.
//! It is secret, so that no server can guess a placeholder, and trick a client into sending it one.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use rustix::rand::{GetRandomFlags, getrandom};
use tempfile::NamedTempFile;

/// This is relative to the state directory. `1` is the version of its format, which is 32 random bytes.
const FILE: &str = "placeholder-key-1";

pub(crate) fn read_or_make(state: &Path) -> io::Result<[u8; 32]> {
    let path = state.join(FILE);
    if !path.exists() {
        let (mut key, mut file) = ([0; 32], NamedTempFile::new_in(state)?);
        getrandom(&mut key, GetRandomFlags::empty())?;
        file.write_all(&key)?;
        file.as_file().sync_all()?;
        // Another run may have been quicker.
        match file.persist_noclobber(&path) {
            Err(failed) if failed.error.kind() != ErrorKind::AlreadyExists => {
                return Err(failed.error);
            }
            _ => {}
        }
    }
    let damaged = |_| io::Error::other(format!("its file {FILE} is damaged, and can be removed"));
    fs::read(path)?.try_into().map_err(damaged)
}
