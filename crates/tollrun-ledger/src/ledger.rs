//! The [`Ledger`] and [`Lease`] traits, which a backend implements, and their error.

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use tollrun_completion::{Completion, Reason, RunId, Running, Signal};

use crate::{Claim, Entry, Expiry, Query};

/// Records attempts. Any number of calls, from any number of hosts, may be under way at once, and
/// each takes effect wholly or not at all. A method must not block its thread.
///
/// Hosts that share a ledger must share their spool store too.
#[async_trait]
pub trait Ledger: Send + Sync + 'static {
    /// Adds an attempt and returns its lease. Returns `None` unless the attempt is the id's first, or
    /// directly follows one that has settled. The claim need not survive a loss of power.
    ///
    /// # Errors
    /// The ledger failed, so nothing runs. If the attempt was added all the same, it must become lost.
    async fn claim(&self, claim: Claim) -> Result<Option<Box<dyn Lease>>, LedgerError>;

    /// Reads one attempt at an id. Without a number, it reads the id's latest attempt.
    ///
    /// # Errors
    /// The ledger failed, so nothing runs under that id.
    async fn read(
        &self,
        id: &RunId,
        attempt: Option<NonZeroU32>,
    ) -> Result<Option<Entry>, LedgerError>;

    /// One page of entries.
    ///
    /// # Errors
    /// The ledger failed.
    async fn list(&self, query: Query) -> Result<Vec<Entry>, LedgerError>;

    /// Settles the completion's attempt durably, if it is lost. Says whether this call did.
    ///
    /// # Errors
    /// The ledger failed. The next caller that finds the attempt lost tries again.
    async fn settle_lost(&self, completion: &Completion) -> Result<bool, LedgerError>;

    /// Gives the attempt's owner [`Interruption::Stop`]. Does nothing if it has none.
    ///
    /// # Errors
    /// The ledger failed, so the run may go on.
    async fn request_stop(&self, id: &RunId, attempt: NonZeroU32) -> Result<(), LedgerError>;

    /// The sum of every entry's [`output_bytes`](Entry::output_bytes). It is called often, so it
    /// must be cheap.
    ///
    /// # Errors
    /// The ledger failed.
    async fn output_bytes(&self) -> Result<u64, LedgerError>;

    /// Notes that the output of these entries is gone. Unsettled ones are left as they are.
    ///
    /// # Errors
    /// The ledger failed. The next garbage collection tries again.
    async fn clear_output(&self, sequences: &[u64]) -> Result<(), LedgerError>;

    /// Removes expired ids, each with all of its attempts, and counts them. An id stays while any
    /// of its attempts is unsettled or has output.
    ///
    /// # Errors
    /// The ledger failed. The next garbage collection tries again.
    async fn forget(&self, expiry: Expiry) -> Result<u64, LedgerError>;

    /// The files and directories of this machine that hold the record, or the credentials for it.
    /// A runner hides them from its commands, whether or not they exist yet.
    fn paths(&self) -> Vec<PathBuf> {
        Vec::new()
    }

    /// Looks for damage that no [entry](Entry::damaged) shows, such as records that are gone. Each
    /// reason names what is damaged, and what to do. The default finds none.
    ///
    /// # Errors
    /// The ledger cannot be used at all.
    async fn find_damage(&self, _depth: Depth) -> Result<Vec<Reason>, LedgerError> {
        Ok(Vec::new())
    }

    /// Waits until the attempt has no owner, because it has settled or is lost, and returns true. The
    /// future may be dropped and made again.
    ///
    /// The default returns false at once, for a ledger that cannot tell. Whoever waits for the attempt
    /// then reads it again every 100 ms at most.
    async fn wait_for_release(&self, _id: &RunId, _attempt: NonZeroU32) -> bool {
        false
    }

    /// Gives the attempt's owner [`Interruption::Signal`]. Does nothing if it has none.
    ///
    /// # Errors
    /// The ledger failed, or cannot pass signals on. The default cannot.
    async fn request_signal(
        &self,
        _id: &RunId,
        _attempt: NonZeroU32,
        _signal: &Signal,
    ) -> Result<(), LedgerError> {
        Err(LedgerError::backend("it cannot pass a signal on; cancel the run instead"))
    }
}

/// How hard to look for damage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Depth {
    /// Only checks whose time does not depend on how much is stored.
    Quick,
    /// Every check. The time grows with how much is stored.
    Thorough,
}

