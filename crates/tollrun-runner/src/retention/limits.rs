//! What to keep of runs that have settled, and what a collection removed.

use std::time::Duration;

const DAY: Duration = Duration::from_hours(24);

/// What to keep of runs that have settled. [`Duration::MAX`] and [`u64::MAX`] keep everything.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Retention {
    pub(super) output_age: Duration,
    pub(super) output_bytes: u64,
    pub(super) id_age: Duration,
}

/// Output for 7 days and up to 10 GiB, and ids for 90 days.
impl Default for Retention {
    fn default() -> Self {
        Self { output_age: 7 * DAY, output_bytes: 10 << 30, id_age: 90 * DAY }
    }
}

impl Retention {
    /// Removes output this long after its run settled. With it go the old content for an undo, the records of runs that the
    /// caller did not name, and the spawner's caches that have not been used since.
    pub fn with_output_age(self, output_age: Duration) -> Self {
        Self { output_age, ..self }
    }

    /// Removes the oldest output while there is more than this in all.
    ///
    /// [`Runner::gc`](crate::Runner::gc) also counts output that no record names, and the spawner's caches. Those go
    /// first, in that order. Old content that is kept for an undo gets the room that output leaves.
    pub fn with_output_bytes(self, output_bytes: u64) -> Self {
        Self { output_bytes, ..self }
    }

    /// Forgets a caller's id this long after its last attempt settled, once its output is gone.
    /// The id can then run again.
    pub fn with_id_age(self, id_age: Duration) -> Self {
        Self { id_age, ..self }
    }
}

/// What a collection removed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Freed {
    /// How many outputs were removed, those that no record named included.
    pub outputs: u64,
    /// The size of that output.
    pub bytes: u64,
    /// How many ids were forgotten.
    pub ids: u64,
    /// How many of the things that the spawner keeps were removed, such as one workspace's caches.
    pub caches: u64,
    /// Their size.
    pub cache_bytes: u64,
    /// The size of the old content that was removed. Its runs can no longer be undone.
    pub old_content_bytes: u64,
}
