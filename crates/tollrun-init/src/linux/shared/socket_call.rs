//! The calls on sockets that init hands over to the host, which has the proxy and the name server.
//!
//! Such a call can take long, so init does not wait for it. It sends the call with three descriptors: the
//! listener that holds the call up, the caller's socket, and for a look-up a new UDP socket in the same network.
//! The host then ends the call itself.

use alloc::vec::Vec;
use core::net::{IpAddr, Ipv6Addr, SocketAddr};
use core::ops::RangeInclusive;

use crate::linux::bytes::text::Text;
use crate::linux::kernel::sys::{self, RawFd};

/// Which calls init hands over. By default, none.
#[derive(Debug, Default)]
pub struct HandedOver {
    /// Whether that holds for calls to a name server.
    pub lookups: bool,
    /// If the run has a proxy, this is its port. TCP connections to other machines are then handed over.
    pub proxy_port: Option<u16>,
    /// So are those to these addresses on the loopback, each with its port or `None` for all.
    pub on_the_loopback: Vec<(RangeInclusive<IpAddr>, Option<u16>)>,
}

/// One call that waits for the host.
#[derive(Clone, Copy, Debug)]
pub struct SocketCall {
    /// The kernel's number for it.
    pub(crate) id: u64,
    /// What it is to do.
    pub purpose: Purpose,
    /// Where to.
    pub address: SocketAddr,
}

/// What a [`SocketCall`] is to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Connect a TCP socket. These numbers follow those of a [`Question`](crate::Question).
    Connect = 16,
    /// Connect a UDP socket to a name server.
    ConnectToNameServer,
    /// Send a name server the bytes that come with the call. The call is to return their number.
    SendQuery,
    /// The same, from `sendmmsg`, which is to return 1.
    SendFirstQuery,
}

impl SocketCall {
    /// A longer query is refused. One name takes under 300 bytes.
    pub(crate) const MAX_QUERY_BYTES: usize = 1232;

    pub(crate) fn encode(&self, query: &[u8]) -> Option<Text> {
        let ip = match self.address.ip() {
            IpAddr::V4(ip) => ip.to_ipv6_mapped(),
            IpAddr::V6(ip) => ip,
        };
        let (id, port) = (self.id.to_ne_bytes(), self.address.port().to_ne_bytes());
        Text::join(&[&[self.purpose as u8], &id, &ip.octets(), &port, query])
    }

    /// Reads a call and its query.
    pub fn parse(bytes: &[u8]) -> Option<(Self, &[u8])> {
        use Purpose::{Connect, ConnectToNameServer, SendFirstQuery, SendQuery};
        let (first, rest) = bytes.split_first()?;
        let mut purposes = [Connect, ConnectToNameServer, SendQuery, SendFirstQuery].into_iter();
        let purpose = purposes.find(|it| *it as u8 == *first)?;
        let (id, rest) = rest.split_first_chunk()?;
        let (ip, rest) = rest.split_first_chunk::<16>()?;
        let (port, query) = rest.split_first_chunk()?;
        let address =
            SocketAddr::new(Ipv6Addr::from(*ip).to_canonical(), u16::from_ne_bytes(*port));
        Some((Self { id: u64::from_ne_bytes(*id), purpose, address }, query))
    }

    /// Has the call return this number, or fail with this `errno`. Nothing happens if its thread has gone.
    pub fn end_with(&self, listener: RawFd, result: Result<u16, i32>) {
        let (val, error) = (result.unwrap_or(0).into(), result.err().unwrap_or(0).wrapping_neg());
        let _ = sys::answer_call(
            listener,
            &libc::seccomp_notif_resp { id: self.id, val, error, flags: 0 },
        );
    }
}
