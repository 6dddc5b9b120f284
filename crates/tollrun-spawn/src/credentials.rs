//! Reads the values of a policy's credentials.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use tollrun_policy::Credential;
use tollrun_request::Secret;

use crate::SpawnError;

/// This is more than a credential may have, so a larger file is refused for its length.
const MOST_BYTES: u64 = 1 << 16;

/// `variable` is the host's variable of the credential's name.
pub(crate) fn read(
    credential: &Credential,
    variable: Option<OsString>,
    workspace: &Path,
) -> Result<Secret, SpawnError> {
    let name = credential.name();
    let from_the_file = |file| {
        let unusable =
            |why| format!("the file {file:?} of the credential {name} cannot be used: {why}");
        read_file(file, workspace).map_err(unusable)
    };
    let from_the_variable = || {
        let value = variable.filter(|value| !value.is_empty());
        let remedy = format!("export it where tollrun runs, or give credentials.{name} a file");
        value
            .map(OsStringExt::into_vec)
            .ok_or(format!("the credential {name} is not set; {remedy}"))
    };
    let value = credential.file().map_or_else(from_the_variable, from_the_file);
    value.map(|value| Secret::new(name, value.trim_ascii()).withheld()).map_err(SpawnError::refused)
}

fn read_file(written: &Path, workspace: &Path) -> io::Result<Vec<u8>> {
    // A named pipe would otherwise block the open.
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(locate(written, workspace)?, flags, Mode::empty())?);
    let mut content = Vec::new();
    file.take(MOST_BYTES).read_to_end(&mut content)?;
    // Editors add a byte-order mark.
    Ok(content.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&content).to_vec())
}

fn locate(written: &Path, workspace: &Path) -> io::Result<PathBuf> {
    let path = match written.strip_prefix("~") {
        Ok(rest) => std::env::home_dir()
            .ok_or_else(|| io::Error::other("there is no home directory"))?
            .join(rest),
        Err(_) => workspace.join(written),
    };
    // A cloned repository, or an earlier command, must not have another of the host's files sent in its place.
    let (real, real_workspace) = (path.canonicalize()?, workspace.canonicalize()?);
    let inner = [workspace, &real_workspace].into_iter().find_map(|it| path.strip_prefix(it).ok());
    if inner.is_some_and(|inner| !inner.starts_with("..") && real != real_workspace.join(inner)) {
        return Err(io::Error::other("a link in the workspace leads to it; write its own path"));
    }
    Ok(real)
}
