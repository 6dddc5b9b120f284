//! Holds each filter against a plain table, in an interpreter and in the kernel.

use std::io::Write;
use std::process::{Command, Stdio};

use tollrun_tests::host_has;

use super::*;
use crate::linux::host::LandlockVersion;
use Verdict::{Allow, Fail, Kill, Watch};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Verdict {
    Allow,
    Watch,
    Fail(i32),
    Kill,
}

const EPERM: Verdict = Fail(libc::EPERM);
const NO_FAMILY: Verdict = Fail(libc::EAFNOSUPPORT);

const ALWAYS_FORBIDDEN: &str = "add_key bpf fsmount fsopen fspick keyctl mount mount_setattr \
    move_mount open_by_handle_at open_tree open_tree_attr perf_event_open pivot_root request_key \
    setns syslog umount2 userfaultfd";
const FORBIDDEN_WITHOUT_NAMESPACES: &str = "mq_open mq_unlink msgctl msgget msgrcv msgsnd semctl semget semop semtimedop shmat shmctl shmget";
const SEEM_MISSING: &str = "clone3 io_uring_setup";
const WATCHED: &str = "bind chdir chmod chown connect creat fchmod fchmodat fchmodat2 fchown \
    fchownat fremovexattr fsetxattr futimesat lchown link linkat lremovexattr lsetxattr mkdir \
    mkdirat mknod mknodat open openat openat2 removexattr rename renameat renameat2 rmdir setxattr \
    symlink symlinkat truncate unlink unlinkat utime utimensat utimes";
const DECIDED_BY_ARGUMENTS: &str = "clone ioctl prlimit64 sendto socket socketpair unshare";

/// A call's number, its arguments, and the verdict that it must get.
type Case = (u32, [u64; 6], Verdict);

fn all_options() -> impl Iterator<Item = FilterOptions> {
    (0..16).map(|bits| FilterOptions {
        isolation: if bits & 4 == 0 { Isolation::Namespaces } else { Isolation::LandlockOnly },
        has_host_network: bits & 2 == 0,
        broker: None,
        has_a_proxy: bits & 8 == 0,
        watched: if bits & 1 == 0 { Watched::All } else { Watched::Nothing },
    })
}

fn cases_by_number(options: FilterOptions) -> Vec<Case> {
    let numbers = (0..2048).chain([X32 - 1, X32, X32 + 165, u32::MAX]);
    let case = |number: u32| {
        let name = Sysno::new(number as usize).map_or("", |call| call.name());
        let is_in = |list: &str| list.split_whitespace().any(|listed| listed == name);
        let is_alone = options.isolation == Isolation::LandlockOnly;
        let verdict = match () {
            () if is_in(DECIDED_BY_ARGUMENTS) => return None,
            () if is_in(ALWAYS_FORBIDDEN) => EPERM,
            () if is_in(FORBIDDEN_WITHOUT_NAMESPACES) && is_alone => EPERM,
            () if is_in(SEEM_MISSING) || number >= X32 => Fail(libc::ENOSYS),
            () if is_in(WATCHED) && options.is_watched() => Watch,
            () if name == "connect" && options.has_a_proxy => Watch,
            () => Allow,
        };
        Some([0, u64::MAX].map(|argument| (number, [argument; 6], verdict)))
    };
    numbers.filter_map(case).flatten().collect()
}

