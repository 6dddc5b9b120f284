//! Sorts the driver's errors into outages, which are worth a retry, and refusals, which are not.

use std::error::Error;

use deadpool_postgres::PoolError;
use tollrun_completion::Reason;
use tollrun_ledger::LedgerError;

/// The starts of the SQLSTATE codes of failures that may pass: a lost connection, a deadlock, a lack
/// of resources, a shutdown, and a write to a standby that is yet to be promoted.
const TRANSIENT_CODES: [&str; 5] = ["08", "40", "53", "57", "25006"];

#[derive(Debug, thiserror::Error)]
pub(crate) enum PostgresError {
    #[error("PostgreSQL cannot be reached: {message}; check that it runs, and the ledger's URL")]
    Outage { message: String, source: Option<Box<dyn Error + Send + Sync>> },
    /// The server's own error is not kept as the source, because its details can quote a whole row.
    #[error("PostgreSQL refused: {0}; check the ledger's URL, and that role's rights")]
    Refusal(String),
    #[error(
        "the ledger has schema version {found}, and this release knows {supported}; upgrade tollrun"
    )]
    Newer { found: i32, supported: i32 },
}

impl PostgresError {
    pub(crate) fn outage(message: String) -> Self {
        Self::Outage { message, source: None }
    }

    /// Adds `warning` to the message. The message then no longer ends with the source, which
    /// [`Reason::from_error`] would therefore repeat, so the source is left out.
    pub(crate) fn with_warning(self, warning: &str) -> Self {
        match self {
            Self::Outage { message, .. } => Self::outage(format!("{message} ({warning})")),
            Self::Refusal(message) => Self::Refusal(format!("{message} ({warning})")),
            Self::Newer { .. } => self,
        }
    }
}

impl From<tokio_postgres::Error> for PostgresError {
    fn from(error: tokio_postgres::Error) -> Self {
        let Some(from_server) = error.as_db_error() else {
            let message = Reason::from_error(&error).to_string();
            return Self::Outage { message, source: error.into_source() };
        };
        let message = from_server.message().to_owned();
        if TRANSIENT_CODES.iter().any(|start| from_server.code().code().starts_with(start)) {
            Self::outage(message)
        } else {
            Self::Refusal(message)
        }
    }
}

impl From<PoolError> for PostgresError {
    fn from(error: PoolError) -> Self {
        match error {
            PoolError::Backend(error) => error.into(),
            error => Self::Outage { message: error.to_string(), source: Some(error.into()) },
        }
    }
}

impl From<PostgresError> for LedgerError {
    fn from(error: PostgresError) -> Self {
        Self::backend(error)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outage_keeps_its_source_and_quotes_it() {
        let error = LedgerError::from(PostgresError::from(PoolError::Closed));
        let source: &PoolError = error.source().unwrap().downcast_ref().unwrap();
        assert!(error.to_string().contains(&format!(": {source};")), "{error}");
    }
}
