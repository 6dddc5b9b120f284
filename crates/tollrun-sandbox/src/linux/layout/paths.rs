//! Converts paths to and from the forms that `tollrun-init` takes, which has no `std::path`.

use std::ffi::{CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// A path with a NUL names no file, and neither does the empty string that it becomes.
pub(crate) fn c_path(path: impl AsRef<Path>) -> CString {
    CString::new(bytes_of(path.as_ref())).unwrap_or_default()
}

pub(crate) fn bytes_of(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

pub(in crate::linux) fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}
