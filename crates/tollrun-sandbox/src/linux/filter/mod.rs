//! The seccomp filter: it refuses the calls that undo a sandbox, and sends others to be watched.

mod assembler;
mod brokered;
mod parts;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Mutex;

use nix::libc::{self, sock_filter};
use tollrun_init::{Isolation, Sysno, is_watched};

use assembler::{Code, Test, Word, by_call_number, verdict, when};
use parts::{
    ALLOW, FORBID, TYPING, WATCH, fail, forbid_requests, if_argument_is, no_such_family,
    rule_on_sockets, stay_dumpable, watch_only_writing_opens,
};

use super::locking::lock;
pub(super) use parts::{FilterOptions, Watched};

/// The kernel's `AUDIT_ARCH_*` for this processor. A call through any other interface, such as the
/// 32-bit one, has other numbers, and kills its process.
const ARCHITECTURE: u32 = if cfg!(target_arch = "x86_64") { 0xc000_003e } else { 0xc000_00b7 };
/// On x86-64, the x32 interface starts at this number. It has the same calls under other numbers.
const X32: u32 = 0x4000_0000;

/// These could undo the sandbox, or reach parts of the kernel that a command has no need of.
const FORBIDDEN: &[Sysno] = &[
    Sysno::mount,
    Sysno::umount2,
    Sysno::pivot_root,
    Sysno::open_tree,
    Sysno::open_tree_attr,
    Sysno::move_mount,
    Sysno::fsopen,
    Sysno::fspick,
    Sysno::fsmount,
    Sysno::mount_setattr,
    Sysno::setns,
    Sysno::open_by_handle_at,
    Sysno::bpf,
    Sysno::perf_event_open,
    Sysno::userfaultfd,
    Sysno::keyctl,
    Sysno::add_key,
    Sysno::request_key,
    Sysno::syslog,
];

/// A filter cannot see what these ask for, so they seem to be missing. Programs then use older calls.
const MISSING: &[Sysno] = &[Sysno::clone3, Sysno::io_uring_setup];

/// Without an IPC namespace, these reach the host's objects.
const IPC: &[Sysno] = &[
    Sysno::shmget,
    Sysno::shmat,
    Sysno::shmctl,
    Sysno::semget,
    Sysno::semop,
    Sysno::semtimedop,
    Sysno::semctl,
    Sysno::msgget,
    Sysno::msgsnd,
    Sysno::msgrcv,
    Sysno::msgctl,
    Sysno::mq_open,
    Sysno::mq_unlink,
];

/// The filter with these options. Each is built only once, and there are few.
pub(super) fn get(options: FilterOptions) -> &'static [sock_filter] {
    static BUILT: Mutex<Vec<(FilterOptions, &[sock_filter])>> = Mutex::new(Vec::new());
    let mut built = lock(&BUILT);
    if let Some((_, filter)) = built.iter().find(|(it, _)| *it == options) {
        return filter;
    }
    let filter = build(options).leak();
    built.push((options, filter));
    filter
}

fn build(options: FilterOptions) -> Code {
    let ipc = if options.isolation == Isolation::Namespaces { &[] } else { IPC };
    let mut for_served_masks = Vec::new();
    if options.watched == Watched::AllButReads {
        // The host has to see in `/proc` which call has run into a mask.
        for_served_masks.extend(watch_only_writing_opens().into_iter().chain([stay_dumpable()]));
    }
    // A later entry for a call replaces an earlier one.
    let calls: BTreeMap<u32, Code> = (Sysno::iter())
        .filter(|&call| (options.is_watched() || options.broker.is_some()) && is_watched(call))
        .map(|call| (call, verdict(WATCH)))
        .chain(for_served_masks)
        .chain(FORBIDDEN.iter().chain(ipc).map(|&call| (call, verdict(FORBID))))
        .chain(MISSING.iter().map(|&call| (call, verdict(fail(libc::ENOSYS)))))
        .chain(rules_on_arguments(options))
        .chain(options.broker.into_iter().flat_map(|version| brokered::rules(options, version)))
        .map(|(call, code)| (call.id().cast_unsigned(), code))
        .collect();
    let missing = verdict(fail(libc::ENOSYS));
    let native = when(Word::CallNumber, Test::AtLeast(X32), missing, by_call_number(&calls, ALLOW));
    let foreign = verdict(libc::SECCOMP_RET_KILL_PROCESS);
    when(Word::Architecture, Test::Equals(ARCHITECTURE), native, foreign)
}

fn rules_on_arguments(options: FilterOptions) -> [(Sysno, Code); 8] {
    let (allow, forbid) = (|| verdict(ALLOW), || verdict(FORBID));
    // In a user namespace of its own, a command would have the capabilities to undo mounts.
    let new_user = Test::HasAnyBitOf(libc::CLONE_NEWUSER.cast_unsigned());
    // If init watches, it refuses these itself, and notes which program has tried.
    let refusal = if options.is_watched() { WATCH } else { FORBID };
    let no_new_user = || when(Word::Low(0), new_user, verdict(refusal), allow());
    // Lowering another process's limits is a way to kill it, so there the new limit must be null.
    let high_is_null = when(Word::High(2), Test::Equals(0), allow(), forbid());
    let only_reads = if_argument_is(2, 0, high_is_null, forbid());
    // Only a `sendto` that has an address is like a `connect`.
    let with_address =
        || verdict(if options.is_watched() || options.has_a_proxy { WATCH } else { ALLOW });
    let has_ip = options.isolation == Isolation::Namespaces || options.has_host_network;
    let ip = if has_ip { ALLOW } else { fail(libc::EACCES) };
    [
        (Sysno::clone, no_new_user()),
        (Sysno::unshare, no_new_user()),
        (Sysno::ioctl, forbid_requests(&TYPING)),
        (Sysno::prlimit64, if_argument_is(0, 0, allow(), only_reads)),
        (Sysno::sendto, if_argument_is(5, 0, allow(), with_address())),
        (Sysno::connect, if options.broker.is_some() { verdict(WATCH) } else { with_address() }),
        (Sysno::socket, rule_on_sockets(options.isolation, ALLOW, ip)),
        (Sysno::socketpair, if_argument_is(0, libc::AF_UNIX, allow(), no_such_family())),
    ]
}