/// The right to run and settle one attempt.
///
/// It holds for as long as this value lives and its host can prove that, by a lock or by renewals.
/// After that the attempt is lost for good, unless it has settled: a lapsed lease is never
/// renewed. Once it is lost or settled, each method that writes fails with
/// [`LedgerError::LeaseLost`].
#[async_trait]
pub trait Lease: Send + Sync {
    /// Records that the command is about to start: durably, unless the claim
    /// [waives](Claim::sync_intent) that.
    ///
    /// # Errors
    /// The lease is lost or the ledger failed. The command is then not started.
    async fn record_intent(&self, running: &Running) -> Result<(), LedgerError>;

    /// Records that it has started. This need not survive a loss of power.
    ///
    /// # Errors
    /// The lease is lost or the ledger failed. The run goes on all the same.
    async fn record_start(&self, running: &Running, trace: Option<&str>)
    -> Result<(), LedgerError>;

    /// Records the completion, durably.
    ///
    /// # Errors
    /// The lease is lost or the ledger failed. The run's caller gets the completion that the ledger
    /// then holds, or else one with the outcome `error`.
    async fn settle(&self, completion: &Completion) -> Result<(), LedgerError>;

    /// Records a completion that need not survive a loss of power. The default calls
    /// [`settle`](Self::settle).
    ///
    /// # Errors
    /// As for [`settle`](Self::settle).
    async fn settle_without_sync(&self, completion: &Completion) -> Result<(), LedgerError> {
        self.settle(completion).await
    }

    /// Waits for a reason to stop the command. The future may be dropped and made again.
    async fn interruption(&self) -> Interruption;

    /// Takes the signals that have been asked for, after an [`Interruption::Signal`].
    fn take_signals(&self) -> Vec<Signal> {
        Vec::new()
    }
}

/// Why a lease's owner must stop or signal its command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Interruption {
    /// Someone called [`Ledger::request_stop`]. The run is cancelled.
    Stop,
    /// The lease has lapsed, or is about to. The run is killed at once, and is `unknown`.
    Lost,
    /// Someone called [`Ledger::request_signal`]. [`Lease::take_signals`] says for which signal.
    Signal,
}

/// What a ledger could not do.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LedgerError {
    /// The lease has lapsed, or its attempt has settled.
    #[error("the run's lease was lost")]
    LeaseLost,
    /// The ledger itself failed.
    #[error(transparent)]
    Backend(Box<dyn std::error::Error + Send + Sync>),
}

impl LedgerError {
    /// Wraps a failure of the ledger itself.
    pub fn backend(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::Backend(error.into())
    }
}

/// Makes a smart pointer to a ledger a ledger too.
macro_rules! ledger_behind {
    ($pointer:ident) => {
        #[async_trait]
        impl<L: Ledger + ?Sized> Ledger for $pointer<L> {
            async fn claim(&self, claim: Claim) -> Result<Option<Box<dyn Lease>>, LedgerError> {
                L::claim(self, claim).await
            }

            async fn read(
                &self,
                id: &RunId,
                attempt: Option<NonZeroU32>,
            ) -> Result<Option<Entry>, LedgerError> {
                L::read(self, id, attempt).await
            }

            async fn list(&self, query: Query) -> Result<Vec<Entry>, LedgerError> {
                L::list(self, query).await
            }

            async fn settle_lost(&self, completion: &Completion) -> Result<bool, LedgerError> {
                L::settle_lost(self, completion).await
            }

            async fn request_stop(
                &self,
                id: &RunId,
                attempt: NonZeroU32,
            ) -> Result<(), LedgerError> {
                L::request_stop(self, id, attempt).await
            }

            async fn output_bytes(&self) -> Result<u64, LedgerError> {
                L::output_bytes(self).await
            }

            async fn clear_output(&self, sequences: &[u64]) -> Result<(), LedgerError> {
                L::clear_output(self, sequences).await
            }

            async fn forget(&self, expiry: Expiry) -> Result<u64, LedgerError> {
                L::forget(self, expiry).await
            }

            fn paths(&self) -> Vec<PathBuf> {
                L::paths(self)
            }

            async fn find_damage(&self, depth: Depth) -> Result<Vec<Reason>, LedgerError> {
                L::find_damage(self, depth).await
            }

            async fn wait_for_release(&self, id: &RunId, attempt: NonZeroU32) -> bool {
                L::wait_for_release(self, id, attempt).await
            }

            async fn request_signal(
                &self,
                id: &RunId,
                attempt: NonZeroU32,
                signal: &Signal,
            ) -> Result<(), LedgerError> {
                L::request_signal(self, id, attempt, signal).await
            }
        }
    };
}

ledger_behind!(Arc);
ledger_behind!(Box);
