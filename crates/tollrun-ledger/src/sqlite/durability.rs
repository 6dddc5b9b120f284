//! What a write must survive, and how to tell that the power may have been lost.

use std::fs;
use std::sync::LazyLock;

/// What a committed write must survive.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Durability {
    /// The death of any process. This needs no sync.
    ProcessCrash,
    /// A loss of power too, so the commit waits for the disk.
    PowerLoss,
}

/// It changes whenever the machine starts. Only Linux has one, so elsewhere no sync is left out.
pub(super) fn boot_id() -> Option<&'static str> {
    static ID: LazyLock<Option<String>> =
        LazyLock::new(|| fs::read_to_string("/proc/sys/kernel/random/boot_id").ok());
    ID.as_deref().map(str::trim).filter(|id| !id.is_empty())
}
