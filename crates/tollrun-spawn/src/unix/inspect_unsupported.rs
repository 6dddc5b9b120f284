//! Only Linux shows what another process is blocked on, and which sockets it has.

use std::os::fd::BorrowedFd;

pub(super) fn is_blocked_on(
    _first: i32,
    _input: BorrowedFd<'_>,
    _session: Option<i32>,
) -> Option<bool> {
    Some(false)
}

pub(crate) fn is_listening(_trace: &str, _port: u16) -> Option<bool> {
    None
}
