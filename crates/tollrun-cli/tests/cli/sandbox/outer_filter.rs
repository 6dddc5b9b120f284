//! tollrun inside another sandbox, whose seccomp filter refuses a call that tollrun uses.

use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use nix::libc;
use tollrun_tests::{eventually, host_has};

use super::TIERS;
use crate::{Ran, TOLLRUN, User};

/// Makes the call with the number in its first argument fail with `EPERM`, and runs the rest.
const REFUSE: &str = r"import ctypes, os, struct, sys
code = [(0x20, 0, 0, 0), (0x15, 0, 1, int(sys.argv[1])), (6, 0, 0, 0x50001), (6, 0, 0, 0x7fff0000)]
code = ctypes.create_string_buffer(b''.join(struct.pack('HBBI', *line) for line in code))
libc, word = ctypes.CDLL(None), ctypes.c_ulong
assert libc.prctl(38, word(1), word(0), word(0), word(0)) == 0
assert libc.prctl(22, word(2), struct.pack('HP', 4, ctypes.addressof(code))) == 0
os.execv(sys.argv[2], sys.argv[2:])";

fn refusing(user: &User, call: libc::c_long, args: &[&str]) -> Command {
    let mut command = user.command("python3");
    command.args(["-c", REFUSE, &call.to_string(), &TOLLRUN, "run"]).args(args);
    command
}

#[test]
fn without_socket_calls_a_command_runs_and_times_out_as_ever() {
    for tier in TIERS.into_iter().filter(|tier| host_has(&[tier, "python3"])) {
        for call in [libc::SYS_sendto, libc::SYS_recvfrom] {
            let user = User::default();
            let run = |args: &[&str]| {
                user.done(&Ran::of(
                    refusing(&user, call, &["--json", "--sandbox", tier]).args(args),
                ))
            };
            run(&["--", "echo", "ran"]).prints("ran\n");
            assert_eq!(
                run(&["--timeout", "50ms", "--", "sleep", "100"]).text("outcome"),
                "timeout"
            );
        }
    }
}

#[test]
fn without_sendto_a_signal_still_ends_the_run() {
    if host_has(&["full", "python3"]) {
        let user = User::default();
        let args = ["--id", "x", "-c", "echo >up; sleep 100"];
        let mut host = refusing(&user, libc::SYS_sendto, &args).spawn().unwrap();
        eventually(|| !user.file("up").is_empty());
        user.outside(&format!("kill {}", host.id()));
        assert_eq!(host.wait().unwrap().signal(), Some(libc::SIGTERM));
    }
}

/// Whether any process has this user's home directory among its variables, as an init has.
fn has_processes(user: &User) -> bool {
    let home = format!("HOME={}\0", user.0.path("home").display());
    std::fs::read_dir("/proc").unwrap().flatten().any(|process| {
        let variables = std::fs::read(process.path().join("environ")).unwrap_or_default();
        String::from_utf8_lossy(&variables).contains(&home)
    })
}

#[test]
fn whichever_call_is_refused_the_run_ends_and_leaves_no_process() {
    let calls = [
        libc::SYS_clone,
        libc::SYS_close_range,
        libc::SYS_getrandom,
        libc::SYS_ioctl,
        libc::SYS_kill,
        libc::SYS_openat2,
        libc::SYS_pidfd_open,
        libc::SYS_pidfd_send_signal,
        libc::SYS_ppoll,
        libc::SYS_prctl,
        libc::SYS_process_vm_readv,
        libc::SYS_seccomp,
        libc::SYS_setsid,
        libc::SYS_signalfd4,
        libc::SYS_timerfd_create,
        libc::SYS_timerfd_settime,
        libc::SYS_wait4,
        libc::SYS_waitid,
    ];
    for tier in TIERS.into_iter().filter(|tier| host_has(&[tier, "python3"])).chain(["none"]) {
        for call in calls {
            let user = User::default();
            let args = ["--json", "--sandbox", tier, "--timeout", "2", "--", "true"];
            let mut host =
                refusing(&user, call, &args).env("TMPDIR", user.0.path("home")).spawn().unwrap();
            println!("{tier}, without call {call}");
            eventually(|| host.try_wait().unwrap().is_some());
            let ran = Ran::from(host.wait_with_output().unwrap());
            assert!(ran.json()["outcome"].is_string(), "{ran:?}");
            eventually(|| !has_processes(&user));
        }
    }
}

/// Docker 20.10's profile refuses that call.
#[test]
fn without_process_vm_readv_denials_are_reported_and_files_are_written() {
    for tier in TIERS.into_iter().filter(|tier| host_has(&[tier, "python3"])) {
        let user = User::default();
        let args = ["--json", "--sandbox", tier, "-c", "echo a >inside; touch ../outside"];
        let ran = Ran::of(&mut refusing(&user, libc::SYS_process_vm_readv, &args));
        user.done(&ran).fails_with(&["write outside allow_write"]);
        assert_eq!(user.file("inside"), "a\n");
    }
}

/// A run needs that call to take an earlier run's overlays over.
#[test]
fn without_fspick_each_run_of_a_session_still_has_its_caches() {
    if !host_has(&["full", "python3"]) {
        return;
    }
    let user = User::default();
    let args = ["--json", "--session", "dev", "-c", "echo -n x >>~/.cache/file; cat ~/.cache/file"];
    let runs = [(); 3].map(|()| Ran::of(&mut refusing(&user, libc::SYS_fspick, &args)));
    assert_eq!(user.script("$TOLLRUN session end dev").parts().0, 0);
    for (ran, expected) in runs.iter().zip(["x", "xx", "xxx"]) {
        user.done(ran).prints(expected);
    }
}
