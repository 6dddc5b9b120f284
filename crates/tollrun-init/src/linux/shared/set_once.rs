//! A value that one process sets and another reads.
#![expect(unsafe_code, reason = "it is a cell that processes share")]

use core::cell::UnsafeCell;
use core::fmt;
use core::panic::RefUnwindSafe;
use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

const EMPTY: u8 = 0;
const BEING_SET: u8 = 1;
const SET: u8 = 2;

/// A value that is set at most once.
///
/// Unlike std's `OnceLock`, it never waits. If the process that sets it is killed halfway, it reads
/// as empty for ever.
pub struct SetOnce<T> {
    state: AtomicU8,
    value: UnsafeCell<Option<T>>,
}

// SAFETY: only the one caller that leaves `EMPTY` writes the value, and others read it only once
// the state is `SET`. One thread may set what another drops, so `T` must also be `Send`.
unsafe impl<T: Send + Sync> Sync for SetOnce<T> {}

impl<T: RefUnwindSafe> RefUnwindSafe for SetOnce<T> {}

impl<T> SetOnce<T> {
    /// Sets the value unless it has been set before, and says whether it did.
    pub fn set(&self, value: T) -> bool {
        let is_first = self.state.compare_exchange(EMPTY, BEING_SET, Relaxed, Relaxed).is_ok();
        if is_first {
            // SAFETY: only one caller gets here, and nobody reads the value before `SET`.
            unsafe { self.value.get().write(Some(value)) };
            self.state.store(SET, Release);
        }
        is_first
    }

    /// The value, once it has been set.
    pub fn get(&self) -> Option<&T> {
        // SAFETY: once the state is `SET`, the value is never written again.
        (self.state.load(Acquire) == SET).then(|| unsafe { &*self.value.get() })?.as_ref()
    }
}

impl<T> Default for SetOnce<T> {
    fn default() -> Self {
        Self { state: AtomicU8::new(EMPTY), value: UnsafeCell::new(None) }
    }
}

impl<T: fmt::Debug> fmt::Debug for SetOnce<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.get().fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    #[test]
    fn of_racing_setters_exactly_one_wins_and_its_value_stays() {
        let cell = &SetOnce::default();
        assert_eq!(cell.get(), None);
        let won = thread::scope(|scope| {
            [1, 2, 3].map(|it| scope.spawn(move || cell.set(it))).map(|it| it.join().unwrap())
        });
        assert_eq!(won, [1, 2, 3].map(|it| cell.get() == Some(&it)));
        assert!(won.contains(&true));
    }
}
