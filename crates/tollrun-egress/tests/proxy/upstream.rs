//! Going through a proxy of the host's own.

use flate2::Compression;
use flate2::write::GzEncoder;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::{
    ESTABLISHED, ask, connect, denials, echo, egress, head, listen, mirror, proxy, rest, send,
};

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
async fn an_error_page_of_the_hosts_proxy_does_not_show_its_login() {
    let (upstream, port) = listen().await;
    let blind = egress().with_resolver(|_: &str| Err(std::io::ErrorKind::NotFound.into()));
    let egress = blind.with_upstream(Some(&format!("http://user:a-word@127.0.0.1:{port}")));
    let proxy = proxy(&egress, &["a.test"]).await;
    for request in [connect("a.test", 80), "GET http://a.test/ HTTP/1.0\r\n\r\n".to_owned()] {
        let mut client = send(&proxy, &request).await;
        let mut server = upstream.accept().await.unwrap().0;
        let heard = head(&mut server).await;
        assert!(heard.contains("dXNlcjphLXdvcmQ="), "{heard}");
        let page = format!("{heard} {}", heard.replace(' ', "%20").replace('=', "%3D"));
        let response = format!("HTTP/1.1 503 No\r\nContent-Length: {}\r\n\r\n{page}", page.len());
        server.write_all(response.as_bytes()).await.unwrap();
        let answer = rest(&mut client).await;
        assert!(answer.contains("503") && !answer.contains("dXNlcjphLXdvcmQ"), "{answer}");
    }

    for encoding in ["gzip", "X-GZip"] {
        let mut client = send(&proxy, "GET http://a.test/ HTTP/1.0\r\n\r\n").await;
        let mut server = upstream.accept().await.unwrap().0;
        let mut page = GzEncoder::new(Vec::new(), Compression::default());
        std::io::Write::write_all(&mut page, head(&mut server).await.as_bytes()).unwrap();
        let page = page.finish().unwrap();
        let fields = format!("Content-Encoding: {encoding}\r\nContent-Length: {}", page.len());
        let response = format!("HTTP/1.1 503 No\r\n{fields}\r\n\r\n");
        server.write_all(&[response.as_bytes(), &page].concat()).await.unwrap();
        // The page arrives unpacked, which shows that it was searched.
        let answer = rest(&mut client).await;
        assert!(answer.contains("GET http://a.test/"), "{encoding}: {answer}");
        assert!(!answer.contains("dXNlcjphLXdvcmQ"), "{encoding}: {answer}");
    }
}
