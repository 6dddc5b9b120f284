//! The broker's own descriptors of the command's sockets.
//!
//! Containers refuse the call that takes a descriptor from another process. So the broker makes each socket
//! itself, and keeps a copy until that is connected or listens. A copy also keeps its socket open, so the
//! broker has to find out which the command has closed.

use core::net::SocketAddr;

use syscalls::Errno;

use crate::linux::bytes::text::{self, Text};
use crate::linux::kernel::procfs::{each_id, in_proc};
use crate::linux::kernel::sys::{self, Blank, Fd, RawFd};

const MAX_COPIES: usize = 1024;

pub(super) struct SocketCopy {
    pub(super) socket: Fd,
    pub(super) inode: u64,
    pub(super) family: i32,
    pub(super) is_for_datagrams: bool,
    pub(super) is_bound: bool,
    /// The socket that [sends](super::datagrams) in this one's place.
    pub(super) sender: Option<Fd>,
    /// The name server that it has last [turned to](super::lookups).
    pub(super) name_server: Option<SocketAddr>,
    /// The thread and the descriptor by which the command was last seen to have it.
    holder: (u32, RawFd),
}

pub(super) struct SocketCopies([Option<SocketCopy>; MAX_COPIES]);

/// Raises init's limit on descriptors. The command has started, and keeps its own.
pub(super) fn make_room() {
    let mut limits = [0; 2];
    // If this fails, there is room for fewer copies.
    if sys::ids::limits_on_descriptors(None, &mut limits).is_ok() {
        let [_, hard] = limits;
        let _ = sys::ids::limits_on_descriptors(Some(&[hard, hard]), &mut limits);
    }
}

impl SocketCopies {
    #[expect(clippy::large_stack_arrays, reason = "init cannot allocate")]
    pub(super) const NONE: Self = Self([const { None }; MAX_COPIES]);

    /// Keeps a copy of the socket that `make` opens, and returns the number that `give` gets for it.
    pub(super) fn add(
        &mut self,
        thread: u32,
        (family, is_for_datagrams): (i32, bool),
        make: impl Fn() -> sys::Result<Fd>,
        give: impl FnOnce(&Fd) -> sys::Result<usize>,
    ) -> sys::Result<usize> {
        let mut socket = make();
        if matches!(socket, Err(Errno::EMFILE)) || self.0.iter().all(Option::is_some) {
            self.drop_closed();
            socket = socket.or_else(|_| make());
        }
        let (socket, place) =
            (socket?, self.0.iter_mut().find(|it| it.is_none()).ok_or(Errno::EMFILE)?);
        let (inode, number) = (inode_of(&socket)?, give(&socket)?);
        let holder = (thread, sys::to_int(number));
        *place = Some(SocketCopy {
            socket,
            inode,
            family,
            is_for_datagrams,
            is_bound: false,
            sender: None,
            name_server: None,
            holder,
        });
        Ok(number)
    }

    pub(super) fn get(&mut self, inode: u64) -> Option<&mut SocketCopy> {
        self.0.iter_mut().flatten().find(|copy| copy.inode == inode)
    }

    pub(super) fn remove(&mut self, inode: u64) {
        self.0.iter_mut().for_each(|place| drop(place.take_if(|copy| copy.inode == inode)));
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.iter().all(Option::is_none)
    }

    /// Closes the copies of the sockets that no process of the command has any more.
    pub(super) fn drop_closed(&mut self) {
        let is_lost = |copy: &SocketCopy| {
            let (thread, number) = copy.holder;
            inode_behind(thread, number) != Ok(copy.inode)
        };
        if !self.0.iter().flatten().any(is_lost) {
            return;
        }
        each_socket_of_the_command(|holder, inode| {
            if let Some(copy) = self.get(inode) {
                copy.holder = holder;
            }
        });
        self.0.iter_mut().for_each(|place| drop(place.take_if(|copy| is_lost(copy))));
    }
}

pub(super) fn inode_of(socket: &Fd) -> sys::Result<u64> {
    let mut stat = libc::stat::blank();
    sys::lstatat(socket.raw(), c"", &mut stat).map(|_| stat.st_ino)
}

/// The inode of the socket that a thread has under this number.
pub(super) fn inode_behind(thread: u32, number: RawFd) -> sys::Result<u64> {
    let (link, mut name) =
        (text::descriptor_of(thread, number).ok_or(Errno::EBADF)?, Text::<32>::new());
    let read = name.fill(|buffer| in_proc(|| sys::readlink(link.as_c_str(), buffer)));
    read.map_err(|errno| if errno == Errno::ENOENT { Errno::EBADF } else { errno })?;
    let digits = name.as_bytes().strip_prefix(b"socket:[").and_then(|it| it.strip_suffix(b"]"));
    digits.and_then(|digits| text::parse_number(digits, 10)).ok_or(Errno::ENOTSOCK)
}

/// Landlock keeps init from looking into any other processes than itself and the command's.
fn each_socket_of_the_command(mut visit: impl FnMut((u32, RawFd), u64)) {
    let init = sys::getpid().map(sys::to_int);
    each_id(c"/proc", |process| {
        let thread = process.cast_unsigned();
        let (Some(root), Some(descriptors)) =
            (text::proc_path(thread, b"root"), text::proc_path(thread, b"fd"))
        else {
            return;
        };
        if init != Ok(process) && sys::readlink(root.as_c_str(), &mut [0; 8]).is_ok() {
            each_id(descriptors.as_c_str(), |number| {
                if let Ok(inode) = inode_behind(thread, number) {
                    visit((thread, number), inode);
                }
            });
        }
    });
}
