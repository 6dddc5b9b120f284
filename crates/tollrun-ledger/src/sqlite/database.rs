//! The database file: making it, refusing one that is not ours, and explaining its failures.

use std::fs::{DirBuilder, File};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags, Transaction, TransactionBehavior};

use super::markers::Markers;
use crate::LedgerError;

const FILE: &str = "ledger.sqlite";
const APPLICATION: i64 = 0x746f_6c6c;
const VERSION: i64 = 1;
/// Below a runner's patience with a plug-in, so that this error is the one that is seen.
const BUSY: Duration = Duration::from_secs(20);

/// Each process that finds no other reads the whole log, so it is kept to about a dozen runs.
const LOG_PAGES: i64 = 200;
const LOG_BYTES_KEPT: i64 = 1 << 20;

/// Given up when the disk is full, so that a run can still settle and `gc` can still work.
const RESERVE: &str = "reserve";
const RESERVE_BYTES: u64 = 256 << 10;

#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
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
    #[error("it has version {0}, and this release reads version {VERSION}")]
    Version(i64),
}

#[derive(Clone, Copy)]
pub(super) enum Survives {
    /// The death of any process.
    ACrash,
    APowerCut,
}

#[derive(Debug)]
pub(super) struct Database {
    pub(super) directory: PathBuf,
    connection: Option<Connection>,
}

impl Database {
    pub(super) fn new(directory: PathBuf) -> Self {
        Self { directory, connection: None }
    }

    pub(super) fn markers(&self) -> Markers {
        Markers::new(&self.directory)
    }

    /// Reading creates nothing: without a file, it gives the default.
    pub(super) fn read<T: Default>(
        &mut self,
        query: impl Fn(&Connection) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        if self.connection.is_none() && is_absent(&self.directory.join(FILE))? {
            return Ok(T::default());
        }
        self.even_if_full(|database| query(database.connect()?))
    }

    pub(super) fn write<T>(
        &mut self,
        survives: Survives,
        change: impl Fn(&Transaction<'_>) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let connection = self.connect()?;
        connection.execute_batch(match survives {
            Survives::ACrash => "PRAGMA synchronous = NORMAL",
            Survives::APowerCut => "PRAGMA synchronous = FULL",
        })?;
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        if !has_redundancy(&transaction)? {
            transaction.execute_batch(include_str!("redundancy.sql"))?;
        }
        let result = change(&transaction)?;
        transaction.commit()?;
        Ok(result)
    }

    pub(super) fn even_if_full<T>(
        &mut self,
        work: impl Fn(&mut Self) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        loop {
            match work(self) {
                Err(fault) if fault.is_no_space() && self.spend_reserve().unwrap_or(false) => {}
                result => return result,
            }
        }
    }

    /// A part at a time, since something else may take the room again.
    fn spend_reserve(&self) -> io::Result<bool> {
        let reserve = File::options().write(true).open(self.directory.join(RESERVE))?;
        let left = reserve.metadata()?.len();
        reserve.set_len(left.saturating_sub(left.max(RESERVE_BYTES) / 8)).map(|()| left > 0)
    }

    /// A run starts only if there is room to settle it. That writes its whole record again, with a
    /// command of any length in it.
    pub(super) fn keep_reserve(&mut self, record_bytes: usize) -> Result<(), Fault> {
        self.connect()?;
        let mut options = File::options();
        let mut reserve =
            options.append(true).create(true).mode(0o600).open(self.directory.join(RESERVE))?;
        let wanted = RESERVE_BYTES.max(RESERVE_BYTES / 2 + 2 * record_bytes as u64);
        let missing = wanted.saturating_sub(reserve.metadata()?.len());
        Ok(io::copy(&mut io::repeat(1).take(missing), &mut reserve).map(drop)?)
    }

    fn connect(&mut self) -> Result<&mut Connection, Fault> {
        let connection = match self.connection.take() {
            Some(connection) => connection,
            None => open(&self.directory)?,
        };
        Ok(self.connection.insert(connection))
    }

    pub(super) fn explain(&self, fault: &Fault) -> LedgerError {
        const ELSEWHERE: &str = "or use another directory, where every id can run again";
        let remedy = match fault {
            Fault::Version(_) => format!("upgrade tollrun, {ELSEWHERE}"),
            _ if fault.is_damage() => format!(
                "it is damaged, so restore the whole state directory, or move {FILE}* away; ids \
                 that have run then stay refused"
            ),
            _ if fault.code() == Some(ErrorCode::DatabaseBusy) => {
                "try again when it is less busy".to_owned()
            }
            _ if fault.is_out_of_descriptors() => {
                "too many files are open, so raise `ulimit -n`".to_owned()
            }
            _ if fault.is_no_space() => {
                format!("free some space, as `tollrun gc --max-size 1GiB` may, {ELSEWHERE}")
            }
            _ => format!("make it and the files beside it writable, {ELSEWHERE}"),
        };
        LedgerError::backend(format!("ledger {:?}: {fault}; {remedy}", self.directory.join(FILE)))
    }
}

/// Whether the ledger has what `redundancy.sql` adds.
pub(super) fn has_redundancy(connection: &Connection) -> rusqlite::Result<bool> {
    connection.table_exists(None, "totals_copy")
}

impl Fault {
    fn code(&self) -> Option<ErrorCode> {
        let Self::Sqlite(error) = self else { return None };
        error.sqlite_error_code()
    }

