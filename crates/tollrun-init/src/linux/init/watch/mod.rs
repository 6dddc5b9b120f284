//! Receives the command's calls, notes those that the policy stops, and lets them go on.
//!
//! It never permits anything: a call that goes on still meets the mounts and Landlock. It does
//! refuse what those cannot, as a courtesy to honest programs. That is no protection, since a
//! path can change after it was read. The `AbsentMonitor` undoes what gets past it that way.

pub(super) mod call;
mod file_rules;
mod noise;
mod walk;

use core::net::{IpAddr, SocketAddr};

use syscalls::{Errno, Sysno};

use crate::linux::bytes::text::{self, Text};
use crate::linux::kernel::sys::{self, Blank, RawFd};
use crate::linux::shared::denials::{BoundPorts, Operation, Target};
use crate::linux::shared::results::Results;
use crate::linux::shared::rule::Rule;
use crate::linux::shared::zones::{Zone, Zones};
use crate::linux::shared::{Isolation, Shared};
use call::{Address, Call, Intent, Name};
use file_rules::FileRules;

const DNS_PORT: u16 = 53;
/// `SECCOMP_USER_NOTIF_FLAG_CONTINUE`: the kernel is to carry the call out.
const CONTINUE: u32 = 1;

pub(super) struct Watcher<'a> {
    listener: RawFd,
    isolation: Isolation,
    has_host_network: bool,
    rules: FileRules<'a>,
    results: &'a Results,
    /// The thread that made the call in hand.
    thread: u32,
}

/// The call is to fail with `EACCES`.
struct Refused;

