//! Memory that comes straight from the kernel.
#![expect(unsafe_code, reason = "it maps and unmaps memory")]

use syscalls::{Sysno, syscall};

use super::sys;

/// Maps zeros that can be read and written, and gives their address. `flags` are further flags of `mmap`.
pub(super) fn map(bytes: usize, flags: i32) -> sys::Result<usize> {
    let access = libc::PROT_READ | libc::PROT_WRITE;
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | flags;
    // SAFETY: the kernel chooses addresses that nothing uses.
    unsafe { syscall!(Sysno::mmap, 0, bytes, access, flags, -1_isize, 0) }
}

/// # Safety
/// [`map`] must have given `start` for that many bytes, and nothing may use them any more.
pub(super) unsafe fn unmap(start: usize, bytes: usize) {
    // SAFETY: the caller has promised just that.
    let _ = unsafe { syscall!(Sysno::munmap, start, bytes) };
}