    /// The statements are fixed, so only a damaged schema or value makes one of them wrong.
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
            Self::Io(_) | Self::Record(_) | Self::Version(_) => false,
        }
    }

    /// SQLite does not say why it could not open a file, so this tries to open as many as it needs.
    fn is_out_of_descriptors(&self) -> bool {
        let is_the_limit = |error: &io::Error| error.raw_os_error() == Some(nix::libc::EMFILE);
        let open_some = || (0..4).map(|_| File::open("/")).collect::<io::Result<Vec<File>>>();
        match self {
            Self::Io(error) => is_the_limit(error),
            _ => open_some().is_err_and(|error| is_the_limit(&error)),
        }
    }

    /// SQLite reports some writes that find no room as plain I/O errors.
    fn is_no_space(&self) -> bool {
        matches!(self.code(), Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure))
            || matches!(self, Self::Io(error)
                if matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge))
    }
}

fn open(directory: &Path) -> Result<Connection, Fault> {
    let path = directory.join(FILE);
    // In this order, since another process may be making both right now.
    let has_log = !is_absent(&directory.join(format!("{FILE}-wal")))?;
    if is_absent(&path)? {
        // SQLite would play the old log into a new file.
        if has_log {
            return Err(Fault::Removed);
        }
        create(directory)?;
    }
    // SQLite would take an emptied file for a new one, and every id would run again.
    if path.metadata()?.len() == 0 {
        return Err(Fault::Foreign);
    }
    let connection = connect_to(&path)?;
    connection.busy_timeout(BUSY)?;
    // That would cost each process four more syncs, and touch a file that turns out not to be ours.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    let pragma = |name: &str| connection.pragma_query_value(None, name, |row| row.get::<_, i64>(0));
    match (pragma("application_id")?, pragma("user_version")?) {
        (APPLICATION, VERSION) => {}
        (APPLICATION, other) => return Err(Fault::Version(other)),
        _ => return Err(Fault::Foreign),
    }
    connection.pragma_update(None, "wal_autocheckpoint", LOG_PAGES)?;
    connection.pragma_update(None, "journal_size_limit", LOG_BYTES_KEPT)?;
    Ok(connection)
}

/// It is built aside and moved in, so that no process ever finds half of it.
fn create(directory: &Path) -> Result<(), Fault> {
    DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
    let staged = tempfile::NamedTempFile::new_in(directory)?.into_temp_path();
    let connection = connect_to(&staged)?;
    connection.execute_batch("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")?;
    connection.execute_batch(include_str!("schema.sql"))?;
    connection.execute_batch(include_str!("redundancy.sql"))?;
    connection.close().map_err(|(_, error)| error)?;
    File::open(&staged)?.sync_all()?;
    match staged.persist_noclobber(directory.join(FILE)) {
        Err(failure) if failure.error.kind() != ErrorKind::AlreadyExists => {
            Err(failure.error.into())
        }
        _ => Ok(directory.ancestors().take(3).try_for_each(sync_if_readable)?),
    }
}

/// The directories that lead to the file may be new too.
fn sync_if_readable(directory: &Path) -> io::Result<()> {
    File::open(directory).map_or(Ok(()), |directory| directory.sync_all())
}

fn connect_to(path: &Path) -> rusqlite::Result<Connection> {
    Connection::open_with_flags(
        path,
        OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX,
    )
}

fn is_absent(path: &Path) -> io::Result<bool> {
    match path.symlink_metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(true),
        found => found.map(|_| false),
    }
}
