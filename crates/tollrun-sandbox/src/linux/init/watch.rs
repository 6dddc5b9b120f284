//! Receives the command's calls, notes those that the policy stops, and lets them go on.
//!
//! It never permits anything: a call that goes on still meets the mounts and Landlock. It does
//! refuse what those cannot, as a courtesy to honest programs. That is no protection, since a
//! path can change after it was read. The [`Sweeper`] undoes what gets past it that way.

use std::net::{IpAddr, SocketAddr};
use std::os::fd::RawFd;

use nix::errno::Errno;
use nix::libc;
use tollrun_completion::Operation;
use tollrun_policy::PathRule;

use super::absent::Sweeper;
use super::call::{Address, Call, Intent, Name};
use super::judge::Judge;
use super::sys::{self, Blank};
use super::text::Text;
use super::{Journal, Shared, noise, walk};
use crate::linux::zones::{Zone, Zones};

pub(crate) const DOMAINS: &str = "network.allowed_domains";
const HOST_PORTS: &str = "network.host_ports";
const UNIX_SOCKETS: &str = "network.unix_sockets";
const DNS_PORT: u16 = 53;

pub(super) struct Watcher<'a> {
    listener: RawFd,
    isolated: bool,
    unrestricted: bool,
    judge: Judge<'a>,
    journal: &'a Journal,
    /// The caller of the call in hand.
    thread: u32,
}

/// The call is to fail with `EACCES`.
struct Refused;

enum Peer {
    Ip(SocketAddr),
    Unix(Text<128>),
}

impl<'a> Watcher<'a> {
    pub(super) fn new(shared: &'a Shared, zones: &'a Zones, listener: RawFd) -> Self {
        // Before Linux 6.6, each call just takes longer.
        let _ = sys::wake_on_same_cpu(listener);
        Self {
            listener,
            isolated: shared.isolated,
            unrestricted: shared.unrestricted,
            judge: Judge { zones, host_root: shared.descriptors.host_root },
            journal: &shared.results.journal,
            thread: 0,
        }
    }

    /// Fails if calls cannot be answered at all, as under an outer filter that refuses `ioctl`.
    pub(super) fn answer_one(&mut self, sweeper: &mut Sweeper<'_>) -> sys::Result<()> {
        let mut received = libc::seccomp_notif::blank();
        let answered = sys::receive_call(self.listener, &mut received).and_then(|_| {
            self.thread = received.pid;
            let call = Call::decode(received.data.nr.into(), received.data.args);
            let refused = call.and_then(|call| self.consider(call));
            sweeper.note_call(self.thread, refused.is_none() && call.is_some_and(Call::may_create));
            let (error, flags) = match refused {
                Some(Refused) => (-(Errno::EACCES as i32), 0),
                None => (0, 1 /* SECCOMP_USER_NOTIF_FLAG_CONTINUE */),
            };
            let answer = libc::seccomp_notif_resp { id: received.id, val: 0, error, flags };
            sys::answer_call(self.listener, &answer)
        });
        match answered {
            // The caller is gone, or took a signal.
            Ok(_) | Err(Errno::ENOENT | Errno::EINTR) => Ok(()),
            Err(errno) => Err(errno),
        }
    }

    fn consider(&self, call: Call) -> Option<Refused> {
        match call {
            Call::File(name, intent) => self.check(&self.place(name)?, intent),
            Call::OpenHow(name, how) => {
                let mut flags = [0; 8];
                sys::read_memory(self.thread, how, &mut flags).ok()?;
                self.consider(Call::open(name, u64::from_ne_bytes(flags))?)
            }
            Call::Rename { from, to, replaces, exchanges } => {
                let (from, to) = (self.place(from)?, self.place(to)?);
                self.judge.file_type(&from).ok()?;
                if !replaces && self.judge.file_type(&to).is_ok() {
                    return None;
                }
                (self.check(&from, Intent::Move).or(self.check(&to, Intent::Replace)))
                    .or_else(|| self.check_placing(Some(&from), &to))
                    .or_else(|| exchanges.then(|| self.check_placing(Some(&to), &from))?)
            }
            Call::Link { from, to } => self.link(self.place(from).as_ref(), &self.place(to)?),
            Call::Symlink(name) => {
                let place = self.place(name)?;
                self.check(&place, Intent::Create).or_else(|| {
                    self.judge.file_type(&place).err()?;
                    self.check_placing(None, &place)
                })
            }
            Call::Connect(address) => match self.peer(address)? {
                Peer::Ip(_) if self.unrestricted => None,
                Peer::Ip(address) => self.dial(address),
                Peer::Unix(path) => self.connect(&self.socket_place(&path, true)?),
            },
            Call::Bind(address) => self.bind(&self.peer(address)?),
            Call::Socket { family } => {
                // Programs open an IPv6 socket just to learn whether they can.
                if family == libc::AF_INET {
                    self.note(Operation::Connect, b"any IP address", DOMAINS);
                }
                Some(Refused)
            }
        }
    }

    fn place(&self, name: Name) -> Option<Text> {
        walk::name(self.thread, name, self.judge.zones)
    }

