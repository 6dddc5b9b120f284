//! Keeps signals within the run on kernels whose Landlock cannot, and lets them end a call that waits.
//!
//! The target is in a register, which the caller cannot change. So a permitted call may go on.

use syscalls::Errno;

use super::reply::{Outcome, Reply};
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

/// The error with which a postponed call is to end, if the thread has a signal to handle. The kernel lets only
/// a fatal one end a call that init has received.
pub(super) fn interruption(thread: u32) -> Option<Errno> {
    /// The kernel turns this into `EINTR`, or makes the call again, as the handler has asked.
    const RESTART_IF_ASKED: Errno = Errno::ERESTARTSYS;
    let names: [&[u8]; 4] = [b"Threads:", b"SigPnd:", b"ShdPnd:", b"SigBlk:"];
    let mut values = [0_u64; 4];
    let visit = |line: &[u8]| {
        for (name, value) in names.iter().zip(&mut values) {
            *value = line
                .strip_prefix(*name)
                .and_then(|rest| text::parse_number(rest.trim_ascii(), 16))
                .unwrap_or(*value);
        }
        true
    };
    each_line(text::proc_path(thread, b"status")?.as_c_str(), visit).ok()?;
    let [threads, own, shared, blocked] = values;
    // With other threads, one of those may take the signal, and the caller would then see that first error.
    let is_its_own = own & !blocked != 0 || threads == 1;
    ((own | shared) & !blocked != 0).then_some(if is_its_own {
        RESTART_IF_ASKED
    } else {
        Errno::EINTR
    })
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
