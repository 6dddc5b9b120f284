//! What the host and init share in order to track a command's changes to files.

use alloc::boxed::Box;
use core::fmt;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU64};

const SLOTS: usize = 1 << 16;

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
    slots: Box<[AtomicU64]>,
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
        // Zeroed memory costs nothing until it is touched, and most runs touch little of it.
        // SAFETY: an `AtomicU64` has the layout of a `u64`, for which all zeros are a value.
        #[expect(unsafe_code, reason = "see above")]
        let slots = unsafe { Box::new_zeroed_slice(SLOTS).assume_init() };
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
        self.slot(path, why).inspect(|(slot, hash)| slot.store(*hash, Relaxed));
    }

    pub(crate) fn remove(&self, path: &[u8], why: Known) {
        self.slot(path, why).inspect(|(slot, _)| slot.store(0, Relaxed));
    }

    pub(crate) fn contains(&self, path: &[u8], why: Known) -> bool {
        self.slot(path, why).is_some_and(|(slot, hash)| slot.load(Relaxed) == hash)
    }

    /// The hash is FNV-1a. Its last bytes reach only its middle bits, so it is mixed once more to choose the slot.
    fn slot(&self, path: &[u8], why: Known) -> Option<(&AtomicU64, u64)> {
        let seed = self.generation.load(Relaxed).to_le_bytes().into_iter().chain([why as u8]);
        let add = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
        let hash = seed.chain(path.iter().copied()).fold(0xcbf2_9ce4_8422_2325, add);
        let [.., low, high] = hash.wrapping_mul(0x9e37_79b9_7f4a_7c15).to_le_bytes();
        Some((self.slots.get(usize::from(u16::from_le_bytes([low, high])))?, hash))
    }
}

impl fmt::Debug for KnownPaths {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KnownPaths").finish_non_exhaustive()
    }
}
