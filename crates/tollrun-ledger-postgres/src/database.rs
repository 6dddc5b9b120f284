//! Connections, and the schema.

use std::error::Error;
use std::iter;
use std::time::Duration;

use deadpool_postgres::{Manager, ManagerConfig, Object, Pool, PoolError, Runtime};
use tokio::sync::OnceCell;
use tokio_postgres::Row;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};
use tollrun_ledger::LedgerError;

use crate::settings::Settings;

const VERSION: i32 = 1;
const SCHEMA: &str = include_str!("schema.sql");
/// "toll", as the key of the lock under which the schema is made.
const LOCK: i64 = 0x746f_6c6c;

pub(crate) type Parameters<'a> = [(&'a (dyn ToSql + Sync), Type)];

pub(crate) struct Database {
    pool: Option<Pool>,
    patience: Duration,
    warning: Option<&'static str>,
    has_schema: OnceCell<()>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    /// It may pass.
    #[error("PostgreSQL cannot be reached: {0}; check that it runs, and the ledger's URL")]
    Outage(String),
    #[error("PostgreSQL refused: {0}; check the ledger's URL, and that role's rights")]
    Refusal(String),
    #[error("the ledger has schema version {0}, and this release knows {VERSION}; upgrade tollrun")]
    Newer(i32),
}

/// A connection that is thrown away unless its statement has been answered.
struct Borrowed(Option<Object>);

impl Database {
    pub(crate) fn new(settings: &Settings, connections: usize) -> Self {
        let (shared, connector) = (settings.shared.clone(), settings.connector.clone());
        let manager = Manager::from_connect(shared, connector, ManagerConfig::default());
        let patience = (settings.lease / 6).max(Duration::from_secs(2));
        // The driver's own timeout ends with the TCP handshake, and a server can go quiet after that.
        let to_connect = settings.shared.get_connect_timeout().map(|it| *it + patience);
        let pool = Pool::builder(manager).max_size(connections).create_timeout(to_connect);
        // It fails only without a runtime.
        let pool = pool.runtime(Runtime::Tokio1).build().ok();
        Self { pool, patience, warning: settings.warning, has_schema: OnceCell::new() }
    }

    /// One round trip, with no prepared statement left behind, so a pooler can sit in between.
    pub(crate) async fn query(
        &self,
        sql: &str,
        parameters: &Parameters<'_>,
    ) -> Result<Vec<Row>, Fault> {
        let mut borrowed = Borrowed(None);
        let client = borrowed.0.insert(self.connection().await?);
        self.has_schema.get_or_try_init(|| make_schema(client)).await?;
        let rows = tokio::time::timeout(self.patience, client.query_typed(sql, parameters)).await;
        let rows =
            rows.map_err(|_| Fault::Outage(format!("no answer in {:?}", self.patience)))??;
        borrowed.0 = None;
        Ok(rows)
    }

    async fn connection(&self) -> Result<Object, Fault> {
        let connection = self.pool.as_ref().ok_or(PoolError::Closed)?.get().await;
        connection.map_err(|error| match (error.into(), self.warning) {
            (Fault::Outage(said), Some(warning)) => Fault::Outage(format!("{said} ({warning})")),
            (Fault::Refusal(said), Some(warning)) => Fault::Refusal(format!("{said} ({warning})")),
            (fault, _) => fault,
        })
    }
}

impl Drop for Borrowed {
    fn drop(&mut self) {
        drop(self.0.take().map(Object::take));
    }
}

async fn make_schema(client: &mut Object) -> Result<(), Fault> {
    let version = async |client: &tokio_postgres::Client| -> Result<Option<i32>, Fault> {
        match client.query_typed("SELECT version FROM tollrun_version", &[]).await {
            Err(error) if error.code() == Some(&SqlState::UNDEFINED_TABLE) => Ok(None),
            rows => Ok(rows?.first().map(|row| row.try_get(0)).transpose()?),
        }
    };
    let mut found = version(client).await?;
    if found.is_none() {
        // All in one transaction. A host that waited for the lock finds the first table there.
        match client.batch_execute(&format!("SELECT pg_advisory_xact_lock({LOCK}); {SCHEMA}")).await
        {
            Err(error) if error.code() == Some(&SqlState::DUPLICATE_TABLE) => {}
            made => made?,
        }
        found = version(client).await?;
    }
    match found {
        Some(VERSION) => Ok(()),
        Some(other) => Err(Fault::Newer(other)),
        None => Err(Fault::Refusal("the tables tollrun_* are there without a version".to_owned())),
    }
}

impl From<tokio_postgres::Error> for Fault {
    fn from(error: tokio_postgres::Error) -> Self {
        let Some(said) = error.as_db_error() else {
            let causes = iter::successors(Some(&error as &dyn Error), |it| (*it).source());
            return Self::Outage(
                causes.map(ToString::to_string).collect::<Vec<String>>().join(": "),
            );
        };
        // A connection, a deadlock, a shortage, a shutdown; or a standby that is yet to be promoted.
        let code = said.code().code();
        let may_pass =
            ["08", "40", "53", "57", "25006"].iter().any(|class| code.starts_with(class));
        (if may_pass { Self::Outage } else { Self::Refusal })(said.message().to_owned())
    }
}

impl From<PoolError> for Fault {
    fn from(error: PoolError) -> Self {
        match error {
            PoolError::Backend(error) => error.into(),
            error => Self::Outage(error.to_string()),
        }
    }
}

impl From<Fault> for LedgerError {
    fn from(fault: Fault) -> Self {
        Self::backend(fault)
    }
}

pub(crate) fn integer(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}
