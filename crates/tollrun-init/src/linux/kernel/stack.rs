//! The stack of a process that shares the host's memory.
#![expect(unsafe_code, reason = "it maps and unmaps memory")]

use syscalls::{Sysno, syscall};

use super::sys;

/// The code that runs on it has no unbounded recursion. Pages that it never touches cost nothing.
const USABLE_BYTES: usize = 256 << 10;
/// This is a whole number of pages on every processor.
const GUARD_BYTES: usize = 64 << 10;
const MAPPED_BYTES: usize = GUARD_BYTES + USABLE_BYTES;

/// A stack with a guard below it, so that an overflow kills its process and cannot reach the host's
/// data.
#[derive(Debug)]
pub(crate) struct Stack {
    start: usize,
}

impl Stack {
    pub(crate) fn map() -> sys::Result<Self> {
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_STACK;
        // SAFETY: the kernel chooses addresses that nothing uses.
        let start = unsafe { syscall!(Sysno::mmap, 0, MAPPED_BYTES, access, flags, -1_isize, 0) }?;
        let stack = Self { start };
        // SAFETY: the guard lies in the mapping that was just made.
        unsafe { syscall!(Sysno::mprotect, start, GUARD_BYTES, libc::PROT_NONE) }?;
        Ok(stack)
    }

    /// The address from which it grows down.
    pub(crate) fn top(&self) -> usize {
        self.start.wrapping_add(MAPPED_BYTES)
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        // SAFETY: the mapping is this value's own. Whoever started a process on it has promised to
        // keep this value until that process has ended.
        let _ = unsafe { syscall!(Sysno::munmap, self.start, MAPPED_BYTES) };
    }
}
