//! The calls by which init uses sockets for a command. An address is the bytes of a `struct sockaddr`.

use syscalls::Sysno;

use super::{RawFd, Register, Result, syscall};

calls! {
    fn socket(family: i32, kind: i32, protocol: i32) = socket(family, kind | libc::SOCK_CLOEXEC, protocol);
    fn pair(kind: i32, ends: &mut [RawFd; 2]) = socketpair(libc::AF_UNIX, kind | libc::SOCK_CLOEXEC, 0, ends);
    fn bind(socket: RawFd, address: &[u8]) = bind(socket, address, address.len());
    fn listen(socket: RawFd, backlog: i32) = listen(socket, backlog);
    fn connect(socket: RawFd, address: &[u8]) = connect(socket, address, address.len());
    fn stop_sending(socket: RawFd) = shutdown(socket, libc::SHUT_WR);
    fn send_to(socket: RawFd, bytes: &[u8], address: &[u8])
        = sendto(socket, bytes, bytes.len(), libc::MSG_DONTWAIT, address, address.len());
    fn receive(socket: RawFd, buffer: &mut [u8], flags: i32)
        = recvfrom(socket, &mut *buffer, buffer.len(), flags | libc::MSG_DONTWAIT);
    /// `header` is a `struct msghdr`, in words.
    fn send_message(socket: RawFd, header: &[usize; 7]) = sendmsg(socket, header, libc::MSG_NOSIGNAL);
    /// `length` must not be more than the address has room for.
    fn own_address(socket: RawFd, address: &mut [u8; 128], length: &mut u32)
        = getsockname(socket, address, length);
    /// The same holds here.
    fn peer_address(socket: RawFd, address: &mut [u8; 128], length: &mut u32)
        = getpeername(socket, address, length);
    fn option(socket: RawFd, level: i32, name: i32, value: &mut i32)
        = getsockopt(socket, level, name, value, &mut 4_u32);
    fn set_option(socket: RawFd, level: i32, name: i32, value: i32)
        = setsockopt(socket, level, name, &value, 4);
    /// Only `CAP_NET_RAW` can undo this.
    fn tie_to_loopback(socket: RawFd) = setsockopt(socket, libc::SOL_SOCKET, libc::SO_BINDTODEVICE, c"lo", 3);
}

/// Sends one message over a Unix socket, with copies of two or three descriptors.
pub(crate) fn send_with_descriptors(
    socket: RawFd,
    bytes: &[u8],
    [first, second]: [RawFd; 2],
    third: Option<RawFd>,
) -> Result<usize> {
    /// `struct cmsghdr`: its length, its level and its type, and then the descriptors.
    #[repr(C)]
    struct Rights(usize, i32, i32, [RawFd; 4]);
    let length = if third.is_some() { 28 } else { 24 };
    let rights =
        Rights(length, libc::SOL_SOCKET, libc::SCM_RIGHTS, [first, second, third.unwrap_or(0), 0]);
    let piece = [bytes.register(), bytes.len()];
    send_message(socket, &[0, 0, (&piece).register(), 1, (&rights).register(), length, 0])
}
