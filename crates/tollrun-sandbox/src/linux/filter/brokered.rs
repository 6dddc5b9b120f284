//! The rules that send calls to the landlock tier's broker, and close the ways around it.

use nix::libc;
use tollrun_init::{DATAGRAM_DESCRIPTORS, Sysno};

use super::assembler::{Code, Test, Word, verdict, when};
use super::parts::{
    ALLOW, FORBID, FilterOptions, TYPING, WATCH, fail, forbid_requests, if_argument_is,
    no_such_family, rule_on_sockets, stay_dumpable, watch_only_writing_opens,
};
use crate::linux::host::LandlockVersion as Version;

/// These requests change a file's metadata, and need no right to write it: `FS_IOC_SETFLAGS`,
/// `FS_IOC_SETVERSION` under its two numbers, `FS_IOC_FSSETXATTR`, `FS_IOC_ENABLE_VERITY` and
/// `FS_IOC_SET_ENCRYPTION_POLICY`.
const ON_METADATA: [u32; 6] =
    [0x4008_6602, 0x4008_7602, 0x4008_6604, 0x401c_5820, 0x4080_6685, 0x800c_6613];
/// `TIOCGPTPEER`. With this error and not Landlock's, programs open the terminal by its name.
const OPEN_THE_PEER: u32 = 0x5441;
/// `FIOSETOWN` and `SIOCSPGRP` have a process signalled whose id is in memory.
const SET_AN_OWNER: [u32; 2] = [0x8901, 0x8902];
const UDP_SEGMENT: i32 = 103;
const IP_LOCAL_PORT_RANGE: i32 = 51;
const F_SETOWN_EX: i32 = 15;

const SIGNALS: [Sysno; 5] =
    [Sysno::kill, Sysno::tkill, Sysno::tgkill, Sysno::rt_sigqueueinfo, Sysno::rt_tgsigqueueinfo];
/// The broker does not know these newer calls. Programs then use the older ones.
const NEWER: [Sysno; 3] = [Sysno::setxattrat, Sysno::removexattrat, Sysno::file_setattr];

pub(super) fn rules(options: FilterOptions, version: Version) -> Vec<(Sysno, Code)> {
    let owners: &[u32] = if version < Version::SCOPES { &SET_AN_OWNER } else { &[] };
    let mut rules = vec![
        (
            Sysno::ioctl,
            forbid_requests(&[&TYPING[..], &ON_METADATA, &[OPEN_THE_PEER], owners].concat()),
        ),
        // The broker has to read its callers' memory.
        stay_dumpable(),
        // The broker would not be bound by a command's own rules, which would then only seem to hold.
        (Sysno::landlock_create_ruleset, verdict(fail(libc::EOPNOTSUPP))),
    ];
    rules.extend([Sysno::shmget, Sysno::shmat, Sysno::shmctl].map(|call| (call, verdict(WATCH))));
    rules.extend(on_files(options, version));
    rules.extend(on_sockets(options, version));
    if version < Version::SCOPES {
        let others = if_argument_is(1, F_SETOWN_EX, verdict(FORBID), verdict(ALLOW));
        rules.extend(SIGNALS.map(|call| (call, verdict(WATCH))));
        rules.push((Sysno::fcntl, if_argument_is(1, libc::F_SETOWN, verdict(WATCH), others)));
        rules.push((Sysno::pidfd_send_signal, missing()));
    }
    rules
}

fn on_files(options: FilterOptions, version: Version) -> Vec<(Sysno, Code)> {
    let mut rules = Vec::from(NEWER.map(|call| (call, missing())));
    if !options.is_watched() {
        rules.extend(watch_only_writing_opens());
        rules.push((Sysno::chdir, verdict(ALLOW)));
    }
    if version < Version::IOCTL_DEV {
        // Its flags could gain `O_TRUNC` or the access mode 3 after the broker has read them.
        rules.push((Sysno::openat2, missing()));
    }
    rules
}

fn on_sockets(options: FilterOptions, version: Version) -> Vec<(Sysno, Code)> {
    let (covers_unix, covers_ip) = (version < Version::UNIX_SOCKETS, !options.has_host_network);
    let watch_if = |is_needed: bool| if is_needed { WATCH } else { ALLOW };
    // No `connect` can go on while Unix sockets are covered, so the broker then needs every socket.
    let any = watch_if(covers_unix || covers_ip);
    // `SOCK_RAW`, which means the same here, has this bit too. The kinds for connections lack it.
    let for_datagrams = Test::HasAnyBitOf(libc::SOCK_DGRAM.cast_unsigned());
    let pair = when(Word::Low(1), for_datagrams, verdict(watch_if(covers_unix)), verdict(ALLOW));
    let mut rules = vec![
        (Sysno::socket, rule_on_sockets(options.isolation, watch_if(covers_unix), any)),
        (Sysno::socketpair, if_argument_is(0, libc::AF_UNIX, pair, no_such_family())),
        (Sysno::listen, verdict(any)),
    ];
    if covers_ip {
        // TCP Fast Open connects without `connect`.
        let unsupported = || verdict(fail(libc::EOPNOTSUPP));
        let fast_open = Test::HasAnyBitOf(libc::MSG_FASTOPEN.cast_unsigned());
        let unless_fast_open = |flags, code| when(Word::Low(flags), fast_open, unsupported(), code);
        let option = if_argument_is(2, libc::TCP_FASTOPEN_CONNECT, unsupported(), verdict(ALLOW));
        // The broker would send one long datagram in place of many, so programs are told to do without.
        let segments =
            if_argument_is(2, UDP_SEGMENT, verdict(fail(libc::ENOPROTOOPT)), verdict(ALLOW));
        let on_udp = if_argument_is(1, libc::IPPROTO_UDP, segments, verdict(ALLOW));
        // With a range of one, `listen` would take a chosen port, and the broker would not have seen that.
        let range = if_argument_is(
            2,
            IP_LOCAL_PORT_RANGE,
            verdict(fail(libc::ENOPROTOOPT)),
            verdict(ALLOW),
        );
        let on_ip = if_argument_is(1, libc::IPPROTO_IP, range, on_udp.clone());
        rules.extend([
            (Sysno::getsockopt, on_udp),
            (Sysno::write, if_it_may_be_udp()),
            (Sysno::writev, if_it_may_be_udp()),
            (
                Sysno::sendto,
                unless_fast_open(3, if_argument_is(5, 0, if_it_may_be_udp(), verdict(WATCH))),
            ),
            (Sysno::sendmsg, unless_fast_open(2, if_it_may_be_udp())),
            (Sysno::sendmmsg, unless_fast_open(3, if_it_may_be_udp())),
            (Sysno::setsockopt, if_argument_is(1, libc::IPPROTO_TCP, option, on_ip)),
        ]);
    }
    if options.has_a_proxy {
        rules.extend([Sysno::recvfrom, Sysno::recvmsg].map(|call| (call, if_it_may_be_udp())));
    }
    rules
}

/// Watches a call whose descriptor has one of the numbers that UDP sockets get.
fn if_it_may_be_udp() -> Code {
    let [start, end] = [DATAGRAM_DESCRIPTORS.start, DATAGRAM_DESCRIPTORS.end]
        .map(|it| Test::AtLeast(it.cast_unsigned()));
    when(
        Word::Low(0),
        start,
        when(Word::Low(0), end, verdict(ALLOW), verdict(WATCH)),
        verdict(ALLOW),
    )
}

fn missing() -> Code {
    verdict(fail(libc::ENOSYS))
}
