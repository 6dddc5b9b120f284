//! Has the host's name server stand in for the one that a UDP socket turns to.
//!
//! Its replies come from a port on the loopback, since only root could send from port 53. musl and c-ares
//! drop a reply that is not from the address that they have asked. So the broker also receives for them, and gives that
//! address as the sender.

use core::net::SocketAddr;

use syscalls::{Errno, Sysno};

use super::socket_copies::{SocketCopies, SocketCopy, inode_behind};
use super::{Outcome, Reply, Request};
use crate::linux::init::watch::address::Address;
use crate::linux::init::watch::call::Buffer;
use crate::linux::init::watch::memory;
use crate::linux::kernel::sys;
use crate::linux::shared::socket_call::{Purpose, SocketCall};

/// Where `struct msghdr` has the length of its address, the length of its ancillary data, and its flags.
const ADDRESS_LENGTH_OFFSET: u64 = 8;
const CONTROL_LENGTH_OFFSET: u64 = 40;

impl Request<'_> {
    pub(super) fn send_query(
        &self,
        copy: &mut SocketCopy,
        server: SocketAddr,
        query: &[u8],
    ) -> Outcome {
        let is_one_of_many = self.received.call == Some(Sysno::sendmmsg);
        let purpose = if is_one_of_many { Purpose::SendFirstQuery } else { Purpose::SendQuery };
        copy.name_server = Some(server);
        // The host gives the socket a port if it has none.
        self.claim(copy);
        self.caller.hand_over(self.received, (purpose, server), &copy.socket, query)?;
        Ok(Reply::HandedOver)
    }

    /// A receive that goes on does no harm, since the socket is the command's anyway.
    pub(super) fn receive(&self, call: Sysno, copies: &mut SocketCopies) -> Outcome {
        let (thread, [_, second, third, _, fifth, sixth]) =
            (self.caller.thread, self.received.arguments);
        let copy =
            inode_behind(thread, self.received.int(0)).ok().and_then(|inode| copies.get(inode));
        let Some((server, copy)) = copy.and_then(|copy| Some((copy.name_server?, copy))) else {
            return Ok(Reply::GoOn);
        };
        let (buffer, flags, sender, sender_length) = if call == Sysno::recvfrom {
            (Buffer::new(second, third), self.received.int(3), fifth, sixth)
        } else {
            // A reply is short, so the first piece of the caller's is enough.
            let [sender, _, pieces] = memory::read_words(thread, second)?;
            let [at, length] = memory::read_words(thread, pieces)?;
            (
                Buffer::new(at, length),
                self.received.int(2),
                sender,
                second.wrapping_add(ADDRESS_LENGTH_OFFSET),
            )
        };
        let mut room = [0; SocketCall::MAX_QUERY_BYTES];
        let room =
            room.get_mut(..buffer.length.min(SocketCall::MAX_QUERY_BYTES)).unwrap_or_default();
        let length = match sys::net::receive(copy.socket.raw(), room, flags & libc::MSG_PEEK) {
            // The kernel knows how long the caller wants to wait. Only a resolver that polls checks the sender.
            Err(Errno::EAGAIN) if may_wait(copy, flags) => return Ok(Reply::GoOn),
            length => length?,
        };
        memory::write(thread, buffer.at, room.get(..length).unwrap_or_default())?;
        if call == Sysno::recvmsg {
            memory::write(thread, second.wrapping_add(CONTROL_LENGTH_OFFSET), &[0; 12])?;
        }
        if sender != 0 {
            let (address, mut room) =
                (Address::of_ip(server, copy.family).ok_or(Errno::EINVAL)?, [0; 4]);
            memory::read(thread, sender_length, &mut room)?;
            let bytes = address.as_bytes();
            memory::write(
                thread,
                sender,
                bytes.get(..u32::from_ne_bytes(room) as usize).unwrap_or(bytes),
            )?;
            memory::write(thread, sender_length, &sys::to_int(bytes.len()).to_ne_bytes())?;
        }
        Ok(Reply::Done(length))
    }
}

fn may_wait(copy: &SocketCopy, flags: i32) -> bool {
    let status = sys::files::status_flags(copy.socket.raw()).map_or(0, sys::to_int);
    flags & libc::MSG_DONTWAIT == 0 && status & libc::O_NONBLOCK == 0
}
