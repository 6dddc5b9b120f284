//! The landlock tier's broker, under each version of Landlock at which it has other work to do.
//!
//! The programs beside this file check their own results, and print only what has gone wrong.

use std::io::ErrorKind::WouldBlock;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};
use std::process::{Command, Stdio};

use tollrun_completion::Exit;
use tollrun_policy::{Network, PathRule, Policy, Tier};
use tollrun_request::Request;
use tollrun_tests::{Scratch, host_has};

use crate::linux::host::{Host, LandlockVersion as Version};
use crate::linux::{Arc, Launch};

const PRELUDE: &str = include_str!("prelude.py");

/// Linux 6.1's, 6.12's and this kernel's own, each with and without reports.
fn variants() -> Vec<(Version, Policy)> {
    if !host_has(&["landlock", "python3"]) {
        return Vec::new();
    }
    let own = Version::of_this_kernel();
    let older = [Version::REFER, Version::SCOPES].into_iter().filter(|it| *it < own);
    let policy = |reports| Policy::default().with_tier(Tier::Landlock).with_report_denials(reports);
    older
        .chain([own])
        .flat_map(|version| [true, false].map(|reports| (version, policy(reports))))
        .collect()
}

/// Gives what the program has written to the file `printed`.
async fn python(
    scratch: &Scratch,
    landlock: Version,
    policy: Policy,
    program: &str,
    arguments: &[String],
) -> String {
    let about = format!("{landlock:?}, reports {}, {:?}", policy.report_denials(), policy.tier());
    let host = Host {
        home: Some(scratch.path("home")),
        landlock,
        ..Host::new(&scratch.path("state"), crate::Egress::new())
    };
    scratch.write("workspace/prelude.py", PRELUDE);
    let request = Request::argv(
        ["python3", "-c", program].into_iter().chain(arguments.iter().map(String::as_str)),
    );
    let request = scratch
        .env()
        .into_iter()
        .fold(request, |request, (name, value)| request.with_env(name, value));
    let launch = Launch::new(request, policy, scratch.path("workspace"));
    let mut child = Arc::new(host).spawn(launch).await.unwrap();
    let exit = child.wait().await.unwrap();
    child.finish().await;
    let printed = std::fs::read_to_string(scratch.path("workspace/printed")).unwrap_or_default();
    assert_eq!(exit, Exit::Code(0), "{about}: {printed}");
    printed
}

/// Root's command becomes another user there.
fn open_to_all() -> Scratch {
    let scratch = Scratch::default();
    assert!(
        Command::new("chmod").args(["-R", "755"]).arg(scratch.path("")).status().unwrap().success()
    );
    scratch
}

#[tokio::test]
async fn calls_on_files_give_what_they_give_without_a_sandbox() {
    let program = include_str!("files.py");
    for (version, policy) in variants() {
        let bare = open_to_all();
        bare.write("workspace/prelude.py", PRELUDE);
        let mut command = Command::new("python3");
        command.args(["-c", program]).envs(bare.env()).env("TMPDIR", bare.path("home"));
        assert!(command.current_dir(bare.path("workspace")).status().unwrap().success());
        let expected = std::fs::read_to_string(bare.path("workspace/printed")).unwrap();
        let seen = python(&open_to_all(), version, policy, program, &[]).await;
        assert!(expected.lines().count() > 50);
        for (seen, expected) in seen.lines().zip(expected.lines()) {
            assert_eq!(seen, expected, "{version:?}");
        }
        assert_eq!(seen.lines().count(), expected.lines().count(), "{version:?}");
    }
}

#[tokio::test]
async fn protected_paths_hold_against_links_renames_and_races() {
    for (version, policy) in variants() {
        let scratch = Scratch::default();
        for file in ["workspace/.git/config", "workspace/.git/hooks/old", "workspace/a/kept", "out"]
        {
            scratch.write(file, "before");
        }
        let state = || {
            let mut find = Command::new("find");
            find.args([
                ".git/config",
                ".git/hooks",
                "a/kept",
                "../out",
                "-printf",
                "%p %m %s %n %C@\n",
            ]);
            String::from_utf8(find.current_dir(scratch.path("workspace")).output().unwrap().stdout)
                .unwrap()
        };
        let (before, policy) = (state(), policy.with_paths(PathRule::DenyWrite, ["a/kept"]));
        python(&scratch, version, policy, include_str!("protected.py"), &[]).await;
        assert_eq!((state(), before.lines().count()), (before.clone(), 5), "{version:?}");
    }
}

