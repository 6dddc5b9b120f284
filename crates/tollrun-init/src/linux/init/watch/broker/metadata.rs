//! Changes modes, owners, times, attributes and lengths. Landlock does not judge these, so none goes on.

use syscalls::Errno;

use super::handle::Handle;
use super::{Outcome, Reply, Request};
use crate::linux::init::watch::call::{Buffer, Change, Intent, Name, Precision};
use crate::linux::init::watch::memory;
use crate::linux::kernel::sys;

/// The kernel's own limit.
const MAX_ATTRIBUTE_BYTES: usize = 64 << 10;
/// What the kernel calls the files that are in no directory.
const NAMELESS: [&[u8]; 3] = [b"pipe:", b"socket:", b"/memfd:"];

impl Request<'_> {
    pub(super) fn change(&self, name: Name, change: Change) -> Outcome {
        let (handle, thread) = (self.handle(name)?, self.caller.thread);
        let is_nameless = NAMELESS.iter().any(|start| handle.place.as_bytes().starts_with(start));
        if !is_nameless && !self.permits(&handle.place, Intent::Change) {
            // `touch /dev/null` is to work.
            let is_a_touch =
                matches!(change, Change::Times(0, _)) && handle.place.as_bytes() == b"/dev/null";
            return if is_a_touch { Ok(Reply::Done(0)) } else { Err(Errno::EACCES) };
        }
        match change {
            Change::Length(length) => sys::files::truncate(handle.path(), length),
            Change::Mode(mode) => sys::chmod(handle.path(), mode),
            Change::Owner { user, group } => sys::files::set_owner(handle.file.raw(), user, group),
            Change::Times(at, precision) => {
                let times = (at != 0).then(|| read_times(thread, at, precision)).transpose()?;
                sys::files::set_times(handle.file.raw(), times.as_ref())
            }
            Change::SetAttribute { name, value, flags } => {
                set_attribute(thread, &handle, name, value, flags)
            }
            Change::RemoveAttribute { name } => sys::files::remove_attribute(
                handle.path(),
                memory::read_string(thread, name)?.as_c_str(),
            ),
        }
        .map(Reply::Done)
    }
}

/// Gives the two times, each as seconds and nanoseconds.
fn read_times(thread: u32, at: u64, precision: Precision) -> sys::Result<[i64; 4]> {
    let times = match precision {
        Precision::Seconds => {
            memory::read_words(thread, at).map(|[access, change]| [access, 0, change, 0])
        }
        Precision::Microseconds => {
            memory::read_words(thread, at).map(|[access, first, change, second]| {
                [access, first.saturating_mul(1000), change, second.saturating_mul(1000)]
            })
        }
        Precision::Nanoseconds => memory::read_words(thread, at),
    };
    Ok(times?.map(u64::cast_signed))
}

/// It is not inlined, so that other calls do not pay for its buffer.
#[inline(never)]
#[expect(clippy::large_stack_arrays, reason = "init cannot allocate")]
fn set_attribute(
    thread: u32,
    file: &Handle,
    name: u64,
    value: Buffer,
    flags: i32,
) -> sys::Result<usize> {
    let mut room = [0; MAX_ATTRIBUTE_BYTES];
    let bytes = room.get_mut(..value.length).ok_or(Errno::E2BIG)?;
    memory::read(thread, value.at, bytes)?;
    sys::files::set_attribute(
        file.path(),
        memory::read_string(thread, name)?.as_c_str(),
        bytes,
        flags,
    )
}
