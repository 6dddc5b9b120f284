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
pub(super) const RUNS: usize = 256;
/// More than there are runs, so that a call which stops one still gets in.
pub(super) const REQUESTS: usize = 512;
/// A search can take megabytes, so further calls that read output wait their turn.
pub(super) const READS: usize = 8;

const BYTES_PER_VALUE: usize = 256;
const BYTES_PER_PLACE: usize = 32 << 10;

/// How many places of a [`Quota`] a request takes: one, or more if it is large.
#[derive(Clone, Copy)]
pub(super) struct Weight(u32);

impl Weight {
    pub(super) const LEAST: Self = Self(1);

    pub(super) fn of(bytes: usize, values: usize) -> Self {
        let places = bytes.max(values * BYTES_PER_VALUE).div_ceil(BYTES_PER_PLACE);
        Self(places.try_into().unwrap_or(u32::MAX))
    }
}

/// A fixed number of places. Dropping a permit gives its places back.
pub(super) struct Quota(Arc<Semaphore>);

impl Quota {
    pub(super) fn new(places: usize) -> Self {
        Self(Arc::new(Semaphore::new(places)))
    }

    pub(super) fn take(&self, weight: Weight) -> Option<OwnedSemaphorePermit> {
        Arc::clone(&self.0).try_acquire_many_owned(weight.0).ok()
    }
}
