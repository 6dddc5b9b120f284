//! What the policy's `[network]` opens.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::unix::net::UnixListener;
use std::thread;

use tollrun_tests::host_has;

use super::TIERS;
use crate::{Ran, User, next_line};

fn server(requests: usize) -> u16 {
    serve(b"from the host".to_vec(), requests)
}

/// Answers so many requests with this body, on a thread.
pub(super) fn serve(body: Vec<u8>, requests: usize) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        for mut client in listener.incoming().flatten().take(requests) {
            assert!(client.read(&mut [0; 4096]).unwrap() > 0);
            client.write_all(&[b"HTTP/1.0 200 OK\r\n\r\n", &body[..]].concat()).unwrap();
        }
    });
    port
}

#[test]
fn each_way_of_naming_the_hosts_server_reaches_it() {
    for tier in TIERS.into_iter().filter(|tier| host_has(&[tier, "curl"])) {
        let user = User::default();
        for rule in [
            "host_ports = [PORT]",
            "allowed_domains = ['LocalHost:PORT']",
            "allowed_domains = ['127.0.0.1']",
            "unrestricted = true",
        ] {
            let port = server(2).to_string();
            user.policy(&format!("network.{}", rule.replace("PORT", &port)));
            let text = format!("curl -sS localhost:{port} 127.0.0.1:{port}");
            user.in_tier(tier, &text).prints("from the hostfrom the host");
        }
    }
}

#[test]
fn a_wildcard_or_a_denial_keeps_the_hosts_server_closed() {
    for tier in TIERS.into_iter().filter(|tier| host_has(&[tier, "curl"])) {
        let (user, port) = (User::default(), server(1));
        let text = format!("curl -4f --noproxy '' localhost:{port}");
        user.policy("network.allowed_domains = ['*']");
        user.in_tier(tier, &text)
            .fails_with(&[&format!("connect localhost:{port} allowed_domains")]);
        user.policy(&format!(
            "[network]\nallowed_domains = ['localhost']\ndenied_domains = ['127.0.0.1:{port}']"
        ));
        user.in_tier(tier, &text)
            .fails_with(&[&format!("connect localhost:{port} denied_domains")]);
        user.policy(&format!("[network]\nhost_ports = [{port}]\ndenied_domains = ['localhost']"));
        user.in_tier(tier, &text).fails_with(&[&format!("connect 127.0.0.1:{port} host_ports")]);
    }
}

#[test]
fn what_a_command_sent_before_it_ended_arrives_or_is_reported() {
    if !host_has(&["full"]) {
        return;
    }
    let (user, server) = (User::default(), TcpListener::bind("127.0.0.1:0").unwrap());
    let port = server.local_addr().unwrap().port();
    user.policy(&format!("network.host_ports = [{port}]"));
    user.sandboxed(&format!("for i in $(seq 100); do echo hello >/dev/tcp/127.0.0.1/{port}; done"))
        .prints("");
    for client in server.incoming().take(100) {
        assert_eq!(std::io::read_to_string(client.unwrap()).unwrap(), "hello\n");
    }

    let done = user.sandboxed(&format!("timeout 0.5 yes >/dev/tcp/127.0.0.1/{port}"));
    assert!(done.list("diagnostics")[0].contains("1 connections were reset"), "{done:?}");
    std::io::read_to_string(server.accept().unwrap().0).unwrap_err();
}

#[test]
fn connections_past_the_hosts_descriptors_wait() {
    if !host_has(&["full"]) {
        return;
    }
    let (user, ports) = (User::default(), [server(60), server(60)]);
    user.policy(&format!("network.host_ports = {ports:?}"));
    let text = format!(
        "for p in {} {}; do for i in $(seq 60); do
             (exec 3<>/dev/tcp/127.0.0.1/$p; sleep 0.3; echo >&3; grep -c host <&3) & done; done | grep -c 1",
        ports[0], ports[1]
    );
    user.0.write("workspace/crowd", text);
    assert_eq!(user.outside("ulimit -n 120; $TOLLRUN run -- bash crowd"), "120\n");
}

