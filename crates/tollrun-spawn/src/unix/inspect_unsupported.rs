//! Only Linux shows what another process is blocked on, and which sockets it has.

use std::os::fd::BorrowedFd;

use super::blocked::{Blocked, Foreground};

pub(super) fn is_blocked_on(
    _first: i32,
    _input: BorrowedFd<'_>,
    _terminal: Option<Foreground>,
) -> Blocked {
    Blocked::No
}

pub(crate) fn is_listening(_trace: &str, _port: u16) -> Option<bool> {
    None
}
