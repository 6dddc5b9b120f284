//! A call that waits for init, and the ways to end it.

use syscalls::{Errno, Sysno};

use crate::linux::kernel::sys::{self, Blank, Fd, RawFd};

/// `SECCOMP_USER_NOTIF_FLAG_CONTINUE`: the kernel is to carry the call out.
const CONTINUE: u32 = 1;
/// `SECCOMP_ADDFD_FLAG_SETFD`: the descriptor is to get a certain number.
const SET_NUMBER: u32 = 1;

#[derive(Clone, Copy)]
pub(super) struct Notification {
    pub(super) listener: RawFd,
    /// The kernel's number for this one call.
    pub(super) id: u64,
    pub(super) thread: u32,
    pub(super) call: Option<Sysno>,
    pub(super) arguments: [u64; 6],
}

impl Notification {
    /// It gives `None` if the caller has left meanwhile.
    pub(super) fn receive(listener: RawFd) -> sys::Result<Option<Self>> {
        let mut received = libc::seccomp_notif::blank();
        if let Err(errno) = sys::receive_call(listener, &mut received) {
            return unless_the_caller_left(errno).map(|()| None);
        }
        let libc::seccomp_notif { id, pid, data, .. } = received;
        let call = usize::try_from(data.nr).ok().and_then(Sysno::new);
        Ok(Some(Self { listener, id, thread: pid, call, arguments: data.args }))
    }

    /// The argument with this index, as the `int` that the kernel would read.
    #[expect(clippy::cast_possible_truncation, reason = "the kernel ignores the high half too")]
    pub(super) fn int(&self, index: usize) -> i32 {
        self.arguments.get(index).map_or(0, |&argument| argument as i32)
    }

    pub(super) fn still_waits(&self) -> bool {
        sys::still_waits(self.listener, self.id).is_ok()
    }

    /// Gives the caller a descriptor of this file, and returns its number there. That is the lowest free
    /// one, unless `number` says which.
    pub(super) fn give(&self, file: &Fd, flags: i32, number: Option<RawFd>) -> sys::Result<usize> {
        let gift = libc::seccomp_notif_addfd {
            id: self.id,
            flags: number.map_or(0, |_| SET_NUMBER),
            srcfd: file.raw().cast_unsigned(),
            newfd: number.unwrap_or(0).cast_unsigned(),
            newfd_flags: (flags & libc::O_CLOEXEC).cast_unsigned(),
        };
        sys::give_descriptor(self.listener, &gift)
    }

    /// Has the kernel carry the call out, with the caller's own rights.
    pub(super) fn let_go_on(&self) -> sys::Result<()> {
        self.send(Ok(0), CONTINUE)
    }

    /// Has the call return this, without being carried out.
    pub(super) fn end_with(&self, result: sys::Result<usize>) -> sys::Result<()> {
        self.send(result, 0)
    }

    fn send(&self, result: sys::Result<usize>, flags: u32) -> sys::Result<()> {
        let val = result.map_or(0, |number| sys::to_int(number).into());
        let error = result.err().map_or(0, |errno| errno.into_raw().wrapping_neg());
        let answer = libc::seccomp_notif_resp { id: self.id, val, error, flags };
        sys::answer_call(self.listener, &answer).map(drop).or_else(unless_the_caller_left)
    }
}

/// A caller that is gone, or has taken a signal, is no failure of init's.
fn unless_the_caller_left(errno: Errno) -> sys::Result<()> {
    if matches!(errno, Errno::ENOENT | Errno::EINTR) { Ok(()) } else { Err(errno) }
}
