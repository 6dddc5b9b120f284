//! The proxy, between raw clients and servers on loopback.
#![cfg(test)]

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tollrun_egress::{Authority, Egress, NameServer, Proxy, ProxyOptions, Roots, Token};
use tollrun_policy::Network;

const ESTABLISHED: &str = "HTTP/1.1 200 OK\r\n\r\n";

async fn listen() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

/// Every name leads to loopback.
fn egress() -> Egress {
    Egress::new()
        .with_upstream(None)
        .with_resolver(|_: &str| Ok(vec![IpAddr::from([127, 0, 0, 1])]))
}

async fn proxy(egress: &Egress, allowed: &[&str]) -> Proxy {
    let mut network = Network::default();
    network.allowed_domains = allowed.iter().map(|it| it.parse().unwrap()).collect();
    network.denied_domains.push("no.test".parse().unwrap());
    egress.serve(&network, listen().await.0).unwrap()
}

/// Once a client has finished, it gets what it sent.
async fn echo() -> u16 {
    let (listener, port) = listen().await;
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            let heard = rest(&mut client).await;
            client.write_all(heard.as_bytes()).await.unwrap();
        }
    });
    port
}

/// Answers each request with that request's head.
async fn mirror() -> u16 {
    let (listener, port) = listen().await;
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            let head = head(&mut client).await;
            let answer = format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{head}", head.len());
            client.write_all(answer.as_bytes()).await.unwrap();
        }
    });
    port
}

async fn head(stream: &mut TcpStream) -> String {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        head.push(stream.read_u8().await.unwrap().into());
    }
    head
}

/// All that comes until the end or a reset.
async fn rest(stream: &mut TcpStream) -> String {
    let mut bytes = Vec::new();
    drop(stream.read_to_end(&mut bytes).await);
    String::from_utf8_lossy(&bytes).into_owned()
}

async fn send(proxy: &Proxy, bytes: impl AsRef<[u8]>) -> TcpStream {
    let mut client = TcpStream::connect(proxy.address()).await.unwrap();
    drop(client.write_all(bytes.as_ref()).await);
    client
}

/// Sends, closes that half, and reads the other to its end.
async fn ask(proxy: &Proxy, bytes: impl AsRef<[u8]>) -> String {
    let mut client = send(proxy, bytes).await;
    drop(client.shutdown().await);
    rest(&mut client).await
}

fn connect(host: &str, port: u16) -> String {
    format!("CONNECT {host}:{port} HTTP/1.1\r\n\r\n")
}

fn socks(command: u8, host: &str, port: u16) -> Vec<u8> {
    let length = host.len().try_into().unwrap();
    [&[5, 1, 0, 5, command, 0, 3, length], host.as_bytes(), &port.to_be_bytes()].concat()
}

fn denials(proxy: &Proxy) -> Vec<String> {
    proxy.denials().iter().map(|it| format!("{} {} {}", it.target, it.rule, it.count)).collect()
}

#[tokio::test]
async fn tunnels_keep_early_bytes_and_half_closes() {
    let (port, proxy) = (echo().await, proxy(&egress(), &["*.test", "localhost"]).await);
    assert_eq!(
        ask(&proxy, connect("A.test.", port) + "hello").await,
        format!("{ESTABLISHED}hello")
    );
    let answer = ask(&proxy, [&socks(1, "a.test", port), &b"hello"[..]].concat()).await;
    assert!(answer.starts_with("\x05\0\x05\0") && answer.ends_with("hello"), "{answer:?}");
    assert!(proxy.denials().is_empty() && proxy.notes().is_empty());
}

#[tokio::test]
async fn a_refusal_names_its_rule_and_looks_nothing_up() {
    let lookups = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&lookups);
    let egress = egress().with_resolver(move |_: &str| {
        counter.fetch_add(1, Ordering::Relaxed);
        Ok(vec![IpAddr::from([127, 0, 0, 1])])
    });
    let ((server, port), proxy) = (listen().await, proxy(&egress, &["*.test"]).await);
    for (host, complaint) in [
        ("other", "is not in network.allowed_domains"),
        ("no.test", "is in network.denied_domains"),
        ("a.test", "leads to 127.0.0.1, which is not public"),
    ] {
        let status = format!("HTTP/1.1 403 tollrun: {host}:{port} {complaint}");
        for request in [connect(host, port), format!("GET http://{host}:{port}/ HTTP/1.1\r\n\r\n")]
        {
            let answer = ask(&proxy, request).await;
            assert!(answer.starts_with(&status), "{answer}");
        }
        assert!(ask(&proxy, socks(1, host, port)).await.starts_with("\x05\0\x05\x02"));
    }
    let expected = [("other", "allowed"), ("no.test", "denied"), ("a.test", "allowed")];
    assert_eq!(
        denials(&proxy),
        expected.map(|(host, it)| format!("{host}:{port} network.{it}_domains 3"))
    );
    assert_eq!(lookups.load(Ordering::Relaxed), 3);
    server.into_std().unwrap().accept().unwrap_err();
}

