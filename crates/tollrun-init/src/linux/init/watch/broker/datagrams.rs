//! Sends the command's UDP datagrams.
//!
//! `sendmsg` has its address in memory, where no filter sees it. So the command's socket is shut down for
//! sending from the start, and only receives. The broker sends from a second socket with the same address.
//! Replies go to the first, which the kernel prefers since it is tied to a device.
//!
//! A send that goes on therefore does no harm: on such a socket it fails, and others ignore an address.

use syscalls::{Errno, Sysno};

use super::ip::Owner;
use super::socket_copies::{SocketCopies, SocketCopy, inode_behind, inode_of};
use super::socket_tables::Protocol;
use super::{Outcome, Reply, Request};
use crate::linux::init::watch::address::{Address, Peer};
use crate::linux::init::watch::call::Buffer;
use crate::linux::init::watch::memory;
use crate::linux::kernel::sys::{self, Fd, RawFd};
use crate::linux::shared::broker::DATAGRAM_DESCRIPTORS;

const MAX_BYTES: usize = 64 << 10;
const MAX_PIECES: u64 = 1024;
/// `struct mmsghdr` has the count of sent bytes here.
const SENT_BYTES_OFFSET: u64 = 56;

/// Where a datagram's bytes are in the caller's memory.
#[derive(Clone, Copy)]
enum Content {
    Whole(Buffer),
    /// An array of `struct iovec`.
    Pieces {
        at: u64,
        count: u64,
    },
}

/// Keeps a new socket from ever sending.
pub(super) fn mute(socket: &Fd) -> sys::Result<usize> {
    // The kernel complains that it is not connected, and shuts it down all the same.
    sys::net::stop_sending(socket.raw())
        .or_else(|errno| (errno == Errno::ENOTCONN).then_some(0).ok_or(errno))
}

pub(super) fn free_number(thread: u32) -> Option<RawFd> {
    DATAGRAM_DESCRIPTORS.rev().find(|&number| inode_behind(thread, number) == Err(Errno::EBADF))
}

