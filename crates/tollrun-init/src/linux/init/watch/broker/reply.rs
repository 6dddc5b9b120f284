//! What the broker answers.

use crate::linux::kernel::sys;

/// What becomes of a call that does not fail.
pub(super) enum Reply {
    /// The kernel carries it out, with the command's own rights.
    GoOn,
    /// The broker has made it, with this result.
    Done(usize),
    /// It would block, which init must never do.
    Later,
    /// The host has it now, and will end it.
    HandedOver,
}

pub(super) type Outcome = sys::Result<Reply>;
