//! Reads settings files, and replaces several together.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::SetupError;

/// Claude Code keeps its history of projects in the file that also has its servers.
const MAX_BYTES: u64 = 32 << 20;

/// It gives `None` if there is no such file.
pub(crate) fn read(path: &Path) -> Result<Option<String>, SetupError> {
    let invalid = |why: &str| Err(SetupError::invalid(path)(why.to_owned()));
    match path.metadata() {
        Err(error) if error.kind() != ErrorKind::NotFound => {
            return Err(SetupError::io(path)(error));
        }
        Err(_) if path.is_symlink() => return invalid("it is a link that leads nowhere"),
        Err(_) => return Ok(None),
        Ok(found) if !found.is_file() => return invalid("it is no plain file"),
        Ok(found) if found.len() > MAX_BYTES => return invalid("it has over 32 MiB"),
        Ok(_) => {}
    }
    let mut bytes = Vec::new();
    File::open(path).and_then(|mut it| it.read_to_end(&mut bytes)).map_err(SetupError::io(path))?;
    String::from_utf8(bytes).map(Some).or_else(|_| invalid("it is not UTF-8"))
}

/// The directories that would have to be made for this file, each after its parent.
pub(crate) fn missing_directories(file: &Path) -> Vec<PathBuf> {
    let mut missing: Vec<PathBuf> =
        file.ancestors().skip(1).take_while(|it| !it.exists()).map(Into::into).collect();
    missing.reverse();
    missing
}

/// One file's change. `None` stands for a file that does not exist.
pub(crate) struct Replacement {
    pub(crate) path: PathBuf,
    pub(crate) before: Option<String>,
    pub(crate) after: Option<String>,
}

/// Every new file is written out in full before the first takes its place. So a full disk or a closed
/// directory changes nothing, and no agent ever reads half a file.
pub(crate) fn replace_all(replacements: &[Replacement]) -> Result<(), SetupError> {
    let mut staged = Vec::new();
    for Replacement { path, after, .. } in replacements {
        // A link into a repository of dotfiles stays a link.
        let real = path.canonicalize().unwrap_or_else(|_| path.clone());
        let file = after.as_ref().map(|text| stage(&real, text)).transpose();
        staged.push((file.map_err(SetupError::io(path))?, real));
    }
    for Replacement { path, before, .. } in replacements {
        if read(path)? != *before {
            return Err(SetupError::Refused(format!(
                "{path:?} has just changed; close the agent, and try again"
            )));
        }
    }
    for (file, real) in staged {
        let replaced = match file {
            Some(file) => file.persist(&real).map(drop).map_err(io::Error::from),
            None => fs::remove_file(&real),
        };
        replaced.map_err(SetupError::io(&real))?;
    }
    Ok(())
}

fn stage(path: &Path, text: &str) -> io::Result<NamedTempFile> {
    let directory = path.parent().unwrap_or(path);
    fs::create_dir_all(directory)?;
    let mut file = NamedTempFile::new_in(directory)?;
    if let Ok(old) = path.metadata() {
        // This matters when root edits another user's file. Nobody else could give a file away.
        let _ = fchown(file.as_file(), Some(old.uid()), Some(old.gid()));
        file.as_file().set_permissions(old.permissions())?;
    }
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all().map(|()| file)
}