#[tokio::test]
async fn its_own_servers_work_and_the_hosts_get_nothing() {
    for (version, policy) in variants() {
        let scratch = Scratch::default();
        let (tcp, udp) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
        let name = scratch.path("abstract").display().to_string();
        let named = ["host.sock", "workspace/host.sock"]
            .map(|it| UnixListener::bind(scratch.path(it)).unwrap());
        let nameless =
            UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
        let datagrams = UnixDatagram::bind(scratch.path("datagrams.sock")).unwrap();
        let [tcp_port, udp_port] =
            [tcp.local_addr(), udp.local_addr()].map(|it| it.unwrap().port().to_string());

        python(&scratch, version, policy, include_str!("sockets.py"), &[tcp_port, udp_port, name])
            .await;

        tcp.set_nonblocking(true)
            .and(udp.set_nonblocking(true))
            .and(datagrams.set_nonblocking(true))
            .unwrap();
        let mut errors =
            vec![tcp.accept().err(), udp.recv(&mut [0]).err(), datagrams.recv(&mut [0]).err()];
        errors.extend(
            named
                .iter()
                .chain([&nameless])
                .map(|it| it.set_nonblocking(true).and_then(|()| it.accept()).err()),
        );
        assert!(
            errors.iter().all(|it| it.as_ref().is_some_and(|it| it.kind() == WouldBlock)),
            "{version:?} {errors:?}"
        );
    }
}

#[tokio::test]
async fn with_the_hosts_network_its_ports_are_open_and_its_unix_sockets_are_not() {
    let program = "import sys
from socket import *
from prelude import *
tcp, udp = ((LOCAL, int(port)) for port in sys.argv[1:])
create_connection(tcp)
socket(AF_INET, SOCK_DGRAM).sendto(b'x', udp)
refused(lambda: socket(AF_UNIX).connect('../host.sock'))";
    for (version, policy) in variants() {
        let (scratch, mut network) = (Scratch::default(), Network::default());
        network.unrestricted = true;
        let (tcp, udp) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
        let _unix = UnixListener::bind(scratch.path("host.sock")).unwrap();
        let ports = [tcp.local_addr(), udp.local_addr()].map(|it| it.unwrap().port().to_string());
        python(&scratch, version, policy.with_network(network), program, &ports).await;
        assert_eq!(udp.recv(&mut [0; 8]).unwrap(), 1);
    }
}

/// It has a process group, a terminal and a shared segment, and prints the last two.
const STRANGER: &str = "import ctypes, os
os.setpgid(0, 0)
libc = ctypes.CDLL(None)
segment = libc.shmget(0, 4096, 0o600)
libc.shmat(segment, None, 0), libc.shmctl(segment, 0, None)
print(os.ttyname(os.openpty()[1]), segment, flush=True)
input()";

#[tokio::test]
async fn its_own_processes_terminals_and_segments_are_in_reach_and_the_hosts_are_not() {
    for (version, policy) in variants() {
        let mut host = Command::new("python3");
        let mut host = host
            .args(["-c", STRANGER])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let its = BufReader::new(host.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let arguments: Vec<String> =
            format!("{} {its}", host.id()).split(' ').map(Into::into).collect();
        let segment =
            python(&Scratch::default(), version, policy, include_str!("processes.py"), &arguments)
                .await;
        writeln!(host.stdin.take().unwrap()).unwrap();
        assert!(host.wait().unwrap().success());
        let left = std::fs::read_to_string("/proc/sysvipc/shm").unwrap();
        assert!(
            !left.lines().any(|line| line.split_whitespace().nth(1) == Some(segment.trim())),
            "{left}"
        );
    }
}
