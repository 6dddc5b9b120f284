//! Says which Unix sockets the command may bind and reach, on kernels whose Landlock cannot.

use syscalls::Errno;

use super::handle::{Entry, Handle};
use super::socket_copies::SocketCopy;
use super::socket_tables::each_unix_listener;
use super::sockets::connect_without_blocking;
use super::{Outcome, Request};
use crate::linux::bytes::text::Text;
use crate::linux::init::watch::address::{Address, Peer};
use crate::linux::init::watch::call::Intent;
use crate::linux::kernel::sys::{self, Fd};
use crate::linux::shared::denials::Operation;
use crate::linux::shared::rule::Rule;

impl Request<'_> {
    pub(super) fn bind_unix(&self, copy: &SocketCopy, address: &Address) -> sys::Result<usize> {
        match address.peer() {
            Peer::Path(path) => {
                self.bind_to_a_path(&copy.socket, self.caller.socket_place(path, false)?)
            }
            // Such a name would forge a line in the kernel's table.
            Peer::Abstract(name) if !name.contains(&b'\n') => {
                sys::net::bind(copy.socket.raw(), address.as_bytes())
            }
            _ => Err(Errno::EINVAL),
        }
    }

    fn bind_to_a_path(&self, socket: &Fd, place: Text) -> sys::Result<usize> {
        if self.caller.check(&place, Intent::Create).is_some()
            || !self.permits(&place, Intent::Create)
        {
            return Err(Errno::EACCES);
        }
        let Entry { directory, name, place } = Entry::at(place).ok_or(Errno::ENOENT)?;
        let find = || {
            sys::open_in(directory.raw(), name.as_c_str(), libc::O_PATH | libc::O_NOFOLLOW, 0)
                .map(Fd::from_result)
        };
        if find().is_ok() {
            return Err(Errno::EADDRINUSE);
        }
        // Servers tell their clients the address that the socket says it has, so that is whole if it fits.
        let address =
            Address::of_a_path(place.as_bytes()).or_else(|| Address::of_a_path(name.as_bytes()));
        let address = address.ok_or(Errno::ENAMETOOLONG)?;
        sys::files::enter(directory.raw())?;
        let bound = sys::net::bind(socket.raw(), address.as_bytes());
        sys::chdir(c"/proc")?;
        bound?;
        // If a socket of the host's has been renamed to this place meanwhile, it is not new.
        let file = SocketFile::of(&find()?)?;
        if file.is_untouched {
            self.terms.own_sockets.insert(file.identity);
        }
        Ok(0)
    }

    pub(super) fn connect_unix(&self, copy: &SocketCopy, address: &Address) -> Outcome {
        match address.peer() {
            Peer::Path(path) => {
                let handle = Handle::at(self.caller.socket_place(path, true)?, true)?;
                self.check_file(&handle)?;
                connect_without_blocking(
                    &copy.socket,
                    &Address::of_a_path(handle.path().to_bytes()).ok_or(Errno::EINVAL)?,
                )
            }
            Peer::Abstract(name) if !name.contains(&b'\n') => {
                self.check_abstract_name(&copy.socket, name)?;
                connect_without_blocking(&copy.socket, address)
            }
            _ => Err(Errno::EINVAL),
        }
    }

    fn check_file(&self, Handle { file, place, .. }: &Handle) -> sys::Result<()> {
        let (zones, path) = (&self.caller.plan.zones, place.as_bytes());
        if sys::file_type(file.raw(), c"")? != libc::S_IFSOCK {
            return Err(Errno::ECONNREFUSED);
        }
        if zones.may_connect(path)
            || self.terms.own_sockets.contains(SocketFile::of(file)?.identity)
        {
            return Ok(());
        }
        // A server that finds its socket dead removes it, which must not happen to one that the host uses.
        let mut is_dead = self.permits(place, Intent::Remove);
        each_unix_listener(|listener| is_dead &= listener.name != path)?;
        if is_dead {
            return Err(Errno::ECONNREFUSED);
        }
        self.caller.note(Operation::Connect, path, Rule::UnixSockets);
        Err(Errno::EACCES)
    }

    fn check_abstract_name(&self, socket: &Fd, name: &[u8]) -> sys::Result<()> {
        let mut kind = 0;
        sys::net::option(socket.raw(), libc::SOL_SOCKET, libc::SO_TYPE, &mut kind)?;
        let as_listed = name.iter().map(|&byte| if byte == 0 { b'@' } else { byte });
        let (mut has_own, mut has_the_hosts) = (false, false);
        each_unix_listener(|listener| {
            if listener.kind == kind && as_listed.clone().eq(listener.name.iter().copied()) {
                let is_own = self.terms.own_sockets.contains(listener.inode);
                (has_own, has_the_hosts) = (has_own || is_own, has_the_hosts || !is_own);
            }
        })?;
        match (has_own, has_the_hosts) {
            (_, true) => Err(Errno::EPERM),
            (true, false) => Ok(()),
            (false, false) => Err(Errno::ECONNREFUSED),
        }
    }
}

struct SocketFile {
    /// The inode's number alone would soon be another file's.
    identity: u64,
    /// Whether it has been neither renamed nor changed since it was made.
    is_untouched: bool,
}

impl SocketFile {
    fn of(file: &Fd) -> sys::Result<Self> {
        const HAS_A_BIRTH_TIME: u64 = 0x800;
        let mut words = [0; 32];
        sys::files::describe(file.raw(), &mut words)?;
        let word = |index: usize| words.get(index).copied().unwrap_or(0);
        let [born, changed, modified] = [10, 12, 14].map(|index| [word(index), word(index | 1)]);
        let [seconds, nanoseconds] = if word(0) & HAS_A_BIRTH_TIME == 0 { modified } else { born };
        let (inode, device) = (word(4), word(17));
        let mix = |hash: u64, part: u64| {
            (hash.rotate_left(23) ^ part).wrapping_mul(0x9e37_79b9_7f4a_7c15)
        };
        Ok(Self {
            identity: [device, inode, seconds, nanoseconds].into_iter().fold(1, mix),
            is_untouched: changed == modified,
        })
    }
}
