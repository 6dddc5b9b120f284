//! Lets the command use System V shared memory that it has made itself, as PostgreSQL must. The host's has
//! the same keys and ids, and stays out of reach.

use syscalls::{Errno, Sysno};

use super::reply::{Outcome, Reply};
use crate::linux::init::watch::notification::Notification;
use crate::linux::kernel::sys;

const MAX_SEGMENTS: usize = 64;

/// The ids of the command's segments. Dropping this removes those, since nothing else would.
pub(super) struct Segments([Option<i32>; MAX_SEGMENTS]);

impl Segments {
    pub(super) const NONE: Self = Self([None; MAX_SEGMENTS]);

    /// Answers `shmget`.
    pub(super) fn get(&mut self, received: &Notification) -> Outcome {
        let (key, [_, size, ..], flags) = (received.int(0), received.arguments, received.int(2));
        if key == libc::IPC_PRIVATE || flags & libc::IPC_CREAT != 0 {
            let place = self.0.iter_mut().find(|place| place.is_none()).ok_or(Errno::ENOSPC)?;
            match sys::get_segment(key, size, flags | libc::IPC_EXCL) {
                Err(Errno::EEXIST) if flags & libc::IPC_EXCL == 0 => {}
                made => {
                    *place = Some(sys::to_int(made?));
                    return made.map(Reply::Done);
                }
            }
        }
        let found = sys::get_segment(key, size, flags & !libc::IPC_CREAT)?;
        self.0
            .contains(&Some(sys::to_int(found)))
            .then_some(Reply::Done(found))
            .ok_or(Errno::EACCES)
    }

    /// Answers `shmat` and `shmctl`. Their id is in a register, so a permitted call may go on.
    pub(super) fn check(&mut self, call: Sysno, received: &Notification) -> Outcome {
        let place = self
            .0
            .iter_mut()
            .find(|place| **place == Some(received.int(0)))
            .ok_or(Errno::EACCES)?;
        match (call, received.int(1)) {
            (Sysno::shmctl, libc::IPC_RMID) => {
                sys::remove_segment(received.int(0))?;
                *place = None;
                Ok(Reply::Done(0))
            }
            // The other commands take that number for an index into the list of all segments.
            (Sysno::shmat, _) | (_, libc::IPC_STAT | libc::IPC_SET) => Ok(Reply::GoOn),
            _ => Err(Errno::EACCES),
        }
    }
}

impl Drop for Segments {
    fn drop(&mut self) {
        for &id in self.0.iter().flatten() {
            let _ = sys::remove_segment(id);
        }
    }
}
