//! Makes, binds and connects the command's sockets. [`ip`](super::ip) and [`unix`](super::unix) say where to.
//!
//! A call on a socket of which the broker has no copy may go on only where Landlock refuses the host's Unix
//! sockets. Such a kernel also refuses every TCP port, and a UDP socket cannot send. So swapping the descriptor opens no way out.

use syscalls::Errno;

use super::socket_copies::{SocketCopies, SocketCopy, inode_behind};
use super::{Outcome, Reply, Request, datagrams, ip};
use crate::linux::init::watch::address::{Address, Peer};
use crate::linux::init::watch::call::Buffer;
use crate::linux::init::watch::memory;
use crate::linux::kernel::sys::{self, Fd};
use crate::linux::shared::denials::{Observation, Operation, Target};
use crate::linux::shared::socket_call::Purpose;

const FLAGS: i32 = libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC;

impl Request<'_> {
    pub(super) fn make_socket(&self, copies: &mut SocketCopies) -> Outcome {
        let [family, kind, protocol] = [0, 1, 2].map(|index| self.received.int(index));
        let is_confined = family != libc::AF_UNIX && !self.caller.shared.has_host_network;
        match (family, kind & !FLAGS, protocol) {
            (libc::AF_NETLINK, ..) => return self.make_netlink_socket(kind, protocol),
            (libc::AF_UNIX, libc::SOCK_STREAM | libc::SOCK_SEQPACKET, _) => {}
            // Such a socket can send to any other, by an address that no filter can see.
            (libc::AF_UNIX, ..) => {
                self.caller.observe(
                    Observation::UnixDatagrams,
                    Operation::Connect,
                    Target::Text(b""),
                );
                return Err(Errno::ESOCKTNOSUPPORT);
            }
            (_, libc::SOCK_STREAM, 0 | libc::IPPROTO_TCP)
            | (_, libc::SOCK_DGRAM, 0 | libc::IPPROTO_UDP) => {}
            _ if is_confined => return Err(Errno::EPROTONOSUPPORT),
            _ => {}
        }
        let is_for_datagrams = kind & !FLAGS == libc::SOCK_DGRAM;
        let make = || {
            let socket = Fd::from_result(sys::net::socket(family, kind, protocol)?);
            if is_confined {
                sys::net::tie_to_loopback(socket.raw())?;
            }
            if is_confined && is_for_datagrams {
                datagrams::mute(&socket)?;
            }
            Ok(socket)
        };
        let give = |socket: &Fd| {
            let number = (is_confined && is_for_datagrams)
                .then(|| datagrams::free_number(self.caller.thread))
                .flatten();
            // That number may be past the caller's limit.
            self.received
                .give(socket, kind, number)
                .or_else(|_| self.received.give(socket, kind, None))
        };
        copies.add(self.caller.thread, (family, is_for_datagrams), make, give).map(Reply::Done)
    }

    /// The caller's `bind` cannot go on, and libc needs the address that it would have given. So the socket
    /// has one from the start.
    fn make_netlink_socket(&self, kind: i32, protocol: i32) -> Outcome {
        const ANY_ADDRESS: [u8; 12] = [16, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0];
        let socket = Fd::from_result(sys::net::socket(libc::AF_NETLINK, kind, protocol)?);
        sys::net::bind(socket.raw(), &ANY_ADDRESS)?;
        self.received.give(&socket, kind, None).map(Reply::Done)
    }

    /// The pair that it gives keeps messages apart as the one that was asked for would, but cannot send to
    /// others.
    pub(super) fn make_datagram_pair(&self) -> Outcome {
        let (flags, [_, _, _, result, ..]) =
            (self.received.int(1) & FLAGS, self.received.arguments);
        let mut ends = [-1; 2];
        sys::net::pair(libc::SOCK_SEQPACKET | flags, &mut ends)?;
        let [first, second] =
            ends.map(Fd::own).map(|end| self.received.give(&end, flags, None).map(sys::to_int));
        memory::write(
            self.caller.thread,
            result,
            [first?, second?].map(i32::to_ne_bytes).as_flattened(),
        )?;
        Ok(Reply::Done(0))
    }

    pub(super) fn bind(&self, address: Buffer, copies: &mut SocketCopies) -> Outcome {
        let Some(inode) = self.socket()? else { return Ok(Reply::GoOn) };
        let address = Address::read(self.caller.thread, address)?;
        let Some(copy) = copies.get(inode) else {
            return match address.peer() {
                peer if self.is_left_to_landlock(&peer) => Ok(Reply::GoOn),
                Peer::Other { family: libc::AF_NETLINK } => Ok(Reply::Done(0)),
                _ => Err(Errno::EINVAL),
            };
        };
        let mut bound = self.bind_copy(copy, &address);
        if bound == Err(Errno::EADDRINUSE) {
            // It may be only the broker's copy of a closed socket that has the address.
            copies.drop_closed();
            bound = self.bind_copy(copies.get(inode).ok_or(Errno::EBADF)?, &address);
        }
        bound.map(Reply::Done)
    }

    fn bind_copy(&self, copy: &mut SocketCopy, address: &Address) -> sys::Result<usize> {
        match copy.family {
            libc::AF_UNIX => self.bind_unix(copy, address),
            _ => self.bind_ip(copy, address),
        }?;
        self.claim(copy);
        Ok(0)
    }

    /// Notes that the socket has an address now, at which the command may reach it.
    pub(super) fn claim(&self, copy: &mut SocketCopy) {
        if let (false, Ok(own)) = (copy.is_for_datagrams, Address::of(&copy.socket))
            && let Peer::Ip(own) = own.peer()
        {
            self.terms.own_sockets.tcp_ports.insert(own.port());
        }
        if !copy.is_bound {
            copy.is_bound = true;
            self.terms.own_sockets.insert(copy.inode);
        }
    }

    pub(super) fn listen(&self, copies: &mut SocketCopies) -> Outcome {
        // Any socket that the command has is tied to the loopback, so it may as well listen.
        let Some(copy) = self.socket()?.and_then(|inode| copies.get(inode)) else {
            return Ok(Reply::GoOn);
        };
        sys::net::listen(copy.socket.raw(), self.received.int(1))?;
        self.claim(copy);
        let inode = copy.inode;
        copies.remove(inode);
        Ok(Reply::Done(0))
    }

    pub(super) fn connect(&self, address: Buffer, copies: &mut SocketCopies) -> Outcome {
        let Some(inode) = self.socket()? else { return Ok(Reply::GoOn) };
        let address = Address::read(self.caller.thread, address)?;
        let Some(copy) = copies.get(inode) else {
            return match address.peer() {
                // Some programs connect again, to learn how the first call has gone.
                Peer::Ip(_) => Err(ip::state_of_a_connection(inode)?),
                peer if self.is_left_to_landlock(&peer) => Ok(Reply::GoOn),
                // The kernel is the peer of such a socket anyway.
                Peer::Other { family: libc::AF_NETLINK } => Ok(Reply::Done(0)),
                _ => Err(Errno::EISCONN),
            };
        };
        if copy.is_for_datagrams {
            return self.connect_for_datagrams(copy, &address).map(Reply::Done);
        }
        if let Peer::Ip(peer) = address.peer()
            && copy.family != libc::AF_UNIX
            && self.goes_to_the_proxy(peer)?
        {
            self.caller.hand_over(self.received, (Purpose::Connect, peer), &copy.socket, &[])?;
            copies.remove(inode);
            return Ok(Reply::HandedOver);
        }
        let outcome = match copy.family {
            libc::AF_UNIX => self.connect_unix(copy, &address),
            _ => self
                .check_tcp_peer(&address)
                .and_then(|()| connect_without_blocking(&copy.socket, &address)),
        };
        // An event loop closes a socket that was refused, and expects to hear no more of it. Other programs
        // may try it again.
        let has_an_event_loop = || {
            sys::files::status_flags(copy.socket.raw())
                .is_ok_and(|it| sys::to_int(it) & libc::O_NONBLOCK != 0)
        };
        if matches!(outcome, Ok(Reply::Done(_)) | Err(Errno::EINPROGRESS))
            || copy.family != libc::AF_UNIX && outcome.is_err() && has_an_event_loop()
        {
            copies.remove(inode);
        }
        outcome
    }

    fn is_left_to_landlock(&self, peer: &Peer<'_>) -> bool {
        !self.terms.covers_unix_sockets
            && matches!(
                peer,
                Peer::Path(_) | Peer::Abstract(_) | Peer::Other { family: libc::AF_NETLINK }
            )
    }

    /// The inode of the socket in the first argument. It is `None` if the broker has no say over sockets.
    fn socket(&self) -> sys::Result<Option<u64>> {
        let has_a_say = self.terms.covers_unix_sockets || !self.caller.shared.has_host_network;
        has_a_say.then(|| inode_behind(self.caller.thread, self.received.int(0))).transpose()
    }
}

/// The command's descriptor has the same flags as the copy, so they are put back.
pub(super) fn connect_without_blocking(socket: &Fd, address: &Address) -> Outcome {
    let flags = sys::to_int(sys::files::status_flags(socket.raw())?);
    let may_wait = flags & libc::O_NONBLOCK == 0;
    sys::files::set_status_flags(socket.raw(), flags | libc::O_NONBLOCK)?;
    let connect = || sys::net::connect(socket.raw(), address.as_bytes());
    // On the loopback, the handshake is over when the first call returns.
    let connected = connect().or_else(|errno| {
        if may_wait && errno == Errno::EINPROGRESS { connect() } else { Err(errno) }
    });
    sys::files::set_status_flags(socket.raw(), flags)?;
    match connected {
        Err(Errno::EALREADY | Errno::EAGAIN) if may_wait => Ok(Reply::Later),
        connected => connected.map(Reply::Done),
    }
}