impl Request<'_> {
    pub(super) fn connect_for_datagrams(
        &self,
        copy: &mut SocketCopy,
        address: &Address,
    ) -> sys::Result<usize> {
        let is_confined = !self.caller.shared.has_host_network;
        copy.name_server = None;
        if let Peer::Ip(peer) = address.peer()
            && self.goes_to_the_name_server(peer)?
        {
            copy.name_server = Some(peer);
            return Ok(0);
        }
        if let (Peer::Ip(peer), true) = (address.peer(), is_confined)
            && peer.port() != 0
            && self.owner_of_a_peer(Protocol::Udp, peer)? == Owner::Host
        {
            return Err(Errno::ECONNREFUSED);
        }
        sys::net::connect(copy.socket.raw(), address.as_bytes())?;
        if is_confined {
            // Disconnecting unties it, and may free its port. If it is still tied, this fails.
            let _ = sys::net::tie_to_loopback(copy.socket.raw());
            copy.sender = None;
        }
        self.claim(copy);
        Ok(0)
    }

    pub(super) fn send(&self, call: Sysno, copies: &mut SocketCopies) -> Outcome {
        let (thread, [_, second, third, _, fifth, sixth]) =
            (self.caller.thread, self.received.arguments);
        let copy =
            inode_behind(thread, self.received.int(0)).ok().and_then(|inode| copies.get(inode));
        let Some(copy) =
            copy.filter(|it| it.is_for_datagrams && !self.caller.shared.has_host_network)
        else {
            return Ok(Reply::GoOn);
        };
        let (content, peer) = match call {
            Sysno::write => (Content::Whole(Buffer::new(second, third)), Buffer::new(0, 0)),
            Sysno::writev => (Content::Pieces { at: second, count: third }, Buffer::new(0, 0)),
            Sysno::sendto => {
                (Content::Whole(Buffer::new(second, third)), Buffer::of_an_address(fifth, sixth))
            }
            Sysno::sendmmsg if self.received.int(2) == 0 => return Ok(Reply::Done(0)),
            _ => {
                let [name, length, at, count] = memory::read_words(thread, second)?;
                (Content::Pieces { at, count }, Buffer::of_an_address(name, length))
            }
        };
        let sent_bytes = (call == Sysno::sendmmsg).then(|| second.wrapping_add(SENT_BYTES_OFFSET));
        match self.send_one(copy, content, peer, sent_bytes)? {
            // That call may send fewer messages than it is given.
            Reply::Done(_) if call == Sysno::sendmmsg => Ok(Reply::Done(1)),
            reply => Ok(reply),
        }
    }

    /// `sent_bytes` is where the caller wants the datagram's length. It is not inlined, so that other calls do not pay for its buffer.
    #[inline(never)]
    #[expect(clippy::large_stack_arrays, reason = "init cannot allocate")]
    fn send_one(
        &self,
        copy: &mut SocketCopy,
        content: Content,
        peer: Buffer,
        sent_bytes: Option<u64>,
    ) -> Outcome {
        let is_connected = peer.at == 0 || peer.length == 0;
        let address = match copy.name_server {
            _ if !is_connected => Address::read(self.caller.thread, peer)?,
            Some(server) => Address::of_ip(server, copy.family).ok_or(Errno::EINVAL)?,
            None => Address::of_the_peer(&copy.socket).map_err(|_| Errno::EDESTADDRREQ)?,
        };
        let Peer::Ip(peer) = address.peer() else { return Err(Errno::EAFNOSUPPORT) };
        let mut room = [0; MAX_BYTES];
        let bytes = gather(self.caller.thread, content, &mut room)?;
        if let Some(at) = sent_bytes {
            memory::write(self.caller.thread, at, &sys::to_int(bytes.len()).to_ne_bytes())?;
        }
        if self.goes_to_the_name_server(peer)? {
            return self.send_query(copy, peer, bytes);
        }
        copy.name_server = None;
        let sent = match self.owner_of_a_peer(Protocol::Udp, peer)? {
            Owner::Command => sys::net::send_to(self.sender_of(copy)?, bytes, address.as_bytes()),
            Owner::Nobody if !is_connected => Ok(bytes.len()),
            Owner::Nobody | Owner::Host => Err(Errno::ECONNREFUSED),
        };
        sent.map(Reply::Done)
    }

    fn sender_of(&self, copy: &mut SocketCopy) -> sys::Result<RawFd> {
        use libc::{IPPROTO_IPV6, IPV6_V6ONLY, SO_REUSEADDR, SOL_SOCKET};
        if let Some(sender) = &copy.sender {
            return Ok(sender.raw());
        }
        let (receiver, unbound) = (copy.socket.raw(), Address::of(&copy.socket)?);
        if matches!(unbound.peer(), Peer::Ip(address) if address.port() == 0) {
            sys::net::bind(receiver, unbound.as_bytes())?;
        }
        self.claim(copy);

        let sender = Fd::from_result(sys::net::socket(copy.family, libc::SOCK_DGRAM, 0)?);
        self.terms.own_sockets.insert(inode_of(&sender)?);
        let (mut only_ipv6, mut reuses) = (0, 0);
        if copy.family == libc::AF_INET6 {
            sys::net::option(receiver, IPPROTO_IPV6, IPV6_V6ONLY, &mut only_ipv6)?;
            sys::net::set_option(sender.raw(), IPPROTO_IPV6, IPV6_V6ONLY, only_ipv6)?;
        }
        // Both must agree to share the address, but only for this moment.
        sys::net::option(receiver, SOL_SOCKET, SO_REUSEADDR, &mut reuses)?;
        sys::net::set_option(sender.raw(), SOL_SOCKET, SO_REUSEADDR, 1)?;
        sys::net::set_option(receiver, SOL_SOCKET, SO_REUSEADDR, 1)?;
        let bound =
            Address::of(&copy.socket).and_then(|own| sys::net::bind(sender.raw(), own.as_bytes()));
        sys::net::set_option(receiver, SOL_SOCKET, SO_REUSEADDR, reuses)?;
        bound.map(|_| copy.sender.insert(sender).raw())
    }
}

fn gather(thread: u32, content: Content, room: &mut [u8]) -> sys::Result<&[u8]> {
    let mut filled: usize = 0;
    let mut add = |Buffer { at, length }: Buffer| {
        let piece = room
            .get_mut(filled..)
            .and_then(|free| free.get_mut(..length))
            .ok_or(Errno::EMSGSIZE)?;
        filled = filled.saturating_add(length);
        memory::read(thread, at, piece)
    };
    match content {
        Content::Whole(buffer) => add(buffer)?,
        Content::Pieces { count: MAX_PIECES.., .. } => return Err(Errno::EMSGSIZE),
        Content::Pieces { at, count } => (0..count).try_for_each(|index| {
            let [piece, length] =
                memory::read_words(thread, at.wrapping_add(index.wrapping_mul(16)))?;
            add(Buffer::new(piece, length))
        })?,
    }
    Ok(room.get(..filled).unwrap_or_default())
}
