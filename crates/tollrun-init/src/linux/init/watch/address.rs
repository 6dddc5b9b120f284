//! A socket's address, as a copy that the caller cannot change.

use core::net::{IpAddr, SocketAddr};

use syscalls::Errno;

use super::call::Buffer;
use super::memory;
use crate::linux::bytes::text::Text;
use crate::linux::kernel::sys::{self, Fd};

/// The bytes of a `struct sockaddr`.
pub(super) struct Address(Text<129>);

/// What an address names.
pub(super) enum Peer<'a> {
    /// An IPv4 address is given as such, even if it was written as one of IPv6.
    Ip(SocketAddr),
    Path(&'a [u8]),
    /// The name of an abstract Unix socket, from its leading NUL on. It is empty if the kernel is to choose.
    Abstract(&'a [u8]),
    /// Another family, or too few bytes.
    Other {
        family: i32,
    },
}

impl Address {
    pub(super) fn read(thread: u32, Buffer { at, length }: Buffer) -> sys::Result<Self> {
        let mut bytes = Text::new();
        bytes.fill(|room| {
            memory::read(thread, at, room.get_mut(..length).ok_or(Errno::EINVAL)?).map(|()| length)
        })?;
        Ok(Self(bytes))
    }

    pub(super) fn of_a_path(path: &[u8]) -> Option<Self> {
        const FAMILY: u16 = 1;
        let address = Text::join(&[&FAMILY.to_ne_bytes(), path, b"\0"])?;
        (address.as_bytes().len() <= size_of::<libc::sockaddr_un>()).then_some(Self(address))
    }

    /// In the form that a socket of this family gives.
    pub(super) fn of_ip(address: SocketAddr, family: i32) -> Option<Self> {
        let (start, port) =
            (u16::try_from(family).ok()?.to_ne_bytes(), address.port().to_be_bytes());
        let ipv6 = match address.ip() {
            IpAddr::V4(ip) if family == libc::AF_INET => {
                return Text::join(&[&start, &port, &ip.octets(), &[0; 8]]).map(Self);
            }
            IpAddr::V4(ip) => ip.to_ipv6_mapped(),
            IpAddr::V6(ip) => ip,
        };
        Text::join(&[&start, &port, &[0; 4], &ipv6.octets(), &[0; 4]]).map(Self)
    }

    /// The address that the socket is bound to.
    pub(super) fn of(socket: &Fd) -> sys::Result<Self> {
        Self::ask(|bytes, length| sys::net::own_address(socket.raw(), bytes, length))
    }

    pub(super) fn of_the_peer(socket: &Fd) -> sys::Result<Self> {
        Self::ask(|bytes, length| sys::net::peer_address(socket.raw(), bytes, length))
    }

    fn ask(call: impl FnOnce(&mut [u8; 128], &mut u32) -> sys::Result<usize>) -> sys::Result<Self> {
        let (mut bytes, mut length) = ([0; 128], 128);
        call(&mut bytes, &mut length)?;
        bytes.get(..length as usize).and_then(|it| Text::join(&[it])).map(Self).ok_or(Errno::EINVAL)
    }

    pub(super) fn as_bytes(&self) -> &[u8] {
        self.0.as_bytes()
    }

    pub(super) fn peer(&self) -> Peer<'_> {
        let (family, rest) = self.as_bytes().split_first_chunk().unwrap_or((&[0xff; 2], &[]));
        let family = u16::from_ne_bytes(*family).into();
        let at_port = |ip: IpAddr| {
            Some(Peer::Ip(SocketAddr::new(
                ip.to_canonical(),
                u16::from_be_bytes(*rest.first_chunk()?),
            )))
        };
        let peer = || match (family, rest) {
            (libc::AF_INET, _) => at_port(IpAddr::from(*rest.get(2..)?.first_chunk::<4>()?)),
            (libc::AF_INET6, _) => at_port(IpAddr::from(*rest.get(6..)?.first_chunk::<16>()?)),
            (libc::AF_UNIX, [] | [0, ..]) => Some(Peer::Abstract(rest)),
            (libc::AF_UNIX, _) => rest.split(|&byte| byte == 0).next().map(Peer::Path),
            _ => None,
        };
        peer().unwrap_or(Peer::Other { family })
    }
}