#[test]
fn without_an_allowed_domain_there_is_no_proxy() {
    if host_has(&["full"]) {
        User::default().sandboxed("env | grep -i _proxy; tail -n +2 /proc/net/tcp").prints("");
    }
}

#[test]
fn the_hosts_proxy_is_taken_from_its_environment_and_stays_unseen() {
    for tier in TIERS.into_iter().filter(|tier| host_has(&[tier, "curl"])) {
        let (user, port) = (User::default(), server(1));
        user.policy(&format!("network.allowed_domains = ['127.0.0.2:{port}']"));
        let mut command = user.confined(&[
            "--sandbox",
            tier,
            "--json",
            "-c",
            &format!("curl -s 127.0.0.2:{port}; env | grep word; :"),
        ]);
        command.env("http_proxy", format!("http://user:word@127.0.0.1:{port}"));
        user.done(&Ran::of(&mut command)).prints("from the host");
    }
}

#[test]
fn a_published_port_is_on_the_hosts_loopback_only_and_while_the_run_lasts() {
    if !host_has(&["full", "python3"]) {
        return;
    }
    let (user, taken) = (User::default(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = taken.local_addr().unwrap();
    let port = address.port();
    user.policy(&format!("network.publish_ports = [{port}]"));
    let done = user.sandboxed("touch ran");
    assert!(
        done.text("reason").contains(&format!("{port}, which cannot be opened: Address"))
            && done.text("reason").contains("in use"),
        "{done:?}"
    );
    drop(taken);

    let program = format!(
        "import socket; s = socket.create_server(('::1', {port}), family=socket.AF_INET6); print(flush=True)
c = s.accept()[0]; c.sendall(c.makefile('rb').read().upper())"
    );
    let mut run = user.confined(&["--", "python3", "-c", &program]).spawn().unwrap();
    next_line(&mut run);
    let _not_on_every_address = TcpListener::bind(("127.0.0.2", port)).unwrap();
    let mut client = TcpStream::connect(address).unwrap();
    client.write_all(b"hello").unwrap();
    client.shutdown(Shutdown::Write).unwrap();
    assert_eq!(std::io::read_to_string(client).unwrap(), "HELLO");
    assert!(run.wait().unwrap().success() && user.outside("ls").is_empty());
    TcpListener::bind(address).unwrap();
}

#[test]
fn only_a_listed_unix_socket_can_be_used() {
    for tier in TIERS.into_iter().filter(|tier| host_has(&[tier, "python3"])) {
        let user = User::default();
        user.outside("mkdir ../home/.gnupg ../run; echo key >../home/.gnupg/key");
        let paths = ["home/.gnupg/agent", "run/a", "other"];
        let _servers = paths.map(|path| UnixListener::bind(user.0.path(path)).unwrap());
        user.policy("network.unix_sockets = ['~/.gnupg/agent', '../run']");
        let run = |text: &str| user.sandboxed_with(&["--sandbox", tier], text);
        let [agent, in_a_directory, other] = paths.map(|path| {
            run(&format!(
                "python3 -c 'import socket as s; s.socket(s.AF_UNIX).connect(\"../{path}\")'"
            ))
        });
        agent.prints("");
        in_a_directory.prints("");
        other.fails_with(&["connect other unix_sockets"]);
        run("cat ~/.gnupg/key").fails_with(&["read home/.gnupg/key deny_read"]);
    }
}

#[test]
fn what_a_tier_cannot_enforce_is_refused() {
    if !host_has(&["full"]) {
        return;
    }
    let user = User::default();
    for (tier, rules, complaint) in [
        ("none", "presets = ['npm']", "without a sandbox"),
        ("full", "unrestricted = true\ndenied_domains = ['a.test']", "remove one of the two"),
    ] {
        user.policy(&format!("[network]\n{rules}"));
        user.sandboxed_with(&["--sandbox", tier], "true").is_denied(complaint);
    }
}
