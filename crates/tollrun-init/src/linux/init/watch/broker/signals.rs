//! Keeps signals within the run, on kernels whose Landlock cannot.
//!
//! The target is in a register, which the caller cannot change. So a permitted call may go on.

use syscalls::Errno;

use super::{Outcome, Reply};
use crate::linux::bytes::text;
use crate::linux::kernel::procfs::{each_id, each_line, words};
use crate::linux::kernel::sys;

/// This ends the search if ids are used again while it goes on.
const MAX_GENERATIONS: usize = 4096;

/// `target` is written as for `kill`.
pub(super) fn check(target: i32) -> Outcome {
    let is_own = match target {
        // The command has a session of its own, so each group is wholly the run's or not at all.
        0 => true,
        -1 => false,
        1.. => descends_from_init(target)?,
        _ => descends_from_init(member_of(target.wrapping_neg()).ok_or(Errno::ESRCH)?)?,
    };
    if is_own { Ok(Reply::GoOn) } else { Err(Errno::EPERM) }
}

fn descends_from_init(mut process: i32) -> sys::Result<bool> {
    let init = sys::to_int(sys::getpid()?);
    let target = process;
    for _ in 0..MAX_GENERATIONS {
        match parent_of(process) {
            Some(parent) if parent == init => return Ok(true),
            Some(0) => break,
            Some(parent) => process = parent,
            None if process == target => return Err(Errno::ESRCH),
            // An ancestor has just ended, so the target has another now.
            None => process = target,
        }
    }
    Ok(false)
}

fn parent_of(process: i32) -> Option<i32> {
    let mut parent = None;
    let visit = |line: &[u8]| {
        parent =
            line.strip_prefix(b"PPid:").and_then(|rest| text::parse_decimal(words(rest).next()?));
        parent.is_none()
    };
    each_line(text::proc_path(process.cast_unsigned(), b"status")?.as_c_str(), visit).ok()?;
    parent
}

fn member_of(group: i32) -> Option<i32> {
    let is_a_member = |process: i32| sys::getpgid(process).map(sys::to_int) == Ok(group);
    let mut found = is_a_member(group).then_some(group);
    if found.is_none() {
        each_id(c"/proc", |process| found = found.or(is_a_member(process).then_some(process)));
    }
    found
}
