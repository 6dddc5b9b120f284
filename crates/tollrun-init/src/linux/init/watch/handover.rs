//! Picks the calls on sockets that the host is to make, and [hands them over](SocketCall).

use core::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use syscalls::{Errno, Sysno};

use super::address::{Address, Peer};
use super::call::Buffer;
use super::caller::Caller;
use super::notification::Notification;
use super::sockets::{DNS_PORT, is_local};
use super::{memory, noise};
use crate::linux::bytes::text::{self, Text};
use crate::linux::kernel::procfs::{each_line, words};
use crate::linux::kernel::sys::{self, Fd};
use crate::linux::shared::denials::{Observation, Operation, Target};
use crate::linux::shared::socket_call::{Purpose, SocketCall};

impl Caller<'_> {
    /// Whether a TCP connection to this address goes through the proxy.
    pub(super) fn is_for_the_proxy(&self, peer: SocketAddr) -> bool {
        let terms = &self.plan.handed_over;
        let is_listed = || {
            let ip = match peer.ip() {
                ip if ip == Ipv4Addr::UNSPECIFIED => Ipv4Addr::LOCALHOST.into(),
                ip if ip == Ipv6Addr::UNSPECIFIED => Ipv6Addr::LOCALHOST.into(),
                ip => ip,
            };
            let mut listed = terms.on_the_loopback.iter();
            listed
                .any(|(range, port)| range.contains(&ip) && port.is_none_or(|it| it == peer.port()))
        };
        terms.proxy_port.is_some_and(|port| {
            peer.port() != 0 && (!is_local(peer.ip()) || peer.port() != port && is_listed())
        })
    }

    /// Whether a datagram to this address goes to the host's name server, unless the command has its own there.
    pub(super) fn is_a_lookup(&self, peer: SocketAddr) -> bool {
        let terms = &self.plan.handed_over;
        terms.lookups
            && peer.port() == DNS_PORT
            && (terms.proxy_port.is_some() || !noise::can_do_without_a_name_server(&self.program()))
    }

    /// This is for the tier that has no broker, and so no copy of the socket. It gives `None` if the call is to be
    /// treated like any other. That is safe, since the command's network leads nowhere.
    pub(super) fn hand_over_a_call(
        &self,
        received: &Notification,
        address: Buffer,
    ) -> Option<sys::Result<()>> {
        let Peer::Ip(peer) = Address::read(self.thread, address).ok()?.peer() else { return None };
        let is_for_the_proxy = self.is_for_the_proxy(peer);
        let is_a_lookup =
            self.is_a_lookup(peer) && !(is_local(peer.ip()) && self.is_own_port(DNS_PORT));
        if !is_for_the_proxy && !is_a_lookup {
            return None;
        }
        let (socket, mut protocol) = (self.take_descriptor(received.int(0)).ok()?, 0);
        sys::net::option(socket.raw(), libc::SOL_SOCKET, libc::SO_PROTOCOL, &mut protocol).ok()?;
        let mut query = Text::<{ SocketCall::MAX_QUERY_BYTES }>::new();
        let purpose = match (protocol, received.call?) {
            (libc::IPPROTO_TCP, Sysno::connect) if is_for_the_proxy => Purpose::Connect,
            (libc::IPPROTO_UDP, Sysno::connect) if is_a_lookup => Purpose::ConnectToNameServer,
            (libc::IPPROTO_UDP, _) if is_a_lookup => {
                let [_, at, length, ..] = received.arguments;
                let Buffer { at, length } = Buffer::new(at, length);
                let read = |room: &mut [u8]| {
                    memory::read(self.thread, at, room.get_mut(..length).ok_or(Errno::EMSGSIZE)?)
                        .map(|()| length)
                };
                query.fill(read).ok()?;
                Purpose::SendQuery
            }
            _ => return None,
        };
        Some(self.hand_over(received, (purpose, peer), &socket, query.as_bytes()))
    }

    /// If this succeeds, the call is the host's to end.
    pub(super) fn hand_over(
        &self,
        received: &Notification,
        (purpose, address): (Purpose, SocketAddr),
        socket: &Fd,
        query: &[u8],
    ) -> sys::Result<()> {
        let message = SocketCall { id: received.id, purpose, address }
            .encode(query)
            .ok_or(Errno::EMSGSIZE)?;
        let for_replies = if purpose == Purpose::Connect {
            self.observe(Observation::WayOut, Operation::Connect, Target::Address(address));
            None
        } else {
            Some(Fd::from_result(sys::net::socket(
                libc::AF_INET,
                libc::SOCK_DGRAM | libc::SOCK_NONBLOCK,
                0,
            )?))
        };
        let (host, descriptors) =
            (self.shared.descriptors.questions, [received.listener, socket.raw()]);
        sys::net::send_with_descriptors(
            host,
            message.as_bytes(),
            descriptors,
            for_replies.as_ref().map(Fd::raw),
        )
        .map(drop)
        .map_err(|_| Errno::ENOBUFS)
    }

    /// The kernel gives descriptors by process, and a call names only its thread.
    fn take_descriptor(&self, number: i32) -> sys::Result<Fd> {
        let mut process = None;
        each_line(
            text::proc_path(self.thread, b"status").ok_or(Errno::ESRCH)?.as_c_str(),
            |line| {
                process = line
                    .strip_prefix(b"Tgid:")
                    .and_then(|it| text::parse_decimal(words(it).next()?));
                process.is_none()
            },
        )?;
        let process = Fd::from_result(sys::pidfd_open(process.ok_or(Errno::ESRCH)?)?);
        sys::take_descriptor(process.raw(), number).map(Fd::from_result)
    }
}