#[tokio::test]
async fn only_a_checked_address_is_dialled() {
    let (listed, port) = listen().await;
    let unlisted = std::net::TcpListener::bind(("127.0.0.2", port)).unwrap();
    let egress =
        egress().with_resolver(|_: &str| Ok(vec![[127, 0, 0, 2].into(), [127, 0, 0, 1].into()]));
    let proxy = proxy(&egress, &["a.test", "127.0.0.1"]).await;
    assert_eq!(head(&mut send(&proxy, connect("a.test", port)).await).await, ESTABLISHED);
    listed.accept().await.unwrap();
    unlisted.set_nonblocking(true).unwrap();
    unlisted.accept().unwrap_err();
}

#[tokio::test]
async fn each_request_of_a_connection_is_checked_and_cleaned() {
    let (port, proxy) = (mirror().await, proxy(&egress(), &["a.test", "localhost"]).await);
    let answer = ask(
        &proxy,
        format!(
            "GET http://u:p@a.test:{port}?q HTTP/1.1\r\nHost: b.test\r\nConnection: X-Hop\r\nX-Hop: 1\r\n\
             Proxy-Authorization: x\r\n\r\nGET http://b.test:{port}/ HTTP/1.1\r\n\r\n"
        ),
    )
    .await;
    let expected = format!("\r\n\r\nGET /?q HTTP/1.1\r\nHost: a.test:{port}\r\n\r\nHTTP/1.1 403 ");
    assert!(answer.contains(&expected), "{answer}");
}

