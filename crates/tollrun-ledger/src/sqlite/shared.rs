//! Keeps the ledger's file-system calls off the async executor.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;

use tokio::runtime::Handle;
use tokio::sync::Mutex;

use super::database::Database;
use super::error::SqliteError;
use crate::LedgerError;

/// The one database connection that a ledger, its clones and its leases share.
#[derive(Clone, Debug)]
pub(super) struct SharedDatabase {
    database: Arc<Mutex<CloseInBackground>>,
}

#[derive(Debug)]
struct CloseInBackground {
    database: Database,
}

impl SharedDatabase {
    pub(super) fn new(directory: PathBuf) -> Self {
        let database = CloseInBackground { database: Database::new(directory) };
        Self { database: Arc::new(database.into()) }
    }

    /// Does `work` on a blocking thread. Callers wait for their turn before they take a thread, so
    /// any number of them need only one.
    pub(super) async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Database) -> Result<T, SqliteError> + Send + 'static,
    ) -> Result<T, LedgerError> {
        let mut guard = Arc::clone(&self.database).lock_owned().await;
        let work = move || {
            let database = &mut guard.database;
            work(database).map_err(|error| error.with_remedy(&database.file()))
        };
        tokio::task::spawn_blocking(work).await.map_err(LedgerError::backend)?
    }
}

impl Drop for CloseInBackground {
    fn drop(&mut self) {
        if let Some(connection) = self.database.take_connection() {
            drop_in_background(connection);
        }
    }
}

/// Drops a value that closes or removes files on a blocking thread. Outside a runtime there is no
/// executor to block, so the value is dropped at once.
pub(super) fn drop_in_background(value: impl Send + 'static) {
    if let Ok(runtime) = Handle::try_current() {
        // tokio panics if it has no thread and cannot start one, and a destructor must not. The work
        // stays in its queue all the same.
        let _ = catch_unwind(AssertUnwindSafe(|| runtime.spawn_blocking(move || drop(value))));
    }
}
