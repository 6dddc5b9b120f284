//! Asks the kernel which sockets there are, the host's and the command's alike.

use syscalls::Errno;

use crate::linux::bytes::text::{Text, parse_number};
use crate::linux::kernel::procfs::{each_line, words};
use crate::linux::kernel::sys::{self, Fd};

/// The states of a TCP socket, each as the bit by which the kernel is asked for it.
pub(super) const CONNECTING: u32 = 1 << 2;
pub(super) const LISTENING: u32 = 1 << 10;
pub(super) const ANY_STATE: u32 = u32::MAX;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Protocol {
    Tcp = 6,
    Udp = 17,
}

#[derive(Clone, Copy)]
pub(super) struct IpSocket {
    pub(super) inode: u64,
    pub(super) state: u32,
    port: u16,
}

pub(super) struct UnixListener<'a> {
    pub(super) inode: u64,
    /// `SOCK_STREAM` or `SOCK_SEQPACKET`.
    pub(super) kind: i32,
    /// An abstract name has an `@` for each NUL.
    pub(super) name: &'a [u8],
}

/// Visits the sockets of both families that are in one of these states, and have this port.
pub(super) fn each_ip_socket(
    protocol: Protocol,
    states: u32,
    port: Option<u16>,
    visit: &mut dyn FnMut(IpSocket),
) -> sys::Result<()> {
    let visit = &mut |socket: IpSocket| {
        if socket.state & states != 0 && port.is_none_or(|port| port == socket.port) {
            visit(socket);
        }
    };
    for family in [libc::AF_INET, libc::AF_INET6] {
        // A kernel may be built without that interface. The tables are always there, but take milliseconds.
        let listed =
            ask(family, protocol, states, port, visit).or_else(|_| read(family, protocol, visit));
        let has_no_ipv6 = family == libc::AF_INET6 && listed == Err(Errno::ENOENT);
        if !has_no_ipv6 {
            listed?;
        }
    }
    Ok(())
}

/// Uses `NETLINK_SOCK_DIAG`, which `sock_diag(7)` describes.
fn ask(
    family: i32,
    protocol: Protocol,
    states: u32,
    port: Option<u16>,
    visit: &mut dyn FnMut(IpSocket),
) -> sys::Result<()> {
    const BY_FAMILY: u16 = 20;
    const DONE: u16 = 3;
    const REQUEST_A_DUMP: u16 = 0x301;
    let [family, ..] = family.to_le_bytes();
    let request = Text::<80>::join(&[
        &72_u32.to_ne_bytes(),
        &BY_FAMILY.to_ne_bytes(),
        &REQUEST_A_DUMP.to_ne_bytes(),
        &[0; 8],
        &[family, protocol as u8, 0, 0],
        &states.to_ne_bytes(),
        &port.unwrap_or(0).to_be_bytes(),
        &[0; 46],
    ]);
    let kernel = Fd::from_result(sys::net::socket(
        libc::AF_NETLINK,
        libc::SOCK_RAW,
        libc::NETLINK_SOCK_DIAG,
    )?);
    sys::write(kernel.raw(), request.ok_or(Errno::EINVAL)?.as_bytes())?;

    let mut buffer = [0; 8192];
    loop {
        let length = sys::read(kernel.raw(), &mut buffer)?;
        let mut messages = buffer.get(..length).filter(|it| !it.is_empty()).ok_or(Errno::EPROTO)?;
        while let Some(length) = field(messages, 0).map(u32::from_ne_bytes) {
            let (message, rest) =
                messages.split_at_checked(length as usize).ok_or(Errno::EPROTO)?;
            match field(message, 4).map(u16::from_ne_bytes) {
                Some(BY_FAMILY) => visit(parse_message(message).ok_or(Errno::EPROTO)?),
                Some(DONE) if field(message, 16) == Some([0; 4]) => return Ok(()),
                _ => return Err(Errno::EPROTO),
            }
            messages = rest;
        }
    }
}

/// A `struct inet_diag_msg`, after a header of 16 bytes.
fn parse_message(message: &[u8]) -> Option<IpSocket> {
    Some(IpSocket {
        state: 1_u32.checked_shl(u8::from_ne_bytes(field(message, 17)?).into())?,
        port: u16::from_be_bytes(field(message, 20)?),
        inode: u32::from_ne_bytes(field(message, 84)?).into(),
    })
}

fn field<const BYTES: usize>(message: &[u8], offset: usize) -> Option<[u8; BYTES]> {
    message.get(offset..)?.first_chunk().copied()
}

fn read(family: i32, protocol: Protocol, visit: &mut dyn FnMut(IpSocket)) -> sys::Result<()> {
    let table = match (protocol, family) {
        (Protocol::Tcp, libc::AF_INET) => c"net/tcp",
        (Protocol::Tcp, _) => c"net/tcp6",
        (Protocol::Udp, libc::AF_INET) => c"net/udp",
        (Protocol::Udp, _) => c"net/udp6",
    };
    let parse = |line: &[u8]| {
        let mut words = words(line);
        Some(IpSocket {
            port: parse_number(words.nth(1)?.last_chunk::<4>()?, 16)?,
            state: 1_u32.checked_shl(parse_number(words.nth(1)?, 16)?)?,
            inode: parse_number(words.nth(5)?, 10)?,
        })
    };
    each_line(table, |line| {
        parse(line).map(&mut *visit);
        true
    })
}

pub(super) fn each_unix_listener(mut visit: impl FnMut(UnixListener<'_>)) -> sys::Result<()> {
    each_line(c"net/unix", |line| {
        parse_unix_listener(line).map(&mut visit);
        true
    })
}

fn parse_unix_listener(line: &[u8]) -> Option<UnixListener<'_>> {
    const ACCEPTS: &[u8] = b"00010000";
    let start = line.iter().position(|byte| matches!(byte, b'/' | b'@'))?;
    let (numbers, name) = line.split_at_checked(start)?;
    let mut numbers = words(numbers);
    numbers.nth(3).filter(|flags| *flags == ACCEPTS)?;
    Some(UnixListener {
        kind: parse_number(numbers.next()?, 16)?,
        inode: parse_number(numbers.nth(1)?, 10)?,
        name,
    })
}
