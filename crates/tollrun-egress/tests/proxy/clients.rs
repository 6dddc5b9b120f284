//! What clients of HTTP, CONNECT and SOCKS5 get.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;
use tollrun_policy::Network;

use crate::{
    ESTABLISHED, ask, connect, denials, echo, egress, head, listen, mirror, proxy, rest, send,
    socks,
};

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
