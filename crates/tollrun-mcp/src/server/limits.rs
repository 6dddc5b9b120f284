//! What one client can make the server hold. `docs/mcp.md` states the same figures.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Room for the longest command that Linux takes, 128 KiB, with every character escaped.
pub(super) const MESSAGE_BYTES: usize = 1 << 20;
/// Parsed, a short value takes far more memory than its text, so their number has a limit too.
pub(super) const MESSAGE_VALUES: usize = 10_000;
/// For an id or a progress token, which rmcp keeps for a while after a cancellation.
pub(super) const ID_BYTES: usize = 1024;
/// With more output than this waiting for the client, the server takes no further request.
pub(super) const UNSENT_BYTES: usize = 4 << 20;
/// Commands that are running or waiting for approval.
pub(super) const RUNS: usize = 256;
/// Open requests. It is more than [`RUNS`], so that a call which stops a run is still admitted.
pub(super) const REQUESTS: usize = 512;
/// A search can take megabytes, so further calls that read output wait their turn.
pub(super) const READS: usize = 8;

const BYTES_PER_VALUE: usize = 256;
const BYTES_PER_PERMIT: usize = 32 << 10;

/// How many permits of a [`Quota`] a request takes: one, or more if it is large.
#[derive(Clone, Copy)]
pub(super) struct Weight {
    permits: u32,
}

impl Weight {
    pub(super) const LEAST: Self = Self { permits: 1 };

    pub(super) fn of(bytes: usize, values: usize) -> Self {
        let permits = bytes.max(values * BYTES_PER_VALUE).div_ceil(BYTES_PER_PERMIT);
        Self { permits: permits.try_into().unwrap_or(u32::MAX) }
    }
}

/// A fixed number of permits, which are taken without waiting and return when they are dropped.
pub(super) struct Quota {
    semaphore: Arc<Semaphore>,
}

impl Quota {
    pub(super) fn new(permits: usize) -> Self {
        Self { semaphore: Arc::new(Semaphore::new(permits)) }
    }

    pub(super) fn take(&self, weight: Weight) -> Option<OwnedSemaphorePermit> {
        Arc::clone(&self.semaphore).try_acquire_many_owned(weight.permits).ok()
    }
}
