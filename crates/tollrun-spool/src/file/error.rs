//! Words a failure of the file system for the user, with a remedy.

use std::io::{self, ErrorKind};
use std::path::Path;

use crate::SpoolError;

/// "Too many open files" has this number on Linux and macOS, and no `ErrorKind`.
const EMFILE: i32 = 24;

/// A failure, worded for the user. The message quotes the cause as `: cause;`, which is the form
/// that `Reason::from_error` recognises and does not repeat.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
struct Explained {
    message: String,
    #[source]
    cause: io::Error,
}

pub(super) fn with_remedy(directory: &Path, error: io::Error) -> SpoolError {
    let remedy = match error.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => "free some space there",
        ErrorKind::FileTooLarge => "raise the file size limit",
        ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => "make it writable",
        ErrorKind::InvalidData => "upgrade tollrun if a newer one wrote it, else delete that file",
        ErrorKind::NotFound => "keep commands away from it",
        _ if error.raw_os_error() == Some(EMFILE) => "raise `ulimit -n`",
        _ => "mend that",
    };
    let message = format!("spool {directory:?}: {error}; {remedy}, or use another directory");
    SpoolError::backend(Explained { message, cause: error })
}
