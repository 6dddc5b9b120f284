//! What signals to tollrun do to its run.

use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Child;

use nix::sys::signal::Signal::{self, SIGHUP, SIGINT, SIGKILL, SIGQUIT, SIGTERM};
use nix::unistd::Pid;
use serde_json::json;
use tollrun_tests::{eventually, is_alive};

use crate::{Ran, User, next_line};

fn send(child: &Child, signal: Signal) {
    nix::sys::signal::kill(Pid::from_raw(child.id().try_into().unwrap()), signal).unwrap();
}

#[test]
fn a_signal_cancels_settles_and_leaves_no_process() {
    for (signal, status) in [(SIGHUP, 129), (SIGINT, 130), (SIGQUIT, 131), (SIGTERM, 143)] {
        let user = User::default();
        let text = "sleep 60 & echo $! >pid.new; mv pid.new pid; wait";
        let child = user.tollrun(&["--json", "-c", text]).spawn().unwrap();
        eventually(|| user.0.path("workspace/pid").exists());
        send(&child, signal);

        let ran = Ran::from(child.wait_with_output().unwrap());
        assert_eq!(ran.status, status);
        assert_eq!(
            json!([ran.json()["outcome"], ran.json()["killedBy"]]),
            json!(["cancelled", "SIGTERM"])
        );
        assert!(!is_alive(&std::fs::read_to_string(user.0.path("workspace/pid")).unwrap()));
    }
}

#[test]
fn a_second_signal_kills_at_once() {
    let user = User::default();
    // Left its grace, this would exit with 7.
    let text = "trap 'echo term; sleep 1.9; exit 7' TERM; echo ready; sleep 60 & wait";
    let mut child = user.tollrun(&["--json-file", "../done", "-c", text]).spawn().unwrap();
    assert_eq!(next_line(&mut child), "ready\n");
    send(&child, SIGTERM);
    assert_eq!(next_line(&mut child), "term\n");
    send(&child, SIGINT);

    assert_eq!(child.wait().unwrap().code(), Some(143));
    assert_eq!(user.json_file("done")["killedBy"], "SIGKILL");
}

#[test]
fn a_reader_that_leaves_ends_the_run_quietly() {
    let user = User::default();
    let ran = user.script("run --json-file ../done -- yes | head -1; exit ${PIPESTATUS[0]}");
    assert_eq!(ran.parts(), (141, "y\n", ""));
    assert_eq!(user.json_file("done")["outcome"], "cancelled");
}

#[test]
fn a_stalled_reader_holds_up_neither_a_timeout_nor_a_signal() {
    let user = User::default();
    let mut timed = user.tollrun(&["--timeout", "300ms", "-c", "yes & yes >&2"]).spawn().unwrap();
    assert_eq!(timed.wait().unwrap().code(), Some(124));

    let mut child = user
        .tollrun(&["--json-file", "../done", "--", "head", "-c", "70000", "/dev/zero"])
        .spawn()
        .unwrap();
    eventually(|| user.0.path("done").metadata().is_ok_and(|file| file.len() > 0));
    send(&child, SIGTERM);
    assert_eq!(child.wait().unwrap().code(), Some(143));
    assert_eq!(user.stored(&user.json_file("done")).len(), 70_000);
}

#[test]
fn a_slow_reader_gets_everything() {
    let ran = User::default().script("run -- head -c 70000 /dev/zero | { sleep 1.5; wc -c; }");
    assert_eq!(ran.parts(), (0, "70000\n", ""));
}

#[test]
fn one_signal_is_enough_when_nobody_reads_the_completion() {
    let user = User::default();
    let text = "seq 100000; touch ready; sleep 60";
    let mut child = user.tollrun(&["--json", "--tail", "500000", "-c", text]).spawn().unwrap();
    eventually(|| user.0.path("workspace/ready").exists());
    send(&child, SIGTERM);
    assert_eq!(child.wait().unwrap().code(), Some(125));
}

#[test]
fn streams_in_non_blocking_mode_lose_nothing() {
    let ((stdin, mut input), (stdout, mut output)) = (non_blocking_pair(), non_blocking_pair());
    let user = User::default();
    let mut command = user.tollrun(&["--stdin", "-c", "touch ready; read n; head -c $n /dev/zero"]);
    let mut child = command.stdin(stdin).stdout(stdout).spawn().unwrap();
    drop(command);
    eventually(|| user.0.path("workspace/ready").exists());
    input.write_all(b"3000000\n").unwrap();
    drop(input);
    // More than the socket takes has been written, so tollrun has met a full one.
    let spool = || std::fs::read_dir(user.0.path("state/spool")).unwrap().flatten();
    eventually(|| spool().any(|file| file.metadata().unwrap().len() > 250_000));
    assert_eq!(io::copy(&mut output, &mut io::sink()).unwrap(), 3_000_000);
    assert!(child.wait().unwrap().success());
}

fn non_blocking_pair() -> (OwnedFd, UnixStream) {
    let (theirs, ours) = UnixStream::pair().unwrap();
    theirs.set_nonblocking(true).unwrap();
    (theirs.into(), ours)
}

#[test]
fn stored_output_survives_the_death_of_tollrun() {
    let user = User::default();
    // `cat` ends when its input closes with tollrun.
    let mut command = user.tollrun(&["--stdin", "-c", "echo precious; cat"]);
    let mut child = command.stdin(std::process::Stdio::piped()).spawn().unwrap();
    assert_eq!(next_line(&mut child), "precious\n");
    send(&child, SIGKILL);
    child.wait().unwrap();
    assert_eq!(
        user.script("cd $TOLLRUN_STATE_DIR/spool; cat $(ls | grep -v streams)").stdout,
        "precious\n"
    );
}

#[test]
fn signals_that_the_caller_ignored_do_no_harm() {
    let text = "trap '' CHLD TERM; exec $TOLLRUN run --sandbox none -c 'kill -TERM $$'";
    assert_eq!(User::default().script(text).parts(), (143, "", "tollrun: killed by SIGTERM\n"));
}
