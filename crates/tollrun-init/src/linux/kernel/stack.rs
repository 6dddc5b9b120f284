//! The stack of a process that shares the host's memory.
#![expect(unsafe_code, reason = "it maps and unmaps memory")]

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use syscalls::{Sysno, syscall};

use super::mapping::{map, unmap};
use super::sys;

/// The code that runs on it has no unbounded recursion. Pages that it never touches cost nothing.
const USABLE_BYTES: usize = 512 << 10;
/// This is a whole number of pages on every processor.
const GUARD_BYTES: usize = 64 << 10;
const MAPPED_BYTES: usize = GUARD_BYTES + USABLE_BYTES;

/// Stacks that are free to be used again, each as its address or else a zero. A new one costs three
/// system calls and a fault for each page, and one run takes up to three.
static SPARE: [AtomicUsize; 4] = [const { AtomicUsize::new(0) }; 4];

/// A stack with a guard below it, so that an overflow kills its process and cannot reach the host's
/// data.
#[derive(Debug)]
pub(crate) struct Stack {
    start: usize,
}

impl Stack {
    pub(crate) fn new() -> sys::Result<Self> {
        if let Some(start) = SPARE.iter().map(|it| it.swap(0, Acquire)).find(|&start| start != 0) {
            return Ok(Self { start });
        }
        let start = map(MAPPED_BYTES, libc::MAP_STACK)?;
        // SAFETY: the guard lies in the mapping that was just made, which nothing else uses yet.
        unsafe {
            let guarded = syscall!(Sysno::mprotect, start, GUARD_BYTES, libc::PROT_NONE);
            guarded.inspect_err(|_| unmap(start, MAPPED_BYTES))?;
        }
        Ok(Self { start })
    }

    /// The address from which it grows down.
    pub(crate) fn top(&self) -> usize {
        self.start.wrapping_add(MAPPED_BYTES)
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        if !SPARE.iter().any(|it| it.compare_exchange(0, self.start, Release, Relaxed).is_ok()) {
            // SAFETY: the mapping is this value's own. Whoever started a process on it has promised
            // to keep this value until that process has ended.
            unsafe { unmap(self.start, MAPPED_BYTES) };
        }
    }
}