    fn check(&self, place: &Text, intent: Intent) -> Option<Refused> {
        let (operation, rule) = self.judge.denial(place, intent)?;
        self.note(operation, place.as_bytes(), rule.key());
        // Left alone, a hidden directory with a reopened path would seem to lack its files.
        let is_hidden = rule == PathRule::DenyRead;
        let has_no_mount = self.judge.zones.rule_against_creating(place.as_path()).is_some();
        (!self.isolated || is_hidden || has_no_mount).then_some(Refused)
    }

    fn check_placing(&self, source: Option<&Text>, place: &Text) -> Option<Refused> {
        let rule = self.judge.rule_against_placing(source, place)?;
        self.note(Operation::Write, place.as_bytes(), rule.key());
        Some(Refused)
    }

    /// `from` is `None` for a file that is named by its descriptor in `/proc`.
    fn link(&self, from: Option<&Text>, to: &Text) -> Option<Refused> {
        let Some(from) = from else { return self.check(to, Intent::Create) };
        self.judge.file_type(from).ok()?;
        if let Some(rule) = self.judge.rule_against_linking(from) {
            self.note(Operation::Write, from.as_bytes(), rule.key());
            return Some(Refused);
        }
        (self.check(from, Intent::Read).or(self.check(to, Intent::Create)))
            .or_else(|| self.check_placing(Some(from), to))
    }

    fn dial(&self, address: SocketAddr) -> Option<Refused> {
        let (ip, port) = (address.ip().to_canonical(), address.port());
        let target = Text::<64>::format(format_args!("{}", SocketAddr::new(ip, port)))?;
        let is_local = ip.is_loopback() || ip.is_unspecified();
        match (is_local, port) {
            // libc dials this one only to learn its own address.
            (_, 0) => {}
            (true, _) if self.is_own_port(port) => {}
            (false, _) | (true, DNS_PORT) => {
                self.note(Operation::Connect, target.as_bytes(), DOMAINS);
            }
            (true, _) => {
                self.journal.dialled.add(Operation::Connect, target.as_bytes(), HOST_PORTS);
            }
        }
        None
    }

    fn connect(&self, place: &Text) -> Option<Refused> {
        let zone = self.judge.zones.at(place.as_path());
        if zone == Zone::Private
            || self.judge.zones.may_connect(place.as_path())
            || self.judge.file_type(place) != Ok(libc::S_IFSOCK)
        {
            return None;
        }
        if zone.rule_against_writing().is_none() {
            // It may be the command's own, or a dead one that the command is about to clear away.
            self.journal.dialled.add(Operation::Connect, place.as_bytes(), UNIX_SOCKETS);
            return None;
        }
        self.note(Operation::Connect, place.as_bytes(), UNIX_SOCKETS);
        Some(Refused)
    }

    fn bind(&self, peer: &Peer) -> Option<Refused> {
        match peer {
            Peer::Ip(address) => {
                self.journal.ports.note_bind(address.port());
                None
            }
            Peer::Unix(path) => self.check(&self.socket_place(path, false)?, Intent::Create),
        }
    }

    /// A server that asks for any port does not say which it got, so the kernel's tables are read.
    fn is_own_port(&self, port: u16) -> bool {
        let listens = |table| -> Option<bool> {
            let entry = Text::<32>::format(format_args!(":{port:04X} 00000000"))?;
            // Listening sockets come first.
            let mut start = Text::<4096>::new();
            start.fill(|buffer| sys::read(sys::open(table, libc::O_RDONLY)?.0, buffer)).ok()?;
            Some(start.as_bytes().windows(entry.as_bytes().len()).any(|it| it == entry.as_bytes()))
        };
        let ports = &self.journal.ports;
        if !ports.was_bound(port)
            && ports.was_bound(0)
            && [c"/proc/net/tcp", c"/proc/net/tcp6"].into_iter().any(|it| listens(it) == Some(true))
        {
            ports.note_bind(port);
        }
        ports.was_bound(port)
    }

    fn socket_place(&self, name: &Text<128>, follow: bool) -> Option<Text> {
        let mut path = Text::new();
        path.push(name.as_bytes())?;
        let name = Name { directory: libc::AT_FDCWD, path: 0, follow };
        walk::path(self.thread, name, path, self.judge.zones)
    }

    fn peer(&self, address: Address) -> Option<Peer> {
        let mut buffer = [0; size_of::<libc::sockaddr_un>()];
        let length = buffer.len().min(address.length as usize);
        let bytes = buffer.get_mut(..length)?;
        sys::read_memory(self.thread, address.at, bytes).ok()?;
        let (family, rest) = bytes.split_first_chunk()?;
        let at_port =
            |ip| Some(Peer::Ip(SocketAddr::new(ip, u16::from_be_bytes(*rest.first_chunk()?))));
        match u16::from_ne_bytes(*family).into() {
            libc::AF_INET => at_port(IpAddr::from(*rest.get(2..)?.first_chunk::<4>()?)),
            libc::AF_INET6 => at_port(IpAddr::from(*rest.get(6..)?.first_chunk::<16>()?)),
            libc::AF_UNIX => {
                let mut path = Text::new();
                path.push(rest.split(|&byte| byte == 0).next()?).map(|()| Peer::Unix(path))
            }
            _ => None,
        }
    }

    fn note(&self, operation: Operation, target: &[u8], rule: &'static str) {
        if !noise::is_noise(self.thread, operation, target) {
            self.journal.denials.add(operation, target, rule);
        }
    }
}
