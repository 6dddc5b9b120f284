//! Looks after the ledger and the store as a whole.

use tollrun_completion::Reason;
use tollrun_ledger::Depth;

use super::start::Runner;
use crate::history::{LookupError, damage};
use crate::plugins::{LEDGER, containment};
use crate::retention::{self, Freed, Retention};

impl Runner {
    /// Settles every lost run, and removes all that `retention` does not keep. It never touches a
    /// run that is running.
    ///
    /// # Errors
    /// The ledger or the store failed. What is left is removed next time.
    pub async fn gc(&self, retention: Retention) -> Result<Freed, LookupError> {
        Ok(retention::collect_everything(&self.config, retention).await?)
    }

    /// What is damaged in the ledger, each with the way out. [`Depth::Thorough`] reads all of it.
    ///
    /// # Errors
    /// The ledger cannot be used at all.
    pub async fn find_damage(&self, depth: Depth) -> Result<Vec<Reason>, LookupError> {
        // It is not bounded in time, since a large ledger takes as long as it takes.
        let find = async { self.config.ledger.find_damage(depth).await };
        let found = containment::unwinding(LEDGER, find).await?;
        Ok(found.map_err(|error| containment::failure(LEDGER, error))?)
    }

    /// Reads the stored output of every settled run, and says what is wrong with each that cannot be
    /// read. It stops after 20.
    ///
    /// # Errors
    /// The ledger failed.
    pub async fn find_damaged_output(&self) -> Result<Vec<Reason>, LookupError> {
        Ok(damage::in_all_output(&self.config).await?)
    }
}
