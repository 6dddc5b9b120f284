//! Creates and opens the database file, runs transactions, and copes with a full disk.

use std::fs::{DirBuilder, File};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags, Transaction, TransactionBehavior};

use super::durability::Durability;
use super::error::SqliteError;
use super::markers::Markers;

const FILE: &str = "ledger.sqlite";
/// "toll" in ASCII. `schema.sql` puts it into the file's header.
const APPLICATION_ID: i64 = 0x746f_6c6c;
const VERSION: i64 = 1;
/// How long to wait for another process's lock. It is shorter than a runner's timeout for a
/// plug-in, so that the user sees this error and its remedy.
const BUSY_TIMEOUT: Duration = Duration::from_secs(20);

/// A process that opens the database while no other has it open reads the whole write-ahead log. So
/// the log is kept short, at about a dozen runs.
const WAL_CHECKPOINT_PAGES: i64 = 200;
const WAL_BYTES_KEPT: i64 = 1 << 20;
/// Each connection's own cache. The kernel caches the file too, and a session's holder is to stay small.
const CACHE_KIB: i64 = 512;

/// A file that only takes up space. It is shrunk when the disk is full, so that a run can still
/// settle and `gc` can still work.
const RESERVE: &str = "reserve";
const RESERVE_BYTES: u64 = 256 << 10;

/// A connection that is opened when it is first needed. Every method may block.
#[derive(Debug)]
pub(super) struct Database {
    pub(super) directory: PathBuf,
    connection: Option<Connection>,
}

impl Database {
    pub(super) fn new(directory: PathBuf) -> Self {
        Self { directory, connection: None }
    }

    pub(super) fn file(&self) -> PathBuf {
        self.directory.join(FILE)
    }

    pub(super) fn take_connection(&mut self) -> Option<Connection> {
        self.connection.take()
    }

    pub(super) fn markers(&self) -> Markers {
        Markers::new(&self.directory)
    }

    /// Runs a query. Reading never creates the database: if there is none, the result is the
    /// default value.
    pub(super) fn read<T: Default>(
        &mut self,
        query: impl Fn(&Connection) -> Result<T, SqliteError>,
    ) -> Result<T, SqliteError> {
        if self.connection.is_none() && is_absent(&self.file())? {
            return Ok(T::default());
        }
        self.retry_with_reserve(|database| query(database.connect()?))
    }

    /// Runs `change` in a transaction that holds the database's write lock from its start.
    pub(super) fn write<T>(
        &mut self,
        durability: Durability,
        change: impl Fn(&Transaction<'_>) -> Result<T, SqliteError>,
    ) -> Result<T, SqliteError> {
        let connection = self.connect()?;
        connection.execute_batch(match durability {
            Durability::ProcessCrash => "PRAGMA synchronous = NORMAL",
            Durability::PowerLoss => "PRAGMA synchronous = FULL",
        })?;
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        if !has_redundancy(&transaction)? {
            transaction.execute_batch(include_str!("redundancy.sql"))?;
        }
        let result = change(&transaction)?;
        transaction.commit()?;
        Ok(result)
    }

    /// Runs `work`. While that fails for lack of space, frees some of the reserve and tries again.
    pub(super) fn retry_with_reserve<T>(
        &mut self,
        work: impl Fn(&mut Self) -> Result<T, SqliteError>,
    ) -> Result<T, SqliteError> {
        loop {
            match work(self) {
                Err(error) if error.is_no_space() && self.shrink_reserve().unwrap_or(false) => {}
                result => return result,
            }
        }
    }

    /// Frees an eighth of the reserve, and says whether there was any left. It does not free all at
    /// once, because another program may take the space before we can use it.
    fn shrink_reserve(&self) -> io::Result<bool> {
        let reserve = File::options().write(true).open(self.directory.join(RESERVE))?;
        let left = reserve.metadata()?.len();
        reserve.set_len(left.saturating_sub(left.max(RESERVE_BYTES) / 8)).map(|()| left > 0)
    }

    /// Fills the reserve before a claim, so that a run starts only if there is room to settle it.
    /// Settling writes the whole record again, and its command may have any length, so the reserve
    /// grows with `record_bytes`.
    pub(super) fn refill_reserve(&mut self, record_bytes: usize) -> Result<(), SqliteError> {
        self.connect()?;
        let mut options = File::options();
        let mut reserve =
            options.append(true).create(true).mode(0o600).open(self.directory.join(RESERVE))?;
        let wanted = RESERVE_BYTES.max(RESERVE_BYTES / 2 + 2 * record_bytes as u64);
        let missing = wanted.saturating_sub(reserve.metadata()?.len());
        Ok(io::copy(&mut io::repeat(1).take(missing), &mut reserve).map(drop)?)
    }

    fn connect(&mut self) -> Result<&mut Connection, SqliteError> {
        let connection = match self.connection.take() {
            Some(connection) => connection,
            None => open(&self.directory)?,
        };
        Ok(self.connection.insert(connection))
    }
}

/// Whether the ledger has what `redundancy.sql` adds.
pub(super) fn has_redundancy(connection: &Connection) -> rusqlite::Result<bool> {
    connection.table_exists(None, "totals_copy")
}

fn open(directory: &Path) -> Result<Connection, SqliteError> {
    let path = directory.join(FILE);
    // Look for the log first. Another process may be creating the database and then its log right
    // now, and in the other order that would look like a log without a database.
    let has_log = !is_absent(&directory.join(format!("{FILE}-wal")))?;
    if is_absent(&path)? {
        // If the file were created now, SQLite would replay the old log into it.
        if has_log {
            return Err(SqliteError::Removed);
        }
        create(directory)?;
    }
    // SQLite would take an emptied file for a new one, and every id would run again.
    if path.metadata()?.len() == 0 {
        return Err(SqliteError::Foreign);
    }
    let connection = connect_to(&path)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    // A checkpoint on closing would cost each process four more syncs. It would also write to a
    // file that turns out not to be ours.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    let pragma = |name: &str| connection.pragma_query_value(None, name, |row| row.get::<_, i64>(0));
    match (pragma("application_id")?, pragma("user_version")?) {
        (APPLICATION_ID, VERSION) => {}
        (APPLICATION_ID, found) => return Err(SqliteError::Version { found, supported: VERSION }),
        _ => return Err(SqliteError::Foreign),
    }
    connection.pragma_update(None, "wal_autocheckpoint", WAL_CHECKPOINT_PAGES)?;
    connection.pragma_update(None, "journal_size_limit", WAL_BYTES_KEPT)?;
    connection.pragma_update(None, "cache_size", -CACHE_KIB)?;
    Ok(connection)
}

/// Builds the database under a temporary name and then moves it into place, so that no process ever
/// finds half of it.
fn create(directory: &Path) -> Result<(), SqliteError> {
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

/// The directories that lead to the file may be new too, and then their entries need a sync.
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