#[tokio::test]
async fn a_malformed_or_oversized_request_is_refused() {
    let (port, proxy) = (mirror().await, proxy(&egress(), &["*", "localhost"]).await);
    let huge = format!("GET http://localhost:{port}/ HTTP/1.1\r\nX: {}", "x".repeat(130 << 10));
    for (request, status) in [
        ("\0\x01\x02\r\n\r\n", 400),
        ("GET / HTTP/1.1\r\nHost: localhost\r\n\r\n", 400),
        ("GET http://localhost:99999/ HTTP/1.1\r\n\r\n", 400),
        ("CONNECT localhost HTTP/1.1\r\n\r\n", 400),
        (&format!("GET https://localhost:{port}/ HTTP/1.1\r\n\r\n"), 400),
        (&connect("127.1", port), 400),
        (&huge, 431),
    ] {
        let answer = ask(&proxy, request).await;
        assert!(answer.starts_with(&format!("HTTP/1.1 {status}")), "{request:.50}: {answer}");
    }
    for (request, reply) in [(socks(2, "localhost", port), 7), (socks(1, "a\0b", port), 8)] {
        assert_eq!(ask(&proxy, request).await.as_bytes()[..4], [5, 0, 5, reply]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_stalled_client_is_dropped() {
    let proxy = proxy(&egress(), &["a.test"]).await;
    for start in ["", "GET http://a", "\x05\x01"] {
        assert_eq!(rest(&mut send(&proxy, start).await).await, "");
    }
}

#[tokio::test]
async fn a_reset_is_passed_on_after_what_came_before_it() {
    let ((server, port), proxy) = (listen().await, proxy(&egress(), &["localhost"]).await);
    for request in [
        connect("localhost", port) + "\r\n\r\n",
        format!("GET http://localhost:{port}/ HTTP/1.0\r\n\r\n"),
    ] {
        let (mut client, mut server) =
            (send(&proxy, request).await, server.accept().await.unwrap().0);
        head(&mut server).await;
        server.write_all(b"HTTP/1.0 200 OK\r\n\r\npart").await.unwrap();
        head(&mut client).await;
        server.set_zero_linger().unwrap();
        drop(server);
        let mut heard = Vec::new();
        assert!(client.read_to_end(&mut heard).await.is_err() && heard.ends_with(b"part"));
    }
}

#[tokio::test]
async fn a_request_whose_client_has_left_is_given_up() {
    let ((server, port), proxy) = (listen().await, proxy(&egress(), &["localhost"]).await);
    let client = send(&proxy, format!("GET http://localhost:{port}/ HTTP/1.1\r\n\r\n")).await;
    let mut server = server.accept().await.unwrap().0;
    head(&mut server).await;
    drop(client);
    tokio::time::pause();
    assert_eq!(rest(&mut server).await, "");
}

#[tokio::test]
async fn a_host_that_cannot_be_reached_is_a_note_and_no_denial() {
    let egress = egress().with_resolver(|_: &str| Err(std::io::Error::other("no such name")));
    let (port, proxy) = (echo().await, proxy(&egress, &["a.test"]).await);
    assert!(ask(&proxy, connect("a.test", port)).await.starts_with("HTTP/1.1 502"));
    let note = format!("[network] a.test:{port} cannot be reached: no such name");
    assert_eq!((proxy.notes(), denials(&proxy)), (vec![note], vec![]));
}

#[tokio::test]
async fn dropping_the_proxy_ends_both_sides() {
    let ((server, port), proxy) = (listen().await, proxy(&egress(), &["localhost"]).await);
    let get = format!("GET http://localhost:{port}/ HTTP/1.1\r\n\r\n");
    let mut ends = Vec::new();
    for request in [connect("localhost", port).into(), socks(1, "localhost", port), get.into()] {
        ends.extend([send(&proxy, request).await, server.accept().await.unwrap().0]);
    }
    let address = proxy.address();
    drop(proxy);
    TcpListener::bind(address).await.unwrap();
    for end in &mut ends {
        rest(end).await;
    }
}

#[tokio::test]
async fn the_hosts_own_proxy_is_used() {
    let (echo, mirror) = (echo().await, mirror().await);
    for scheme in ["http", "socks5h"] {
        let upstream = proxy(&egress(), &["a.test", "localhost"]).await;
        let blind = egress().with_resolver(|_: &str| Err(std::io::ErrorKind::NotFound.into()));
        let url = format!("{scheme}://{}", upstream.address());
        let proxy = proxy(&blind.with_upstream(Some(&url)), &["*.test"]).await;

        assert_eq!(ask(&proxy, connect("a.test", echo) + "hi").await, format!("{ESTABLISHED}hi"));
        let answer = ask(&proxy, format!("GET http://a.test:{mirror}/x HTTP/1.1\r\n\r\n")).await;
        assert!(answer.contains("GET /x HTTP/1.1"), "{answer}");
        assert!(ask(&proxy, connect("b.test", echo)).await.contains("the host's proxy"));
        assert!(ask(&proxy, connect("other", echo)).await.starts_with("HTTP/1.1 403"));
        assert_eq!(denials(&upstream).len(), 1);
    }
}

#[tokio::test]
async fn the_hosts_proxy_gets_its_credentials_and_no_private_target() {
    let (upstream, port) = listen().await;
    let egress = egress().with_upstream(Some(&format!("http://user:word@127.0.0.1:{port}")));
    let proxy = proxy(&egress, &["a.test", &format!("localhost:{port}")]).await;
    assert!(ask(&proxy, connect("a.test", echo().await)).await.starts_with("HTTP/1.1 403"));
    for request in [connect("a.test", port), format!("GET http://a.test:{port}/ HTTP/1.1\r\n\r\n")]
    {
        let _client = send(&proxy, &request).await;
        let heard = head(&mut upstream.accept().await.unwrap().0).await;
        assert!(
            heard.starts_with(request.trim_end()) && heard.contains(": Basic dXNlcjp3b3Jk\r\n"),
            "{heard}"
        );
    }
}

#[tokio::test]
async fn socks_takes_addresses_of_both_families_and_rejects_what_it_lacks() {
    let (port, proxy) = (echo().await, proxy(&egress(), &["localhost"]).await);
    let ipv6 = [&[4][..], &std::net::Ipv4Addr::LOCALHOST.to_ipv6_mapped().octets()].concat();
    for address in [&[1, 127, 0, 0, 1][..], &ipv6] {
        let request = [&[5, 2, 2, 0, 5, 1, 0], address, &port.to_be_bytes(), b"hello"].concat();
        let answer = ask(&proxy, request).await;
        assert!(
            answer.starts_with("\x05\0\x05\0\0\x01") && answer.ends_with("hello"),
            "{answer:?}"
        );
    }
    let unknown_address_type = ask(&proxy, [5, 1, 0, 5, 1, 0, 9]).await;
    assert_eq!(unknown_address_type.as_bytes(), [5, 0, 5, 8, 0, 1, 0, 0, 0, 0, 0, 0]);

    let mut only_with_a_password = send(&proxy, [5, 1, 2]).await;
    assert_eq!(only_with_a_password.read_u16().await.unwrap(), 0x05ff);
}

#[tokio::test]
async fn the_hosts_socks_proxy_gets_its_credentials_and_the_client_never_does() {
    async fn exchange(stream: &mut TcpStream, expected: &[u8], reply: &[u8]) {
        let mut heard = vec![0; expected.len()];
        stream.read_exact(&mut heard).await.unwrap();
        assert_eq!(heard, expected);
        stream.write_all(reply).await.unwrap();
    }
    let (upstream, port) = listen().await;
    let blind = egress().with_resolver(|_: &str| Err(std::io::ErrorKind::NotFound.into()));
    let egress = blind.with_upstream(Some(&format!("socks5://alice:word@127.0.0.1:{port}")));
    let proxy = proxy(&egress, &["a.test"]).await;
    let log_in = async |status: u8| {
        let client = send(&proxy, connect("a.test", 1)).await;
        let (mut server, _) = upstream.accept().await.unwrap();
        exchange(&mut server, &[5, 2, 0, 2], &[5, 2]).await;
        exchange(&mut server, b"\x01\x05alice\x04word", &[1, status]).await;
        (client, server)
    };

    let (mut client, mut server) = log_in(0).await;
    exchange(&mut server, b"\x05\x01\0\x03\x06a.test\0\x01", b"\x05\0\0\x03\x01b\0\0hi").await;
    drop(server);
    assert_eq!(rest(&mut client).await, format!("{ESTABLISHED}hi"));

    let (mut client, _server) = log_in(1).await;
    let answer = rest(&mut client).await;
    assert!(answer.starts_with("HTTP/1.1 502") && !answer.contains("alice"), "{answer}");
}

#[tokio::test]
async fn further_rules_only_ever_narrow_a_proxy() {
    let (port, proxy) = (echo().await, proxy(&egress(), &["a.test", "b.test", "localhost"]).await);
    let mut network = Network::default();
    network.allowed_domains =
        ["b.test", "c.test", "localhost"].map(|it| it.parse().unwrap()).into();
    proxy.restrict_to(&network);
    for (host, is_allowed) in [("a.test", false), ("b.test", true), ("c.test", false)] {
        assert_eq!(ask(&proxy, connect(host, port)).await == ESTABLISHED, is_allowed, "{host}");
    }
}

#[tokio::test]
async fn an_upload_that_is_answered_early_gets_its_answer() {
    let ((server, port), proxy) = (listen().await, proxy(&egress(), &["localhost"]).await);
    for _ in 0..20 {
        let request =
            format!("PUT http://localhost:{port}/ HTTP/1.1\r\nContent-Length: 99999999\r\n\r\n");
        let mut client = send(&proxy, request).await;
        let refuse = async {
            let mut server = server.accept().await.unwrap().0;
            head(&mut server).await;
            server.read_exact(&mut [0; 9999]).await.unwrap();
            server
                .write_all(b"HTTP/1.1 413 Too much\r\nContent-Length: 2\r\n\r\nno")
                .await
                .unwrap();
        };
        let upload = vec![0; 16 << 20];
        tokio::join!(client.write_all(&upload), refuse).0.unwrap();
        let answer = rest(&mut client).await;
        assert!(answer.starts_with("HTTP/1.1 413 Too much") && answer.ends_with("no"), "{answer}");
    }
}

#[tokio::test]
async fn a_large_response_is_cut_at_its_length_and_a_short_one_is_reset() {
    let ((server, port), proxy) = (listen().await, proxy(&egress(), &["localhost"]).await);
    let body: Vec<u8> = (0..5_000_000_u32).flat_map(u32::to_le_bytes).collect();
    for length in [body.len() - 1, body.len() + 1] {
        let mut client =
            send(&proxy, format!("GET http://localhost:{port}/ HTTP/1.1\r\n\r\n")).await;
        let answer = async {
            let mut server = server.accept().await.unwrap().0;
            head(&mut server).await;
            let head = format!("HTTP/1.1 200 OK\r\nContent-Length: {length}\r\nX-Kept: 1\r\n\r\n");
            drop(server.write_all(&[head.as_bytes(), &body].concat()).await);
        };
        let mut heard = Vec::new();
        let read = async {
            assert!(head(&mut client).await.contains("x-kept: 1"));
            client.read_to_end(&mut heard).await
        };
        match tokio::join!(read, answer).0 {
            Ok(_) => assert!(heard == body[..length]),
            Err(_) => assert!(length > body.len() && body.starts_with(&heard)),
        }
    }
}

#[tokio::test]
async fn plain_http_carries_no_credential_beyond_the_loopback() {
    let (upstream, port) = listen().await;
    let token = Token::new("TOKEN", b"the-real-value", &[0; 32]).unwrap();
    let header = format!("Host: a.test\r\nAuthorization: {}\r\n\r\n", token.placeholder());
    let mut network = Network::default();
    network.allowed_domains = vec!["a.test".parse().unwrap()];
    let (tokens, authority) =
        ([(token, network.allowed_domains.clone())], Authority::new().unwrap());
    let options =
        ProxyOptions::default().with_credentials(tokens, authority.into(), Roots::default());
    let blind = egress().with_resolver(|_: &str| Err(std::io::ErrorKind::NotFound.into()));
    let egress = blind.with_upstream(Some(&format!("http://127.0.0.1:{port}")));
    let proxy = egress.serve_with(&network, listen().await.0, options).unwrap();

    let _client = send(&proxy, format!("GET http://a.test/ HTTP/1.1\r\n{header}")).await;
    assert!(head(&mut upstream.accept().await.unwrap().0).await.contains(header.trim_end()));

    let request = format!("GET / HTTP/1.1\r\n{header}");
    let _client = send(&proxy, connect("a.test", 80) + &request).await;
    let mut tunnel = upstream.accept().await.unwrap().0;
    head(&mut tunnel).await;
    tunnel.write_all(ESTABLISHED.as_bytes()).await.unwrap();
    assert_eq!(head(&mut tunnel).await, request);
    assert!(proxy.credentials_used().is_empty() && proxy.notes()[0].contains("use https://"));
}

/// A query for this name's IPv4 address.
fn query(name: &str) -> Vec<u8> {
    let labels =
        name.split('.').flat_map(|it| [it.len().try_into().unwrap()].into_iter().chain(it.bytes()));
    [0, 1, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0].into_iter().chain(labels).chain([0, 0, 1, 0, 1]).collect()
}

#[tokio::test]
async fn a_look_up_is_never_passed_on_and_a_connection_resolves_once() {
    let lookups = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&lookups);
    let egress = egress().with_resolver(move |_: &str| {
        counter.fetch_add(1, Ordering::Relaxed);
        Ok(vec![IpAddr::from([127, 0, 0, 1])])
    });
    let (port, proxy) = (echo().await, proxy(&egress, &["*.test", "localhost"]).await);
    let answer = |name| proxy.name_server().answer(&query(name)).unwrap();
    let (refused, allowed) = (answer("secret.other"), answer("A.test"));
    assert_eq!((refused[3] & 15, lookups.load(Ordering::Relaxed)), (3, 0));
    assert_eq!(denials(&proxy), ["secret.other network.allowed_domains 1"]);
    let whole = query("a.test");
    assert!((0..whole.len()).all(|length| proxy.name_server().answer(&whole[..length]).is_none()));

    let stand_in = IpAddr::from(*allowed.last_chunk::<4>().unwrap());
    let socket = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
    proxy.connect(socket.try_clone().unwrap().into(), (stand_in, port).into()).await.unwrap();
    socket.set_nonblocking(true).unwrap();
    let mut client = TcpStream::from_std(socket.into()).unwrap();
    client.write_all(b"hello").await.unwrap();
    client.shutdown().await.unwrap();
    assert_eq!((&*rest(&mut client).await, lookups.load(Ordering::Relaxed)), ("hello", 1));
}

#[test]
fn a_refused_name_is_given_without_the_search_domain_that_a_resolver_added() {
    for (options, asked, named) in [
        ("options ndots:5", "a.test.svc.local", "a.test"),
        ("options ndots:5", "db.svc.local", "db.svc.local"),
        ("", "a.test.svc.local", "a.test.svc.local"),
    ] {
        let names = NameServer::refusing_all(&format!("search svc.local. local\r\n{options}"), "");
        for name in [asked, "localhost", "localhost.svc.local"] {
            names.answer(&query(name));
        }
        assert_eq!(names.denials().iter().map(|it| &it.target).collect::<Vec<_>>(), [named]);
    }
}
