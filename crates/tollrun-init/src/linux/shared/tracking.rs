//! What the host and init share in order to track a command's changes to files.

use core::fmt;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU64};

use crate::linux::kernel::zeroed::ZeroedWords;

const SLOTS: usize = 1 << 16;
/// A path may take any slot of one bucket. With a single slot for each, one path in 25 of 5,000 would be pushed out.
const SLOTS_IN_A_BUCKET: usize = 4;

/// A change that is about to be made. The call waits while the host keeps what would be lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PendingChange {
    /// A file is made or written. These numbers follow those of a [`Purpose`](crate::Purpose).
    Write = 32,
    /// A name is removed.
    Remove,
    /// A mode may change.
    ChangeMode,
    /// The first path is renamed to the second.
    Rename,
    /// The two trade places.
    Exchange,
    /// The first gets the second as a further name.
    Link,
    /// Init could not find out what the call is about.
    Unknown,
}

impl PendingChange {
    /// Reads a change and its two paths, which a NUL separates. Either may be empty.
    pub fn parse(bytes: &[u8]) -> Option<(Self, &[u8], &[u8])> {
        use PendingChange::{ChangeMode, Exchange, Link, Remove, Rename, Unknown, Write};
        let (first, paths) = bytes.split_first()?;
        let mut all = [Write, Remove, ChangeMode, Rename, Exchange, Link, Unknown].into_iter();
        let mut paths = paths.split(|&byte| byte == 0);
        Some((all.find(|it| *it as u8 == *first)?, paths.next()?, paths.next()?))
    }
}

/// The paths that init need not ask the host about.
///
/// It is a cache of their hashes, in which a later one may push an earlier one out. Init then just asks.
pub struct KnownPaths {
    /// This is `None` if there was no memory for it, and then no path is ever known.
    slots: Option<ZeroedWords<SLOTS>>,
    /// It goes into each hash, so changing it empties the cache.
    generation: AtomicU64,
    is_off: AtomicBool,
}

/// Why a path is known.
#[derive(Clone, Copy)]
pub(crate) enum Known {
    /// The journal says that nothing was there, and what is there now the run has made.
    New,
    /// Nothing below this directory is recorded.
    Ignored,
}

impl Default for KnownPaths {
    fn default() -> Self {
        let slots = ZeroedWords::new().ok();
        Self { slots, generation: AtomicU64::new(0), is_off: AtomicBool::new(false) }
    }
}

impl KnownPaths {
    /// Has init ask about nothing below this directory.
    pub fn ignore_below(&self, directory: &[u8]) {
        self.insert(directory, Known::Ignored);
    }

    /// Has init ask about nothing more.
    pub fn ignore_all(&self) {
        self.is_off.store(true, Relaxed);
    }

    /// Has init ask about each path again.
    pub fn clear(&self) {
        self.generation.fetch_add(1, Relaxed);
        self.is_off.store(false, Relaxed);
    }

    pub(crate) fn is_off(&self) -> bool {
        self.is_off.load(Relaxed)
    }

    pub(crate) fn insert(&self, path: &[u8], why: Known) {
        let Some((bucket, hash)) = self.bucket(path, why) else { return };
        let free = bucket.iter().find(|slot| [0, hash].contains(&slot.load(Relaxed)));
        let [any, ..] = hash.to_be_bytes();
        free.or(bucket.get(usize::from(any) % SLOTS_IN_A_BUCKET))
            .inspect(|slot| slot.store(hash, Relaxed));
    }

    pub(crate) fn remove(&self, path: &[u8], why: Known) {
        self.slots_with(path, why).for_each(|slot| slot.store(0, Relaxed));
    }

    pub(crate) fn contains(&self, path: &[u8], why: Known) -> bool {
        self.slots_with(path, why).next().is_some()
    }

    /// There can be several, if a slot before the path's own had become free when it was inserted again.
    fn slots_with(&self, path: &[u8], why: Known) -> impl Iterator<Item = &AtomicU64> {
        let (bucket, hash) = self.bucket(path, why).unwrap_or_default();
        bucket.iter().filter(move |slot| slot.load(Relaxed) == hash)
    }

    /// The hash is FNV-1a. Its last bytes reach only its middle bits, so it is mixed once more to choose the bucket.
    fn bucket(&self, path: &[u8], why: Known) -> Option<(&[AtomicU64], u64)> {
        let seed = self.generation.load(Relaxed).to_le_bytes().into_iter().chain([why as u8]);
        let add = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
        let hash = seed.chain(path.iter().copied()).fold(0xcbf2_9ce4_8422_2325, add);
        let [.., low, high] = hash.wrapping_mul(0x9e37_79b9_7f4a_7c15).to_le_bytes();
        let (buckets, _) = self.slots.as_ref()?.words().as_chunks::<SLOTS_IN_A_BUCKET>();
        let bucket = usize::from(u16::from_le_bytes([low, high])) / SLOTS_IN_A_BUCKET;
        Some((buckets.get(bucket)?, hash))
    }
}

impl fmt::Debug for KnownPaths {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KnownPaths").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use std::format;
    use std::string::String;
    use std::vec::Vec;

    use super::*;

    fn paths(count: usize) -> Vec<String> {
        (0..count).map(|it| format!("/work/src/{}/{}.c", it / 100, it % 100)).collect()
    }

    fn count_known(known: &KnownPaths, paths: &[String]) -> usize {
        paths.iter().filter(|path| known.contains(path.as_bytes(), Known::New)).count()
    }

    #[test]
    fn hardly_any_of_a_few_thousand_paths_is_pushed_out() {
        let (known, paths) = (KnownPaths::default(), paths(5000));
        assert_eq!(count_known(&known, &paths), 0);
        for path in &paths {
            known.insert(path.as_bytes(), Known::New);
        }
        assert!(count_known(&known, &paths) > 4990);
        known.clear();
        assert_eq!(count_known(&known, &paths), 0);
    }

    #[test]
    fn a_removed_path_is_unknown_however_often_it_was_inserted() {
        let (known, paths) = (KnownPaths::default(), paths(100_000));
        let (earlier, later) = paths.split_at(50_000);
        for (inserted, removed) in [(&paths[..], earlier), (later, later)] {
            for path in inserted {
                known.insert(path.as_bytes(), Known::New);
            }
            for path in removed {
                known.remove(path.as_bytes(), Known::New);
            }
        }
        assert_eq!(count_known(&known, &paths), 0);
    }
}
