//! Finds the files behind the descriptors of a thread that makes many calls in a row, as `tar` and `rm` do.
//!
//! Most of the time of a look-up in `/proc` goes into the way to the thread's `fd` directory, so that is kept open.

use crate::linux::bytes::text::{self, Text};
use crate::linux::kernel::sys::{self, Fd, RawFd};

/// Threads that take turns would open the directory more often than they use it.
const CALLS_IN_A_ROW: u32 = 8;

#[derive(Default)]
pub(super) struct DescriptorDirectory {
    thread: u32,
    calls: u32,
    directory: Option<Fd>,
}

impl DescriptorDirectory {
    pub(super) fn note_a_call(&mut self, thread: u32) {
        if thread != self.thread {
            *self = Self { thread, ..Self::default() };
        }
        self.calls = self.calls.saturating_add(1);
        if self.calls == CALLS_IN_A_ROW {
            let path = text::proc_path(thread, b"fd");
            self.directory = path.and_then(|it| sys::open(it.as_c_str(), libc::O_PATH).ok());
        }
    }

    /// Puts the path of the last caller's `descriptor` in `path`. If it gives false, look in `/proc` by the thread's
    /// id: the directory is not open, or was that of an earlier thread with that id.
    pub(super) fn read(&self, descriptor: RawFd, path: &mut Text) -> bool {
        let (Some(directory), Ok(number)) = (&self.directory, descriptor.try_into()) else {
            return false;
        };
        let name = text::decimal(number);
        path.fill(|buffer| sys::readlink_in(directory.raw(), name.as_c_str(), buffer)).is_ok()
    }
}
