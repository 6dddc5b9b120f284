//! Opens a connection to the first server that accepts one.
//!
//! The driver could try the servers itself. But it has one password for all of them, and unlike libpq
//! it never tries a server both with and without TLS.

use std::hash::{BuildHasher, RandomState};
use std::pin::Pin;

use deadpool_postgres::Connect;
use tokio::task::JoinHandle;
use tokio_postgres::config::{LoadBalanceHosts, SslMode};
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, Config, Error};
use tokio_postgres_rustls::MakeRustlsConnect;

type Connected = Result<(Client, JoinHandle<()>), Error>;

#[derive(Clone)]
pub(crate) struct Server {
    pub(crate) config: Config,
    /// How to try again if the server's `pg_hba.conf` turns the first try away.
    pub(crate) fallback: Option<SslMode>,
}

#[derive(Clone)]
pub(crate) struct Connector {
    pub(crate) servers: Vec<Server>,
    pub(crate) tls: MakeRustlsConnect,
}

impl Connector {
    async fn connect_to(&self, server: &Server) -> Connected {
        let mut result = server.config.connect(self.tls.clone()).await;
        let code = result.as_ref().err().and_then(Error::code);
        if let Some(mode) = server.fallback
            && code == Some(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION)
        {
            result = server.config.clone().ssl_mode(mode).connect(self.tls.clone()).await;
        }
        let (client, connection) = result?;
        // The client's next statement reports a connection that has failed.
        Ok((client, tokio::spawn(async { drop(connection.await) })))
    }
}

impl Connect for Connector {
    fn connect(&self, shared: &Config) -> Pin<Box<dyn Future<Output = Connected> + Send + '_>> {
        let mut order: Vec<_> = self.servers.iter().enumerate().collect();
        if shared.get_load_balance_hosts() == LoadBalanceHosts::Random {
            let random = RandomState::new();
            order.sort_by_key(|(index, _)| random.hash_one(index));
        }
        let without_host = Server { config: shared.clone(), fallback: None };
        Box::pin(async move {
            // The last server is tried apart, because its error is the one to report. If there is no
            // server at all, the driver is asked without a host, and makes the error for that.
            let last = order.pop().map_or(&without_host, |(_, server)| server);
            for (_, server) in order {
                if let Ok(connected) = self.connect_to(server).await {
                    return Ok(connected);
                }
            }
            self.connect_to(last).await
        })
    }
}
