//! The options of a filter, and the parts that its rules are made of.

use nix::libc;
use tollrun_init::{Isolation, Sysno, WRITING_FLAGS};

use super::assembler::{Code, Test, Word, verdict, when};
use crate::linux::host::LandlockVersion;

pub(super) const ALLOW: u32 = libc::SECCOMP_RET_ALLOW;
pub(super) const WATCH: u32 = libc::SECCOMP_RET_USER_NOTIF;
pub(super) const FORBID: u32 = fail(libc::EPERM);

/// `TIOCSTI` and `TIOCLINUX` type into a terminal, whose reader may be a shell outside the sandbox.
pub(super) const TYPING: [u32; 2] = [0x5412, 0x541c];

/// What a filter differs by.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct FilterOptions {
    pub(crate) isolation: Isolation,
    pub(crate) has_host_network: bool,
    pub(crate) watched: Watched,
    /// Whether connections and look-ups are sent to init in any case, for the run's proxy.
    pub(crate) has_a_proxy: bool,
    /// If init is a broker, this is the version of Landlock whose gaps it closes.
    pub(crate) broker: Option<LandlockVersion>,
}

/// Which calls are sent to init, so that it can report denials.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Watched {
    Nothing,
    /// The host serves the masks, and learns of hidden reads that way.
    AllButReads,
    All,
}

impl FilterOptions {
    pub(super) fn is_watched(self) -> bool {
        self.watched != Watched::Nothing
    }
}

/// The rules that watch an open only if it may change a file.
pub(super) fn watch_only_writing_opens() -> Vec<(Sysno, Code)> {
    let writes = || Test::HasAnyBitOf(WRITING_FLAGS.cast_unsigned());
    let rule = |flags| when(Word::Low(flags), writes(), verdict(WATCH), verdict(ALLOW));
    vec![
        (Sysno::openat, rule(2)),
        #[cfg(target_arch = "x86_64")]
        (Sysno::open, rule(1)),
    ]
}

/// The rule that keeps a process as open to its own user as it began. Its wish to be undumpable only seems to be met.
pub(super) fn stay_dumpable() -> (Sysno, Code) {
    (Sysno::prctl, if_argument_is(0, libc::PR_SET_DUMPABLE, verdict(fail(0)), verdict(ALLOW)))
}

/// The rule for `ioctl`.
pub(super) fn forbid_requests(requests: &[u32]) -> Code {
    let add =
        |others, &request: &u32| when(Word::Low(1), Test::Equals(request), verdict(FORBID), others);
    requests.iter().fold(verdict(ALLOW), add)
}

/// Only the families that are named here exist. A network namespace does not hold others, like vsock.
/// `local` is the verdict on Unix and netlink sockets.
pub(super) fn rule_on_sockets(isolation: Isolation, local: u32, ip: u32) -> Code {
    let netlink = match isolation {
        Isolation::Namespaces => verdict(ALLOW),
        // libc asks for the routes to learn which addresses the machine has.
        Isolation::LandlockOnly | Isolation::Unconfined => {
            if_argument_is(2, libc::NETLINK_ROUTE, verdict(local), no_such_family())
        }
    };
    let families = [
        (libc::AF_NETLINK, netlink),
        (libc::AF_UNIX, verdict(local)),
        (libc::AF_INET, verdict(ip)),
        (libc::AF_INET6, verdict(ip)),
    ];
    let add = |others, (family, code)| if_argument_is(0, family, code, others);
    families.into_iter().fold(no_such_family(), add)
}

pub(super) fn if_argument_is(index: u32, value: i32, then: Code, otherwise: Code) -> Code {
    when(Word::Low(index), Test::Equals(value.cast_unsigned()), then, otherwise)
}

pub(super) fn no_such_family() -> Code {
    verdict(fail(libc::EAFNOSUPPORT))
}

pub(super) const fn fail(errno: i32) -> u32 {
    libc::SECCOMP_RET_ERRNO | errno.cast_unsigned()
}
