//! Judges the calls that name a socket's address.

use core::net::{IpAddr, SocketAddr};

use super::address::{Address, Peer};
use super::call::{Buffer, Intent, Name};
use super::caller::{Caller, REFUSED, Verdict};
use super::{noise, walk};
use crate::linux::bytes::text::{self, Text};
use crate::linux::kernel::sys::{self, SECOND_LOOPBACK};
use crate::linux::shared::denials::{BoundPorts, Observation, Operation, Target};
use crate::linux::shared::rule::Rule;
use crate::linux::shared::zones::Zone;

pub(super) const DNS_PORT: u16 = 53;

/// Whether it is on the command's loopback.
pub(super) fn is_local(ip: IpAddr) -> bool {
    ip.is_loopback() || ip.is_unspecified() || ip == SECOND_LOOPBACK
}

impl<'a> Caller<'a> {
    pub(super) fn connect(&self, address: Buffer) -> Option<Verdict<'a>> {
        match Address::read(self.thread, address).ok()?.peer() {
            // Only the broker can tell whose port it is on the host's loopback.
            Peer::Ip(_) if self.plan.broker.is_some() && !self.shared.has_host_network => None,
            Peer::Ip(address) => {
                self.dial(address);
                None
            }
            Peer::Path(path) => self.connect_to_a_path(&self.socket_place(path, true).ok()?),
            Peer::Abstract(_) | Peer::Other { .. } => None,
        }
    }

    pub(super) fn bind(&self, address: Buffer) -> Option<Verdict<'a>> {
        match Address::read(self.thread, address).ok()?.peer() {
            Peer::Ip(_) if self.plan.broker.is_some() => None,
            Peer::Ip(address) => {
                self.shared.results.bound_ports.insert(address.port());
                None
            }
            Peer::Path(path) => self.check(&self.socket_place(path, false).ok()?, Intent::Create),
            Peer::Abstract(_) | Peer::Other { .. } => None,
        }
    }

    /// Notes what follows from a call to this address.
    pub(super) fn dial(&self, address: SocketAddr) {
        let (ip, port, results) = (address.ip(), address.port(), &self.shared.results);
        let is_local = is_local(ip);
        let is_a_way_out = if is_local {
            self.plan.clues.ways_out.contains(&port)
        } else {
            self.shared.has_host_network
        };
        let target = Target::Address(address);
        match (is_local, port) {
            // libc dials this one only to learn its own address.
            (_, 0) => {}
            _ if is_a_way_out => self.observe(Observation::WayOut, Operation::Connect, target),
            _ if self.shared.has_host_network => {}
            (true, _) if self.is_own_port(port) => {}
            (false, _) if noise::is_a_test_for_ipv6(&self.program(), ip) => {}
            (_, DNS_PORT) if noise::can_do_without_a_name_server(&self.program()) => {
                self.observe(Observation::NameLookup, Operation::Connect, target);
            }
            (false, _) | (true, DNS_PORT) => {
                results.denials.add(
                    Operation::Connect,
                    target,
                    Rule::AllowedDomains,
                    self.program(),
                );
            }
            (true, _) => {
                results.dialled.add(Operation::Connect, target, Rule::HostPorts, self.program());
            }
        }
    }

    fn connect_to_a_path(&self, place: &Text) -> Option<Verdict<'a>> {
        let zone = self.plan.zones.at(place.as_bytes());
        if zone == Zone::Private
            || self.plan.zones.may_connect(place.as_bytes())
            || self.rules().file_type(place) != Ok(libc::S_IFSOCK)
        {
            return None;
        }
        if zone.rule_against_writing().is_none() {
            // It may be the command's own, or a dead one that the command is about to clear away.
            let (dialled, target) = (&self.shared.results.dialled, Target::Text(place.as_bytes()));
            dialled.add(Operation::Connect, target, Rule::UnixSockets, self.program());
            return None;
        }
        self.note(Operation::Connect, place.as_bytes(), Rule::UnixSockets);
        Some(REFUSED)
    }

    /// A server that asks for any port does not say which it got, so the kernel's tables are read.
    pub(super) fn is_own_port(&self, port: u16) -> bool {
        let listens = |table| -> Option<bool> {
            // A listening socket has its port in upper-case hexadecimal, and then zeros for its peer.
            let digits = text::hexadecimal::<4>(port.into()).map(|it| it.to_ascii_uppercase());
            let entry = Text::<32>::join(&[b":", &digits, b" 00000000"])?;
            // Listening sockets come first in the table, so its start is enough.
            let mut start = Text::<4096>::new();
            start.fill(|buffer| sys::read(sys::open(table, libc::O_RDONLY)?.raw(), buffer)).ok()?;
            Some(text::contains(start.as_bytes(), entry.as_bytes()))
        };
        let ports = &self.shared.results.bound_ports;
        if !ports.contains(port)
            && ports.contains(BoundPorts::UNKNOWN)
            && [c"net/tcp", c"net/tcp6"].into_iter().any(|it| listens(it) == Some(true))
        {
            ports.insert(port);
        }
        ports.contains(port)
    }

    pub(super) fn socket_place(&self, path: &[u8], follow: bool) -> sys::Result<Text> {
        let path = Text::join(&[path]).unwrap_or_else(Text::new);
        walk::place(self, Name::in_cwd(0).following(follow), path)
    }
}
