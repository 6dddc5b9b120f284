//! Credentials, mostly over plain HTTP. The command line's tests have them over TLS, with real clients.

use std::sync::Arc;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_rustls::{TlsAcceptor, TlsConnector};
use tollrun_credentials::{client_config, server_config};
use tollrun_egress::{Authority, Egress, Proxy, ProxyOptions, Roots, Token};
use tollrun_policy::Network;

use crate::{ESTABLISHED, ask, connect, egress, head, listen, mirror, rest, send};

const VALUE: &str = "the-real-value";

fn token() -> Token {
    Token::new("TOKEN", VALUE.as_bytes(), &[0; 32]).unwrap()
}

async fn proxy_with_a_token_for(host: &str, egress: &Egress) -> Proxy {
    let mut network = Network::default();
    network.allowed_domains = vec![host.parse().unwrap()];
    let (tokens, authority) =
        ([(token(), network.allowed_domains.clone())], Authority::new().unwrap());
    let options =
        ProxyOptions::default().with_credentials(tokens, authority.into(), Roots::default());
    egress.serve_with(&network, listen().await.0, options).unwrap()
}

#[tokio::test]
async fn plain_http_carries_no_credential_beyond_the_loopback() {
    let (upstream, port) = listen().await;
    let header = format!("Host: a.test\r\nAuthorization: {}\r\n\r\n", token().placeholder());
    let blind = egress().with_resolver(|_: &str| Err(std::io::ErrorKind::NotFound.into()));
    let egress = blind.with_upstream(Some(&format!("http://127.0.0.1:{port}")));
    let proxy = proxy_with_a_token_for("a.test", &egress).await;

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

#[tokio::test]
async fn the_value_is_taken_out_of_a_status_line_and_of_a_headers_name() {
    let ((server, port), proxy) =
        (listen().await, proxy_with_a_token_for("localhost", &egress()).await);
    let mut client = send(&proxy, format!("GET http://localhost:{port}/ HTTP/1.0\r\n\r\n")).await;
    let mut server = server.accept().await.unwrap().0;
    head(&mut server).await;
    let response = format!(
        "HTTP/1.1 401 Not {VALUE}\r\nX-{VALUE}: 1\r\nX-Kept: 1\r\nContent-Length: 0\r\n\r\n"
    );
    server.write_all(response.as_bytes()).await.unwrap();
    let answer = rest(&mut client).await;
    assert!(answer.contains(&format!(" 401 Not {}\r\n", token().placeholder())), "{answer}");
    assert!(answer.contains("X-Kept") && !answer.contains(VALUE), "{answer}");
}

#[tokio::test]
async fn a_request_in_an_opened_tunnel_has_the_same_limits() {
    let (port, proxy) = (mirror().await, proxy_with_a_token_for("localhost", &egress()).await);
    for (headers, status) in [
        ("X: 1\r\n".repeat(100), 200),
        ("X: 1\r\n".repeat(101), 431),
        (format!("X: {}\r\n", "x".repeat(260 << 10)), 431),
    ] {
        let request = format!("{}GET / HTTP/1.1\r\n{headers}\r\n", connect("localhost", port));
        let answer = ask(&proxy, request).await;
        assert!(answer.starts_with(&format!("{ESTABLISHED}HTTP/1.1 {status}")), "{answer:.100}");
    }
}

#[tokio::test]
async fn a_request_for_the_usual_port_gets_no_credential_on_another() {
    let ((server, port), proxy) =
        (listen().await, proxy_with_a_token_for("localhost", &egress()).await);
    let request = format!(
        "GET http://localhost/ HTTP/1.1\r\nAuthorization: {}\r\n\r\n",
        token().placeholder()
    );
    let _client = send(&proxy, connect("localhost", port) + &request).await;
    assert!(head(&mut server.accept().await.unwrap().0).await.contains(token().placeholder()));
}

#[tokio::test]
async fn an_upstream_proxy_is_sent_no_trace_and_no_authority_that_it_could_misread() {
    let (_upstream, port) = listen().await;
    let blind = egress().with_resolver(|_: &str| Err(std::io::ErrorKind::NotFound.into()));
    let egress = blind.with_upstream(Some(&format!("http://me:password@127.0.0.1:{port}")));
    let proxy = proxy_with_a_token_for("a.test:80", &egress).await;
    for (line, status) in [
        ("TRACE http://a.test/", 403),
        ("GET http://a.test:22a.test/", 400),
        ("GET http://a.test:+80/", 400),
    ] {
        let answer = ask(&proxy, format!("{line} HTTP/1.1\r\nConnection: close\r\n\r\n")).await;
        assert!(answer.starts_with(&format!("HTTP/1.1 {status}")), "{line}: {answer}");
    }
}

#[tokio::test]
async fn only_a_body_that_may_have_been_cut_short_ends_without_close_notify() {
    let authority = Arc::new(Authority::new().unwrap());
    let roots = || Roots::default().and_authority(&authority);
    let mut network = Network::default();
    network.allowed_domains = vec!["localhost".parse().unwrap()];
    let tokens = [(token(), network.allowed_domains.clone())];
    let options = ProxyOptions::default().with_credentials(tokens, authority.clone(), roots());
    let proxy = egress().serve_with(&network, listen().await.0, options).unwrap();
    let acceptor = TlsAcceptor::from(server_config(&authority, "localhost", None).unwrap());
    let connector = TlsConnector::from(client_config(&roots()).unwrap());

    for (headers, sends_close_notify, is_whole) in
        [("", true, true), ("Content-Length: 4\r\n", false, true), ("", false, false)]
    {
        let (listener, port) = listen().await;
        let serve = async {
            let mut server = acceptor.accept(listener.accept().await.unwrap().0).await.unwrap();
            head(&mut server).await;
            let response = format!("HTTP/1.1 200 OK\r\n{headers}\r\nbody");
            server.write_all(response.as_bytes()).await.unwrap();
            server.flush().await.unwrap();
            if sends_close_notify {
                server.shutdown().await.unwrap();
            }
        };
        let fetch = async {
            let mut client = send(&proxy, connect("localhost", port)).await;
            head(&mut client).await;
            let name = "localhost".try_into().unwrap();
            let mut client = connector.connect(name, client).await.unwrap();
            client.write_all(b"GET / HTTP/1.1\r\n\r\n").await.unwrap();
            // The client sends no `close_notify` either, which must not cost it its response.
            client.get_mut().0.shutdown().await.unwrap();
            let mut answer = Vec::new();
            (client.read_to_end(&mut answer).await, String::from_utf8(answer).unwrap())
        };
        let ((), (ending, answer)) = tokio::join!(serve, fetch);
        assert_eq!(ending.is_ok(), is_whole, "{answer}");
        assert!(
            is_whole && answer.contains("body") || answer.ends_with("\r\n\r\nbody"),
            "{answer}"
        );
    }
}
