//! The proxy, between raw clients and servers on loopback.
#![cfg(test)]

mod clients;
mod credentials;
mod names;
mod upstream;

use std::net::IpAddr;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tollrun_egress::{Egress, Proxy};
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
            // The proxy may have dialled for a request that it then refuses.
            if client.peek(&mut [0]).await.unwrap() == 0 {
                continue;
            }
            let head = head(&mut client).await;
            let answer = format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{head}", head.len());
            client.write_all(answer.as_bytes()).await.unwrap();
        }
    });
    port
}

async fn head(stream: &mut (impl AsyncRead + Unpin)) -> String {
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