/// The other end of a socket call.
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
            isolation: shared.isolation,
            has_host_network: shared.has_host_network,
            rules: FileRules { zones, host_root: shared.descriptors.host_root },
            results: &shared.results,
            thread: 0,
        }
    }

    /// Answers the next call. Just before that, it tells `note_call` which thread made the call, and
    /// whether the call may create a name.
    ///
    /// It fails if calls cannot be answered at all, as under an outer filter that refuses `ioctl`.
    pub(super) fn answer_one(&mut self, note_call: impl FnOnce(u32, bool)) -> sys::Result<()> {
        let mut received = libc::seccomp_notif::blank();
        let answered = sys::receive_call(self.listener, &mut received).and_then(|_| {
            self.thread = received.pid;
            let number = usize::try_from(received.data.nr).ok().and_then(Sysno::new);
            let call = number.and_then(|number| Call::decode(number, received.data.args));
            let refused = call.and_then(|call| self.consider(call));
            note_call(self.thread, refused.is_none() && call.is_some_and(Call::may_create));
            let (error, flags) = match refused {
                Some(Refused) => (-libc::EACCES, 0),
                None => (0, CONTINUE),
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

    /// Notes the call if the policy stops it, and says whether init is to refuse it itself.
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
                self.rules.file_type(&from).ok()?;
                if !replaces && self.rules.file_type(&to).is_ok() {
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
                    self.rules.file_type(&place).err()?;
                    self.check_placing(None, &place)
                })
            }
            Call::Connect(address) => match self.peer(address)? {
                Peer::Ip(_) if self.has_host_network => None,
                Peer::Ip(address) => self.dial(address),
                Peer::Unix(path) => self.connect(&self.socket_place(&path, true)?),
            },
            Call::Bind(address) => self.bind(&self.peer(address)?),
            Call::Socket { family } => {
                // Programs open an IPv6 socket just to learn whether they can.
                if family == libc::AF_INET {
                    self.note(Operation::Connect, b"any IP address", Rule::AllowedDomains);
                }
                Some(Refused)
            }
        }
    }

    fn place(&self, name: Name) -> Option<Text> {
        walk::name(self.thread, name, self.rules.zones)
    }

    fn check(&self, place: &Text, intent: Intent) -> Option<Refused> {
        let (operation, rule) = self.rules.denial(place, intent)?;
        self.note(operation, place.as_bytes(), rule);
        // Where a mount refuses the call, its own error is the better one. But a hidden directory with
        // a readable path in it would seem to lack its files, so reading there is refused here.
        let is_hidden = rule == Rule::DenyRead;
        let has_no_mount = self.rules.zones.rule_against_creating(place.as_bytes()).is_some();
        (self.isolation == Isolation::LandlockOnly || is_hidden || has_no_mount).then_some(Refused)
    }

    fn check_placing(&self, source: Option<&Text>, place: &Text) -> Option<Refused> {
        let rule = self.rules.rule_against_placing(source, place)?;
        self.note(Operation::Write, place.as_bytes(), rule);
        Some(Refused)
    }

    /// `from` is `None` for a file that is named by its descriptor in `/proc`.
    fn link(&self, from: Option<&Text>, to: &Text) -> Option<Refused> {
        let Some(from) = from else { return self.check(to, Intent::Create) };
        self.rules.file_type(from).ok()?;
        if let Some(rule) = self.rules.rule_against_linking(from) {
            self.note(Operation::Write, from.as_bytes(), rule);
            return Some(Refused);
        }
        (self.check(from, Intent::Read).or(self.check(to, Intent::Create)))
            .or_else(|| self.check_placing(Some(from), to))
    }

    fn dial(&self, address: SocketAddr) -> Option<Refused> {
        let (ip, port) = (address.ip().to_canonical(), address.port());
        let target = Target::Address(SocketAddr::new(ip, port));
        let is_local = ip.is_loopback() || ip.is_unspecified();
        match (is_local, port) {
            // libc dials this one only to learn its own address.
            (_, 0) => {}
            (true, _) if self.is_own_port(port) => {}
            (false, _) | (true, DNS_PORT) => {
                self.results.denials.add(Operation::Connect, target, Rule::AllowedDomains);
            }
            (true, _) => {
                self.results.dialled.add(Operation::Connect, target, Rule::HostPorts);
            }
        }
        None
    }

    fn connect(&self, place: &Text) -> Option<Refused> {
        let zone = self.rules.zones.at(place.as_bytes());
        if zone == Zone::Private
            || self.rules.zones.may_connect(place.as_bytes())
            || self.rules.file_type(place) != Ok(libc::S_IFSOCK)
        {
            return None;
        }
        if zone.rule_against_writing().is_none() {
            // It may be the command's own, or a dead one that the command is about to clear away.
            self.results.dialled.add(
                Operation::Connect,
                Target::Text(place.as_bytes()),
                Rule::UnixSockets,
            );
            return None;
        }
        self.note(Operation::Connect, place.as_bytes(), Rule::UnixSockets);
        Some(Refused)
    }

    fn bind(&self, peer: &Peer) -> Option<Refused> {
        match peer {
            Peer::Ip(address) => {
                self.results.bound_ports.insert(address.port());
                None
            }
            Peer::Unix(path) => self.check(&self.socket_place(path, false)?, Intent::Create),
        }
    }

    /// A server that asks for any port does not say which it got, so the kernel's tables are read.
    fn is_own_port(&self, port: u16) -> bool {
        let listens = |table| -> Option<bool> {
            // A listening socket has its port in upper-case hexadecimal, and then zeros for its peer.
            let digits = text::hexadecimal::<4>(port.into()).map(|it| it.to_ascii_uppercase());
            let entry = Text::<32>::join(&[b":", &digits, b" 00000000"])?;
            // Listening sockets come first in the table, so its start is enough.
            let mut start = Text::<4096>::new();
            start.fill(|buffer| sys::read(sys::open(table, libc::O_RDONLY)?.raw(), buffer)).ok()?;
            Some(text::contains(start.as_bytes(), entry.as_bytes()))
        };
        let ports = &self.results.bound_ports;
        if !ports.contains(port)
            && ports.contains(BoundPorts::UNKNOWN)
            && [c"net/tcp", c"net/tcp6"].into_iter().any(|it| listens(it) == Some(true))
        {
            ports.insert(port);
        }
        ports.contains(port)
    }

    fn socket_place(&self, name: &Text<128>, follow: bool) -> Option<Text> {
        let path = Text::join(&[name.as_bytes()])?;
        let name = Name { directory: libc::AT_FDCWD, path: 0, follow };
        walk::path(self.thread, name, path, self.rules.zones)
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
            libc::AF_UNIX => Text::join(&[rest.split(|&byte| byte == 0).next()?]).map(Peer::Unix),
            _ => None,
        }
    }

    fn note(&self, operation: Operation, target: &[u8], rule: Rule) {
        if !noise::is_noise(self.thread, operation, target) {
            self.results.denials.add(operation, Target::Text(target), rule);
        }
    }
}