fn cases_by_argument(options: FilterOptions) -> Vec<Case> {
    const HIGH: u64 = 1 << 32;
    const NEW_USER: u64 = 0x1000_0000;
    let watch = if options.is_watched() { Watch } else { Allow };
    let has_ip = options.has_host_network || options.isolation == Isolation::Namespaces;
    let new_user = if options.is_watched() { Watch } else { EPERM };
    let ip = if has_ip { Allow } else { Fail(libc::EACCES) };
    let other_netlink = if options.isolation == Isolation::Namespaces { Allow } else { NO_FAMILY };
    let mut rows: Vec<(&str, Vec<u64>, Verdict)> = vec![
        ("ioctl", vec![0, 0x5412], EPERM),
        ("ioctl", vec![0, 0x541c], EPERM),
        ("ioctl", vec![0, HIGH | 0x5412], EPERM),
        ("ioctl", vec![0x5412, 0x5413], Allow),
        ("prlimit64", vec![0, 7, 8], Allow),
        ("prlimit64", vec![1, 7, 0, 8], Allow),
        ("prlimit64", vec![1, 7, 8], EPERM),
        ("prlimit64", vec![1, 7, HIGH], EPERM),
        ("sendto", vec![3, 8, 1, 8, 0, 0], Allow),
        ("sendto", vec![3, 8, 1, 0, 0, 16], if options.has_a_proxy { Watch } else { watch }),
        ("socket", vec![16, 3, 15], other_netlink),
        ("socket", vec![HIGH | 2], ip),
    ];
    for call in ["clone", "unshare"] {
        rows.extend([NEW_USER, u64::MAX].map(|flags| (call, vec![flags], new_user)));
        rows.extend([0, !NEW_USER].map(|flags| (call, vec![flags, NEW_USER], Allow)));
    }
    for family in 0..64 {
        let verdict = match family {
            1 | 16 => Allow,
            2 | 10 => ip,
            _ => NO_FAMILY,
        };
        rows.push(("socket", vec![family], verdict));
        rows.push(("socketpair", vec![family], if family == 1 { Allow } else { NO_FAMILY }));
    }
    cases_of(rows)
}

fn cases_of(rows: Vec<(&str, Vec<u64>, Verdict)>) -> Vec<Case> {
    let case = |(name, mut arguments, verdict): (&str, Vec<u64>, Verdict)| {
        arguments.resize(6, 0);
        let number = name.parse::<Sysno>().unwrap().id().cast_unsigned();
        (number, arguments.try_into().unwrap(), verdict)
    };
    rows.into_iter().map(case).collect()
}

/// A filter with a verdict of its own for each of 600 numbers, which is too long for short jumps.
fn long_filter() -> (Code, Vec<Case>) {
    let cases: Vec<Case> =
        (1000..1600).map(|it: i32| (it.cast_unsigned(), [0; 6], Fail(it))).collect();
    let calls = (1000..1600).map(|it: i32| (it.cast_unsigned(), verdict(fail(it)))).collect();
    let code = by_call_number(&calls, ALLOW);
    assert!(code.iter().any(|it| u32::from(it.code) == libc::BPF_JMP | libc::BPF_JA));
    (code, [cases, vec![(999, [0; 6], Allow), (1600, [0; 6], Allow)]].concat())
}

/// Runs a filter as the kernel does.
fn interpret(code: &[sock_filter], architecture: u32, number: u32, arguments: [u64; 6]) -> Verdict {
    let mut data = [number.to_ne_bytes(), architecture.to_ne_bytes(), [0; 4], [0; 4]].concat();
    data.extend(arguments.into_iter().flat_map(u64::to_ne_bytes));
    let (mut next, mut word) = (0, 0);
    loop {
        let sock_filter { code, jt, jf, k } = code[next];
        let skip = |is_true: bool| usize::from(if is_true { jt } else { jf });
        next += 1;
        match code {
            0x20 => word = u32::from_ne_bytes(*data[k as usize..].first_chunk().unwrap()),
            0x05 => next += k as usize,
            0x15 => next += skip(word == k),
            0x35 => next += skip(word >= k),
            0x45 => next += skip(word & k != 0),
            0x06 if k == 0x7fff_0000 => return Allow,
            0x06 if k == 0x7fc0_0000 => return Watch,
            0x06 if k == 0x8000_0000 => return Kill,
            0x06 if k >> 16 == 5 => return Fail((k & 0xffff).cast_signed()),
            _ => panic!("unknown instruction {code:#x} {k:#x}"),
        }
    }
}

