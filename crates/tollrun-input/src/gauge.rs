//! How far a run's output has come on its way to the store.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};

/// Whoever moves a run's output keeps this up to date. A command counts as waiting only once its prompt
/// can be read from the store.
#[derive(Debug, Default)]
pub struct OutputGauge {
    is_reading: AtomicBool,
    taken: AtomicU64,
    stored: AtomicU64,
}

impl OutputGauge {
    /// Set this before each read from the command, and clear it when a read has found nothing.
    pub fn set_reading(&self, is_reading: bool) {
        self.is_reading.store(is_reading, SeqCst);
    }

    /// Says how many bytes have been read and are to be stored.
    pub fn set_taken(&self, bytes: u64) {
        self.taken.store(bytes, SeqCst);
    }

    /// Says how many of them have been stored.
    pub fn set_stored(&self, bytes: u64) {
        self.stored.store(bytes, SeqCst);
    }

    pub(crate) fn taken(&self) -> u64 {
        self.taken.load(SeqCst)
    }

    pub(crate) fn is_all_stored(&self) -> bool {
        !self.is_reading.load(SeqCst) && self.stored.load(SeqCst) == self.taken()
    }
}
