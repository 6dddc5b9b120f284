//! Says which IP addresses the command may bind and reach, on a loopback that it shares with the host.

use core::net::{IpAddr, Ipv4Addr, SocketAddr};

use syscalls::Errno;

use super::Request;
use super::socket_copies::SocketCopy;
use super::socket_tables::{ANY_STATE, CONNECTING, LISTENING, Protocol, each_ip_socket};
use crate::linux::init::watch::address::{Address, Peer};
use crate::linux::init::watch::sockets::DNS_PORT;
use crate::linux::kernel::sys;
use crate::linux::shared::denials::{Observation, Operation, Target};

/// Whose sockets wait on a port.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Owner {
    Nobody,
    /// All of them are the command's.
    Command,
    /// At least one is not.
    Host,
}

impl Request<'_> {
    pub(super) fn bind_ip(&self, copy: &SocketCopy, address: &Address) -> sys::Result<usize> {
        if !self.caller.shared.has_host_network {
            let Peer::Ip(wanted) = address.peer() else { return Err(Errno::EAFNOSUPPORT) };
            if !is_local(wanted.ip()) {
                return Err(Errno::EADDRNOTAVAIL);
            }
            // With `SO_REUSEPORT` or `SO_REUSEADDR`, the kernel would let the command take the host's clients.
            let protocol = if copy.is_for_datagrams { Protocol::Udp } else { Protocol::Tcp };
            if wanted.port() != 0 && self.owner(protocol, wanted.port())? == Owner::Host {
                self.caller.observe(
                    Observation::PortInUse,
                    Operation::Connect,
                    Target::Address(wanted),
                );
                return Err(Errno::EADDRINUSE);
            }
        }
        sys::net::bind(copy.socket.raw(), address.as_bytes())
    }

    pub(super) fn goes_to_the_name_server(&self, peer: SocketAddr) -> sys::Result<bool> {
        Ok(self.caller.is_a_lookup(peer) && !self.is_the_commands(Protocol::Udp, peer)?)
    }

    pub(super) fn goes_to_the_proxy(&self, peer: SocketAddr) -> sys::Result<bool> {
        Ok(self.caller.is_for_the_proxy(peer) && !self.is_the_commands(Protocol::Tcp, peer)?)
    }

    fn is_the_commands(&self, protocol: Protocol, peer: SocketAddr) -> sys::Result<bool> {
        let is_near = is_local(peer.ip()) && !may_be_redirected(peer);
        Ok(is_near && self.owner(protocol, peer.port())? == Owner::Command)
    }

    /// It refuses with the errors that the full tier's own network gives.
    pub(super) fn check_tcp_peer(&self, address: &Address) -> sys::Result<()> {
        match address.peer() {
            Peer::Ip(peer)
                if self.terms.open_addresses.contains(&peer)
                    || self.caller.shared.has_host_network =>
            {
                self.caller.dial(peer);
                Ok(())
            }
            Peer::Ip(peer) => (self.owner_of_a_peer(Protocol::Tcp, peer)? == Owner::Command)
                .then_some(())
                .ok_or(Errno::ECONNREFUSED),
            _ if self.caller.shared.has_host_network => Ok(()),
            _ => Err(Errno::EAFNOSUPPORT),
        }
    }

    /// It fails for an address on another machine. It notes a denial unless the command owns the port.
    pub(super) fn owner_of_a_peer(
        &self,
        protocol: Protocol,
        peer: SocketAddr,
    ) -> sys::Result<Owner> {
        if !is_local(peer.ip()) || may_be_redirected(peer) {
            self.caller.dial(peer);
            return Err(Errno::ENETUNREACH);
        }
        let owner = self.owner(protocol, peer.port())?;
        if owner == Owner::Host || owner == Owner::Nobody && peer.port() == DNS_PORT {
            self.caller.dial(peer);
        }
        Ok(owner)
    }

    fn owner(&self, protocol: Protocol, port: u16) -> sys::Result<Owner> {
        let states = if protocol == Protocol::Tcp { LISTENING } else { ANY_STATE };
        let mut owner = Owner::Nobody;
        each_ip_socket(protocol, states, Some(port), &mut |socket| {
            let is_own = owner != Owner::Host && self.terms.own_sockets.contains(socket.inode);
            owner = if is_own { Owner::Command } else { Owner::Host };
        })?;
        Ok(owner)
    }
}

/// The error by which `connect` says what has become of an earlier call on the same socket.
pub(super) fn state_of_a_connection(inode: u64) -> sys::Result<Errno> {
    let mut answer = Errno::ECONNREFUSED;
    each_ip_socket(Protocol::Tcp, ANY_STATE, None, &mut |socket| {
        if socket.inode == inode {
            answer = if socket.state == CONNECTING { Errno::EALREADY } else { Errno::EISCONN };
        }
    })?;
    Ok(answer)
}

/// A firewall sends calls to such an address to a container's name server, whoever has bound it.
fn may_be_redirected(peer: SocketAddr) -> bool {
    peer.port() == DNS_PORT && peer.ip().is_ipv4() && peer.ip() != Ipv4Addr::LOCALHOST
}

fn is_local(address: IpAddr) -> bool {
    address.is_loopback() || address.is_unspecified()
}
