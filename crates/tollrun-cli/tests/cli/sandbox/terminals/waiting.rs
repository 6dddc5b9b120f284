//! `waitingForInput`, and the conditions of `tollrun wait`.

use std::net::TcpListener;

use tollrun_tests::host_has;

use super::{Talk, everywhere};
use crate::User;

#[test]
fn a_command_that_reads_is_waiting_until_it_is_answered() {
    for mut flags in everywhere() {
        flags.push("");
        for kind in ["--tty", "--open-stdin"] {
            *flags.last_mut().unwrap() = kind;
            let text = "echo first; read a; echo second $a; sleep 600";
            let talk = Talk::start(User::default(), &flags, text);
            assert_eq!(talk.ready().record()["waitingForInput"], true, "{flags:?}");
            assert_eq!(talk.user.records()[0]["waitingForInput"], true);
            talk.shows("first").send(&["x\n"]).until(&["--for", "second x"]);
            assert!(talk.record()["waitingForInput"].is_null(), "{flags:?}");
        }
    }
}

#[test]
fn each_way_of_blocking_on_the_input_counts_and_no_other_wait_does() {
    if !host_has(&["python3"]) {
        return;
    }
    let waits = [
        "os.readv(F, [bytearray(1)])",
        "select.select([F], [], [])",
        "while True: select.select([F], [], [], 0.05)",
        "p = select.poll(); p.register(F, select.POLLIN); p.poll()",
        "e = select.epoll(); e.register(F, select.EPOLLIN); e.poll()",
        "e = select.epoll(); e.register(F, select.EPOLLIN); select.select([e], [], [])",
        "threading.Thread(target=os.read, args=(F, 1)).start()",
    ];
    let on = |descriptor: &str| waits.map(|wait| wait.replace('F', descriptor));
    let others =
        ["time.sleep(600)", "while True: pass", "os.kill(0, signal.SIGSTOP)"].map(str::to_owned);
    let not_waiting = on("pair[0].fileno()").into_iter().chain(others).map(|it| (it, false));
    for (wait, is_waiting) in on("os.dup(0)").into_iter().map(|it| (it, true)).chain(not_waiting) {
        for kind in ["--tty", "--open-stdin"] {
            let user = User::default();
            let start =
                "import os, select, signal, socket, threading, time\npair = socket.socketpair()";
            user.0.write("workspace/a.py", format!("{start}\nprint('Name?', flush=True)\n{wait}"));
            let talk = Talk::start(user, &[kind], "python3 a.py");
            talk.until(&["--for", "Name"]);
            let timeout = if is_waiting { "30" } else { "100ms" };
            let waited = talk.user.verb(&["wait", "it", "--input", "--timeout", timeout]);
            assert_eq!(waited.status, if is_waiting { 0 } else { 124 }, "{kind} {wait}");
            // A record is one look, which may fall between two calls of a program that polls.
            let is_seen_waiting = || talk.record()["waitingForInput"] == true;
            if is_waiting {
                tollrun_tests::eventually(is_seen_waiting);
            } else {
                assert!(!is_seen_waiting(), "{kind} {wait}");
            }
        }
    }
}

#[test]
fn a_program_that_may_not_be_traced_is_still_seen_to_read_its_terminal() {
    if !host_has(&["python3"]) {
        return;
    }
    let user = User::default();
    // The call is `prctl(PR_SET_DUMPABLE, 0)`, which `ssh` makes too.
    user.0.write("workspace/a.py", "import ctypes\nctypes.CDLL(None).prctl(4, 0)\nprint(input())");
    let talk = Talk::start(user, &["--tty", "--sandbox", "none"], "python3 a.py");
    talk.ready().send(&["a\n"]).end().prints("a\na\n");
}

#[test]
fn a_pattern_is_looked_for_since_the_last_send() {
    let text = r"printf '\033[1mone\033[m> '; read a; printf 'two> '; read a; echo three";
    let talk = Talk::with(User::default(), text);
    let wait = |pattern: &str, timeout: &str| {
        let waited =
            talk.user.verb(&["wait", "it", "--json", "--for", pattern, "--timeout", timeout]);
        (waited.status, waited.stdout.contains(r#""outcome":"running""#))
    };
    assert_eq!(wait("^one> $", "30"), (0, true));
    talk.send(&["\n"]);
    assert_eq!([wait("two", "30"), wait("one", "50ms")], [(0, true), (124, true)]);
    talk.send(&["\n"]).succeeds();
    assert_eq!([wait("three", "30"), wait("two", "30")], [(0, false), (1, false)]);
    assert_eq!(wait("(", "30").0, 125);

    talk.user.run(&["--id", "failed", "-c", "printf 'plain\\rover'; exit 3"]);
    let status = |pattern| talk.user.verb(&["wait", "failed", "--for", pattern]).status;
    assert_eq!([status("plain"), status("other")], [0, 3]);
}

#[test]
fn only_the_runs_own_listener_ends_a_wait_for_a_port() {
    if !host_has(&["python3"]) {
        return;
    }
    for flags in everywhere() {
        let (user, others) = (User::default(), TcpListener::bind("127.0.0.1:0").unwrap());
        let server = "import socket\ns = socket.create_server(('127.0.0.1', 0))\n\
            print(s.getsockname()[1], flush=True)\ns.accept()";
        user.0.write("workspace/server.py", server);
        let is_a_job = flags.contains(&"--session");
        let talk = Talk::start(
            user,
            &flags,
            if is_a_job { "python3 server.py >port &" } else { "python3 server.py >port" },
        );
        let id = if is_a_job { talk.end().text("background").to_owned() } else { "it".to_owned() };
        tollrun_tests::eventually(|| talk.user.file("port").ends_with('\n'));

        let wait = |port: &str, timeout| {
            talk.user.verb(&["wait", &id, "--port", port, "--timeout", timeout]).status
        };
        assert_eq!(wait(talk.user.file("port").trim(), "30"), 0, "{flags:?}");
        assert_eq!(
            wait(&others.local_addr().unwrap().port().to_string(), "60ms"),
            124,
            "{flags:?}"
        );
        talk.user.verb(&["kill", &id]);
        assert_eq!(wait("1", "30"), 130);
    }
}
