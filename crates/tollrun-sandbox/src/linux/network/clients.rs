//! Tells whose process is at the other end of a connection on the host's loopback.

use std::net::{SocketAddr, SocketAddrV4};
use std::{fs, io};

use rustix::net::{AddressFamily, SocketFlags, SocketType, netlink, socket_with};

use crate::linux::sockets::parse_address;

/// A connection, as its client's socket sees it. Linux gives one port to several clients if their servers differ,
/// so it takes both addresses to find that socket.
#[derive(Clone, Copy)]
struct Connection {
    client: SocketAddrV4,
    server: SocketAddrV4,
}

/// Whether the client's socket is still open, and belongs to this process's user.
pub(super) fn is_this_users(client: SocketAddr, server: SocketAddr) -> bool {
    let (SocketAddr::V4(client), SocketAddr::V4(server)) = (client, server) else { return false };
    let connection = Connection { client, server };
    // A kernel may be built without `sock_diag`. The tables are always there, but take milliseconds.
    let owner = connection.ask_for_the_owner().unwrap_or_else(|_| connection.owner_in_the_tables());
    owner == Some(rustix::process::geteuid().as_raw())
}

/// A socket that has been closed has no inode, and may seem to be root's.
fn owner_if_open(user: u32, inode: u64) -> Option<u32> {
    (inode != 0).then_some(user)
}

impl Connection {
    /// Sends an `inet_diag_req_v2` for this one socket, and reads the `inet_diag_msg`. `sock_diag(7)` describes both.
    fn ask_for_the_owner(self) -> io::Result<Option<u32>> {
        const BY_FAMILY: [u8; 2] = 20_u16.to_ne_bytes();
        const REQUEST: [u8; 2] = 1_u16.to_ne_bytes();
        const IPV4_AND_TCP: [u8; 4] = [2, 6, 0, 0];
        const LISTENING: u8 = 10;
        let (any_state, any_interface, any_cookie) = ([0xff; 4], [0; 4], [0xff; 8]);
        let header = [&72_u32.to_ne_bytes()[..], &BY_FAMILY, &REQUEST, &[0; 8]].concat();
        let ports = [self.client, self.server].map(|it| it.port().to_be_bytes()).concat();
        // Each has room for an IPv6 address.
        let addresses = [self.client, self.server]
            .map(|it| [&it.ip().octets()[..], &[0; 12]].concat())
            .concat();
        let request = [
            &header[..],
            &IPV4_AND_TCP,
            &any_state,
            &ports,
            &addresses,
            &any_interface,
            &any_cookie,
        ];

        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let kernel =
            socket_with(AddressFamily::NETLINK, SocketType::RAW, flags, Some(netlink::SOCK_DIAG))?;
        rustix::io::write(&kernel, &request.concat())?;
        let mut reply = [0; 88];
        if rustix::io::read(&kernel, &mut reply)? < reply.len() || reply[4..6] != BY_FAMILY {
            return Err(io::ErrorKind::NotFound.into());
        }
        let [.., u0, u1, u2, u3, i0, i1, i2, i3] = reply;
        let (user, inode) =
            (u32::from_ne_bytes([u0, u1, u2, u3]), u32::from_ne_bytes([i0, i1, i2, i3]));
        // If the connection is gone, the kernel answers with whatever listens on the client's port.
        Ok(owner_if_open(user, inode.into()).filter(|_| reply[17] != LISTENING))
    }

    fn owner_in_the_tables(self) -> Option<u32> {
        let is = |field: &str, address: SocketAddrV4| {
            parse_address(field).is_some_and(|it| {
                it.ip().to_canonical() == *address.ip() && it.port() == address.port()
            })
        };
        let owner = |line: &str| {
            let fields: Vec<&str> = line.split_whitespace().collect();
            let [_, own, peer, _, _, _, _, user, _, inode, ..] = fields[..] else { return None };
            owner_if_open(user.parse().ok()?, inode.parse().ok()?)
                .filter(|_| is(own, self.client) && is(peer, self.server))
        };
        ["/proc/net/tcp", "/proc/net/tcp6"]
            .into_iter()
            .find_map(|table| fs::read_to_string(table).ok()?.lines().find_map(owner))
    }
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn a_client_is_this_users_only_while_it_is_open_and_only_for_its_own_server() {
        let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [server, another] = listeners.each_ref().map(|it| it.local_addr().unwrap());
        let socket = TcpStream::connect(server).unwrap();
        let (_accepted, client) = listeners[0].accept().unwrap();
        assert!(is_this_users(client, server));
        assert!(!is_this_users(client, another) && !is_this_users(another, server));

        let (SocketAddr::V4(from), SocketAddr::V4(to)) = (client, server) else { panic!() };
        let (connection, user) =
            (Connection { client: from, server: to }, rustix::process::geteuid().as_raw());
        assert_eq!(connection.owner_in_the_tables(), Some(user));
        drop(socket);
        tollrun_tests::eventually(|| !is_this_users(client, server));
        assert_eq!(connection.owner_in_the_tables(), None);
    }
}
