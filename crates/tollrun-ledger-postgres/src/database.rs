//! Runs statements over a pool of connections, and creates the schema on first use.

use std::time::Duration;

use deadpool_postgres::{Manager, ManagerConfig, Object, Pool, PoolError, Runtime};
use tokio::sync::OnceCell;
use tokio_postgres::Row;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};

use crate::error::PostgresError;
use crate::settings::Settings;

const VERSION: i32 = 1;
const SCHEMA: &str = include_str!("schema.sql");
/// The key of the advisory lock under which the schema is created. It is "toll" in ASCII.
const SCHEMA_LOCK: i64 = 0x746f_6c6c;

/// The values for a statement's `$1`, `$2` and so on, each with its type.
pub(crate) type Values<'a> = [(&'a (dyn ToSql + Sync), Type)];

pub(crate) struct Database {
    pool: Option<Pool>,
    statement_timeout: Duration,
    /// Why the password file was ignored. It is added to the error if a connection fails.
    warning: Option<&'static str>,
    has_schema: OnceCell<()>,
}

/// Holds a connection while a statement runs. If the statement fails, times out or is cancelled,
/// dropping this closes the connection, so that the next statement does not wait behind that one.
struct InFlight {
    connection: Option<Object>,
}

impl Database {
    pub(crate) fn new(settings: &Settings, connections: usize) -> Self {
        let (shared, connector) = (settings.shared.clone(), settings.connector.clone());
        let manager = Manager::from_connect(shared, connector, ManagerConfig::default());
        let statement_timeout = (settings.lease / 6).max(Duration::from_secs(2));
        // The driver's own timeout ends with the TCP handshake, and a server can go quiet after that.
        let to_connect = settings.shared.get_connect_timeout().map(|it| *it + statement_timeout);
        let pool = Pool::builder(manager).max_size(connections).create_timeout(to_connect);
        // Building fails only if no runtime is named, and one is.
        let pool = pool.runtime(Runtime::Tokio1).build().ok();
        Self { pool, statement_timeout, warning: settings.warning, has_schema: OnceCell::new() }
    }

    /// Runs a statement in one round trip. It leaves no prepared statement behind, so it also works
    /// through a pooler such as `PgBouncer`.
    pub(crate) async fn query(
        &self,
        sql: &str,
        parameters: &Values<'_>,
    ) -> Result<Vec<Row>, PostgresError> {
        let mut in_flight = InFlight { connection: None };
        let client = in_flight.connection.insert(self.connection().await?);
        self.has_schema.get_or_try_init(|| make_schema(client)).await?;
        let rows =
            tokio::time::timeout(self.statement_timeout, client.query_typed(sql, parameters)).await;
        let rows = rows.map_err(|_| {
            PostgresError::outage(format!("no answer in {:?}", self.statement_timeout))
        })??;
        // The statement has been answered, so the connection may go back to the pool.
        in_flight.connection = None;
        Ok(rows)
    }

    async fn connection(&self) -> Result<Object, PostgresError> {
        let connection = self.pool.as_ref().ok_or(PoolError::Closed)?.get().await;
        connection.map_err(|error| match self.warning {
            Some(warning) => PostgresError::from(error).with_warning(warning),
            None => error.into(),
        })
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        drop(self.connection.take().map(Object::take));
    }
}

async fn make_schema(client: &mut Object) -> Result<(), PostgresError> {
    let version = async |client: &tokio_postgres::Client| -> Result<Option<i32>, PostgresError> {
        match client.query_typed("SELECT version FROM tollrun_version", &[]).await {
            Err(error) if error.code() == Some(&SqlState::UNDEFINED_TABLE) => Ok(None),
            rows => Ok(rows?.first().map(|row| row.try_get(0)).transpose()?),
        }
    };
    let mut found = version(client).await?;
    if found.is_none() {
        // A batch is one transaction. If another host held the lock and made the schema meanwhile,
        // the first `CREATE TABLE` fails, and that is fine.
        match client
            .batch_execute(&format!("SELECT pg_advisory_xact_lock({SCHEMA_LOCK}); {SCHEMA}"))
            .await
        {
            Err(error) if error.code() == Some(&SqlState::DUPLICATE_TABLE) => {}
            made => made?,
        }
        found = version(client).await?;
    }
    match found {
        Some(VERSION) => Ok(()),
        Some(found) => Err(PostgresError::Newer { found, supported: VERSION }),
        None => Err(PostgresError::Refusal(
            "the tables tollrun_* are there without a version".to_owned(),
        )),
    }
}

pub(crate) fn saturating_i64(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}