fn check(code: &[sock_filter], cases: &[Case], about: &str) {
    for &(number, arguments, expected) in cases {
        let verdict = interpret(code, ARCHITECTURE, number, arguments);
        assert_eq!(verdict, expected, "{about}: call {number} with {arguments:x?}");
    }
}

#[test]
fn every_number_and_every_rule_on_arguments_gets_the_verdict_of_the_table() {
    for options in all_options() {
        let cases = [cases_by_number(options), cases_by_argument(options)].concat();
        check(get(options), &cases, &format!("{options:?}"));
    }
}

#[test]
fn served_masks_spare_the_opens_for_reading_and_keep_a_process_dumpable() {
    let watching = all_options().next().unwrap();
    let filter = get(FilterOptions { watched: Watched::AllButReads, ..watching });
    let opens = [
        ("openat", 2),
        #[cfg(target_arch = "x86_64")]
        ("open", 1),
    ];
    let flags =
        [(0, Allow), (0o2_604_400, Allow), (1, Watch), (2, Watch), (0o100, Watch), (0o1000, Watch)];
    let rows = opens.iter().flat_map(|&(call, at)| {
        flags.map(|(flags, it)| (call, [vec![3; at], vec![flags]].concat(), it))
    });
    let dumpable = [("prctl", vec![4], Fail(0)), ("prctl", vec![3], Allow)];
    let opens = cases_of(rows.chain(dumpable).collect());
    let mut others = [cases_by_number(watching), cases_by_argument(watching)].concat();
    others.retain(|case| opens.iter().all(|open| open.0 != case.0));
    check(filter, &[opens, others].concat(), "with served masks");
}

#[test]
fn a_broker_gets_every_change_whether_or_not_denials_are_reported() {
    let (unsupported, missing) = (Fail(libc::EOPNOTSUPP), Fail(libc::ENOSYS));
    for (version, is_watched) in [(2, false), (2, true), (9, false), (9, true)] {
        let (isolation, broker) = (Isolation::LandlockOnly, Some(LandlockVersion(version)));
        let options = FilterOptions {
            isolation,
            has_host_network: false,
            watched: if is_watched { Watched::All } else { Watched::Nothing },
            has_a_proxy: false,
            broker,
        };
        let (old, reported) = (
            |then, otherwise| if version == 2 { then } else { otherwise },
            if is_watched { Watch } else { Allow },
        );
        let mut rows = vec![
            ("openat", vec![3, 8, 0], reported),
            ("openat2", vec![], old(missing, Watch)),
            ("chdir", vec![], reported),
            ("socket", vec![2], Watch),
            ("socket", vec![1], old(Watch, Allow)),
            ("socketpair", vec![1, 2], old(Watch, Allow)),
            ("socketpair", vec![1, 3], old(Watch, Allow)),
            ("socketpair", vec![1, 5], Allow),
            ("sendto", vec![3, 8, 1, 0x2000_0000], unsupported),
            ("sendmsg", vec![3, 8, 0x2000_0000], unsupported),
            ("sendmmsg", vec![3, 8, 1, 0x2000_0000], unsupported),
            ("setsockopt", vec![3, 6, 30], unsupported),
            ("setsockopt", vec![3, 0, 51], Fail(libc::ENOPROTOOPT)),
            ("recvfrom", vec![1000], Allow),
            ("kill", vec![], old(Watch, Allow)),
            ("fcntl", vec![3, 8], old(Watch, Allow)),
            ("fcntl", vec![3, 15], old(EPERM, Allow)),
            ("ioctl", vec![3, 0x8901], old(EPERM, Allow)),
            ("ioctl", vec![3, 0x4008_6602], EPERM),
            ("ioctl", vec![3, 0x5412], EPERM),
            ("pidfd_send_signal", vec![], old(missing, Allow)),
            ("setxattrat", vec![], missing),
            ("landlock_create_ruleset", vec![], unsupported),
        ];
        rows.extend([1, 2, 0o100, 0o1000].map(|flags| ("openat", vec![3, 8, flags], Watch)));
        rows.extend(
            ["connect", "bind", "listen", "fchmod", "renameat2", "truncate"]
                .map(|call| (call, vec![], Watch)),
        );
        rows.extend(
            [(895, Allow), (896, Watch), (1023, Watch), (1024, Allow)]
                .map(|(fd, it)| ("write", vec![fd], it)),
        );
        check(get(options), &cases_of(rows), &format!("{options:?}"));
    }
}

