//! The terms in which the kernel is asked whether a command is blocked on its input.
#![cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Linux can tell"))]

use std::time::Duration;

/// Who may read a terminal.
#[derive(Clone, Copy)]
pub(super) struct Foreground {
    pub(super) session: i32,
    pub(super) group: i32,
}

/// What one look at a command's processes has found. A later variant overrules an earlier one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Blocked {
    No,
    /// One of them may not be looked at.
    Unknown,
    /// One of them is, in a call with this timeout.
    For(Duration),
}
