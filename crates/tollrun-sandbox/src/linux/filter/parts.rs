//! The options of a filter, and the parts that its rules are made of.

use nix::libc;
use tollrun_init::Isolation;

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
    /// Whether calls are sent to init, so that it can report denials.
    pub(crate) is_watched: bool,
    /// Whether connections and look-ups are sent to init in any case, for the run's proxy.
    pub(crate) has_a_proxy: bool,
    /// If init is a broker, this is the version of Landlock whose gaps it closes.
    pub(crate) broker: Option<LandlockVersion>,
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