#[test]
fn a_call_through_another_interface_kills_its_process() {
    const I386: u32 = 0x4000_0003;
    for options in all_options() {
        assert!((0..512).all(|number| interpret(get(options), I386, number, [0; 6]) == Kill));
    }
}

#[test]
fn a_branch_skips_code_of_any_length() {
    for length in [1, 254, 255, 256, 257, 1000] {
        let then = [verdict(fail(1)), vec![verdict(fail(3))[0]; length - 1]].concat();
        let code = when(Word::CallNumber, Test::Equals(7), then, verdict(fail(2)));
        check(&code, &[(7, [0; 6], Fail(1)), (8, [0; 6], Fail(2))], &format!("length {length}"));
    }
    let (code, cases) = long_filter();
    check(&code, &cases, "the long filter");
}

/// Installs the filter that it reads, makes each call that follows, and prints their errors.
///
/// No call is carried out. An earlier filter fails each with 4000 if its fifth argument is a marker,
/// and the kernel gives the later filter's error instead if that has one.
const MAKE_CALLS: &str = r"import ctypes, os, struct, sys
libc, word = ctypes.CDLL(None, use_errno=True), ctypes.c_ulong
def install(lines):
    code = ctypes.create_string_buffer(b''.join(struct.pack('HBBI', *line) for line in lines))
    assert libc.prctl(22, word(2), struct.pack('HP', len(lines), ctypes.addressof(code))) == 0
def error(number, a, b, c, d, _, f):
    assert libc.syscall(*map(word, (number, a, b, c, d, 0x7011, f))) == -1
    return ctypes.get_errno()
code, calls = (eval(line) for line in sys.stdin)
assert libc.prctl(38, word(1), word(0), word(0), word(0)) == 0
install([(0x20, 0, 0, 48), (0x15, 0, 1, 0x7011), (6, 0, 0, 0x50000 + 4000), (6, 0, 0, 0x7fff0000)])
install(code)
os.write(1, ' '.join(str(error(number, *arguments)) for number, arguments in calls).encode())
os._exit(0)";

fn check_in_the_kernel(code: &[sock_filter], cases: &[Case]) {
    let mut python = Command::new("python3");
    python.args(["-c", MAKE_CALLS]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut python = python.spawn().unwrap();
    let code: Vec<_> = code.iter().map(|it| (it.code, it.jt, it.jf, it.k)).collect();
    let calls: Vec<_> = cases.iter().map(|&(number, arguments, _)| (number, arguments)).collect();
    writeln!(python.stdin.take().unwrap(), "{code:?}\n{calls:?}").unwrap();
    let printed = String::from_utf8(python.wait_with_output().unwrap().stdout).unwrap();
    let errors: Vec<i32> = printed.split(' ').map(|it| it.parse().unwrap()).collect();

    assert_eq!(errors.len(), cases.len());
    for (case, error) in cases.iter().zip(errors) {
        assert_eq!(error, if let Fail(errno) = case.2 { errno } else { 4000 }, "{case:?}");
    }
}

#[test]
fn the_kernel_agrees_with_the_table() {
    if !host_has(&["python3"]) {
        return;
    }
    for options in all_options() {
        // The kernel lets a few calls above 300 go around seccomp, so there only the listed are made.
        let mut cases = cases_by_number(options);
        cases.retain(|&(number, _, verdict)| number < 300 || verdict != Allow);
        check_in_the_kernel(get(options), &[cases, cases_by_argument(options)].concat());
    }
    let (code, cases) = long_filter();
    check_in_the_kernel(&code, &cases);
}
