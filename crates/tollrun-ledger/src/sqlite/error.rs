//! The ways in which the SQLite ledger fails, and the remedy for each.

use std::error::Error;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::Path;

use rusqlite::ErrorCode;

use crate::LedgerError;

/// The messages say "it" for the database, whose path [`Self::with_remedy`] puts before them.
#[derive(Debug, thiserror::Error)]
pub(super) enum SqliteError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error("a record cannot be written: {0}")]
    Record(#[from] serde_json::Error),
    #[error("{0}")]
    Inconsistent(String),
    #[error("it is not a tollrun ledger")]
    Foreign,
    #[error("it is gone, and its write-ahead log is not")]
    Removed,
    #[error("it has version {found}, and this release reads version {supported}")]
    Version { found: i64, supported: i64 },
}

/// A failure, worded for the user. The message quotes the cause as `: cause;`, which is the form
/// that `Reason::from_error` recognises and does not repeat.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
struct Explained {
    message: String,
    #[source]
    cause: Box<dyn Error + Send + Sync>,
}

/// Hides the source of SQLite's error, which only says the same again with a number.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct EndOfChain(rusqlite::Error);

impl SqliteError {
    /// Makes the public error, which names the database `file` and says what to do.
    pub(super) fn with_remedy(self, file: &Path) -> LedgerError {
        const ELSEWHERE: &str = "or use another directory, where every id can run again";
        let name = file.file_name().unwrap_or_default().display();
        let remedy = match self {
            Self::Version { .. } => format!("upgrade tollrun, {ELSEWHERE}"),
            _ if self.is_damage() => format!(
                "it is damaged, so restore the whole state directory, or move {name}* away; ids \
                 that have run then stay refused"
            ),
            _ if self.code() == Some(ErrorCode::DatabaseBusy) => {
                "try again when it is less busy".to_owned()
            }
            _ if self.is_out_of_descriptors() => {
                "too many files are open, so raise `ulimit -n`".to_owned()
            }
            _ if self.is_no_space() => {
                format!("free some space, as `tollrun gc --max-size 1GiB` may, {ELSEWHERE}")
            }
            _ => format!("make it and the files beside it writable, {ELSEWHERE}"),
        };
        let message = format!("ledger {file:?}: {self}; {remedy}");
        let cause: Box<dyn Error + Send + Sync> = match self {
            Self::Io(cause) => cause.into(),
            Self::Sqlite(cause) => EndOfChain(cause).into(),
            Self::Record(cause) => cause.into(),
            _ => return LedgerError::backend(message),
        };
        LedgerError::backend(Explained { message, cause })
    }

    fn code(&self) -> Option<ErrorCode> {
        let Self::Sqlite(error) = self else { return None };
        error.sqlite_error_code()
    }

    /// Our statements never change. So if SQLite finds fault with one, or a column has the wrong
    /// type, the schema or a value must be damaged.
    fn is_damage(&self) -> bool {
        use ErrorCode::{
            ConstraintViolation, DatabaseCorrupt, NotADatabase, TooBig, TypeMismatch, Unknown,
        };
        match self {
            Self::Foreign | Self::Removed | Self::Inconsistent(_) => true,
            Self::Sqlite(_) => self.code().is_none_or(|code| {
                [ConstraintViolation, DatabaseCorrupt, NotADatabase, TooBig, TypeMismatch, Unknown]
                    .contains(&code)
            }),
            Self::Io(_) | Self::Record(_) | Self::Version { .. } => false,
        }
    }

    /// SQLite does not say why it could not open a file. So this opens as many files as SQLite
    /// needs, and sees whether that hits the limit.
    fn is_out_of_descriptors(&self) -> bool {
        let is_the_limit = |error: &io::Error| error.raw_os_error() == Some(nix::libc::EMFILE);
        let open_some = || (0..4).map(|_| File::open("/")).collect::<io::Result<Vec<File>>>();
        match self {
            Self::Io(error) => is_the_limit(error),
            _ => open_some().is_err_and(|error| is_the_limit(&error)),
        }
    }

    /// SQLite reports some writes that find no room as plain I/O errors.
    pub(super) fn is_no_space(&self) -> bool {
        matches!(self.code(), Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure))
            || matches!(self, Self::Io(error)
                if matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge))
    }
}
