//! What of the host is out of reach: its servers, sockets, processes and scratch space.

use std::net::TcpListener;
use std::os::unix::net::UnixListener;
use std::process::Stdio;

use tollrun_tests::{Scratch, host_has};

use super::TIERS;
use crate::User;

#[test]
fn the_hosts_loopback_server_is_refused_and_reported() {
    for tier in TIERS.into_iter().filter(|tier| host_has(&[tier])) {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = server.local_addr().unwrap().port();
        let denial = format!("connect 127.0.0.1:{port} host_ports");
        let text = format!("echo >/dev/tcp/127.0.0.1/{port}");
        User::default().sandboxed_with(&["--sandbox", tier], &text).fails_with(&[&denial]);
        server.set_nonblocking(true).unwrap();
        server.accept().unwrap_err();
    }
}

#[test]
fn waiting_for_its_own_server_on_a_port_that_the_host_uses_too_is_no_denial() {
    if host_has(&["full", "python3"]) {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = server.local_addr().unwrap().port();
        let text = format!(
            "python3 -c 'import socket as s; at = (\"127.0.0.1\", {port})
assert s.socket().connect_ex(at); own = s.create_server(at); s.create_connection(at)'"
        );
        User::default().sandboxed(&text).prints("");

        let text = format!(
            "python3 -c 'import socket as s; own = s.create_server((\"127.0.0.1\", 0))
s.create_connection(own.getsockname()); s.create_connection((\"127.0.0.1\", {port}))'"
        );
        User::default()
            .sandboxed(&text)
            .fails_with(&[&format!("connect 127.0.0.1:{port} host_ports")]);
    }
}

#[test]
fn the_hosts_unix_sockets_are_refused_even_in_the_workspace() {
    for tier in TIERS.into_iter().filter(|tier| host_has(&[tier, "python3"])) {
        let user = User::default();
        for path in ["agent.sock", "workspace/agent.sock"] {
            let _server = UnixListener::bind(user.0.path(path)).unwrap();
            let text = format!(
                "python3 -c 'import socket as s; s.socket(s.AF_UNIX).connect(\"../{path}\")'"
            );
            for reports in [true, false] {
                user.policy(&format!("sandbox.report_denials = {reports}"));
                user.in_tier(tier, &text)
                    .fails_with(&[&*format!("connect {path} unix_sockets")][..reports.into()]);
            }
        }
    }
}

#[test]
fn a_dead_socket_in_the_workspace_is_no_denial() {
    for tier in TIERS.into_iter().filter(|tier| host_has(&[tier, "python3"])) {
        let user = User::default();
        drop(UnixListener::bind(user.0.path("workspace/dead")).unwrap());
        let text =
            "python3 -c 'import socket as s; print(s.socket(s.AF_UNIX).connect_ex(\"dead\"))'";
        user.sandboxed_with(&["--sandbox", tier], text).prints("111\n");
    }
}

#[test]
fn the_hosts_processes_cannot_be_signalled_or_read() {
    for tier in TIERS.into_iter().filter(|tier| host_has(&[tier])) {
        let user = User::default();
        let mut other = user.command("cat").stdin(Stdio::piped()).spawn().unwrap();
        let pid = other.id();
        // The parent is init, whose memory is the host's.
        let text = format!("kill -0 {pid} && echo signalled; cat /proc/{{{pid},$PPID}}/environ");
        let done = user.sandboxed_with(&["--sandbox", tier], &text);
        let (tail, unenforced) = (done.fails_with(&[]).text("tail"), done.list("unenforced"));
        assert_eq!(tail.contains("signalled"), unenforced.contains(&"signals"), "{done:?}");
        assert!(!tail.contains("PATH="), "{done:?}");
        assert!(other.wait().unwrap().success());
    }
}

#[test]
fn scratch_space_is_private_and_dev_is_minimal() {
    if !host_has(&["full"]) {
        return;
    }
    let (user, unrelated) = (User::default(), tempfile::tempdir_in("/tmp").unwrap());
    let name = unrelated.path().display();
    user.sandboxed(&format!("mkdir {name} && echo >{name}/file && echo >/dev/shm/own")).prints("");
    assert!(!unrelated.path().join("file").exists());
    user.sandboxed("ls /dev/shm; echo $(ls /dev /dev/pts)").prints(
        "/dev: fd full null ptmx pts random shm stderr stdin stdout tty urandom zero /dev/pts: ptmx\n",
    );
    // Each would change the host's own file, to the mode that it has.
    user.sandboxed("chmod 666 /dev/null || chmod 666 /dev/stdin || read </dev/tty").fails_with(&[]);
}

#[test]
fn a_program_in_the_hosts_tmp_still_runs() {
    if host_has(&["full"]) {
        let (user, tools) = (User::default(), Scratch::default());
        let tool = tools.path("tool").display().to_string();
        user.outside(&format!("printf '#!/bin/sh\\necho ran' >{tool}; chmod +x {tool}"));
        user.done(&crate::Ran::of(&mut user.confined(&["--json", "--", &tool]))).prints("ran\n");
    }
}

#[test]
fn the_calls_that_undo_a_sandbox_are_refused() {
    use nix::libc::*;
    // Each has arguments with which it would do nothing if it were let through.
    let calls: [&[c_long]; 14] = [
        &[SYS_mount],
        &[SYS_umount2],
        &[SYS_open_tree],
        &[SYS_mount_setattr],
        &[SYS_setns, -1],
        &[SYS_unshare, 0x1000_0001],
        &[SYS_keyctl, -1],
        &[SYS_bpf, -1],
        &[SYS_ioctl, -1, 0x5412],
        &[SYS_prlimit64, -1, 0, 1],
        &[SYS_clone3],
        &[SYS_io_uring_setup],
        &[0x4000_0027],
        &[SYS_socket, AF_VSOCK.into(), 99],
    ];
    let program = &format!(
        "import ctypes, errno
libc = ctypes.CDLL(None, use_errno=True)
for call in {calls:?}:
    libc.syscall(*map(ctypes.c_long, call + [0] * 6))
    print(errno.errorcode[ctypes.get_errno()], end=' ')"
    );
    for tier in TIERS.into_iter().filter(|tier| host_has(&[tier, "python3"])) {
        let user = User::default();
        user.0.write("workspace/calls.py", program);
        user.sandboxed_with(
            &["--sandbox", tier],
            "python3 calls.py; grep NoNewPrivs /proc/self/status",
        )
        .prints(&format!(
            "{}{}EAFNOSUPPORT NoNewPrivs:\t1\n",
            "EPERM ".repeat(10),
            "ENOSYS ".repeat(3)
        ));
    }
}

#[test]
fn a_device_of_the_host_cannot_be_controlled() {
    if host_has(&["landlock", "python3"]) {
        // Mode 3 opens for neither reading nor writing. The request only asks a terminal's number.
        let text = "python3 -c 'import fcntl, os; fcntl.ioctl(os.open(\"/dev/ptmx\", 3), 0x80045430, bytes(4))'";
        let done = User::default().sandboxed_with(&["--sandbox", "landlock"], text);
        assert!(done.text("tail").contains("PermissionError"), "{done:?}");
    }
}

#[test]
fn a_command_inherits_no_descriptor_and_no_signal_state() {
    for tier in TIERS.into_iter().filter(|tier| host_has(&[tier])) {
        let user = User::default();
        let run = format!("$TOLLRUN run --sandbox {tier} --");
        let text = format!(
            "trap '' USR1; exec 7</; {run} ls /proc/self/fd; {run} grep -E 'Sig[BI]' /proc/self/status"
        );
        let none = "\t0000000000000000\n";
        assert_eq!(user.outside(&text), format!("0\n1\n2\n3\nSigBlk:{none}SigIgn:{none}"));
    }
}

#[test]
fn the_landlock_tiers_temporary_directory_is_private() {
    if host_has(&["landlock"]) {
        User::default()
            .sandboxed_with(&["--sandbox", "landlock"], "stat -c %a $TMPDIR")
            .prints("700\n");
    }
}

#[test]
fn a_store_that_a_link_has_moved_out_of_the_state_directory_is_hidden() {
    for tier in TIERS.into_iter().filter(|tier| host_has(&[tier])) {
        let user = User::default();
        user.outside("mkdir ../state ../disk; ln -s ../disk ../state/spool");
        user.sandboxed_with(&["--sandbox", tier], "cat ../disk/.format")
            .fails_with(&["read disk/.format deny_read"]);
    }
}
