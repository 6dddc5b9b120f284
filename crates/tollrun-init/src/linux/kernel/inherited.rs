//! Lets go of what a new process has inherited from the host, except for the memory.

use core::ffi::CStr;

use super::sys::{self, RawFd};

/// Takes `name`, and closes all descriptors but the standard three and those that are `kept`. A negative
/// one among those is ignored.
pub(crate) fn leave_the_host(name: &CStr, kept: &[RawFd]) -> sys::Result<()> {
    let mut first: RawFd = 3;
    while let Some(next) = kept.iter().copied().filter(|&fd| fd >= first).min() {
        if first < next {
            sys::close_range(first, next.saturating_sub(1))?;
        }
        first = next.saturating_add(1);
    }
    sys::close_range(first, RawFd::MAX)?;

    for signal in 1..=64 {
        // This fails for the two signals that cannot be caught.
        let _ = sys::set_default_action(signal);
    }
    sys::set_name(name)?;
    // A signal to the host's process group must not end this process before it has cleaned up.
    sys::setsid().map(drop)
}
