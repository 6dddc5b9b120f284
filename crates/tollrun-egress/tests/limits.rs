//! The limit on a proxy's connections. It has a process of its own, since `ulimit -n` is read only once.
#![cfg(test)]

use std::io::{ErrorKind, Write};
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;
use tollrun_egress::{Egress, Proxy};
use tollrun_policy::Network;

async fn start() -> Proxy {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    Egress::new().with_upstream(None).serve(&Network::default(), listener).unwrap()
}

/// Opens a connection, and leaves it in the middle of SOCKS5's greeting.
async fn greet(proxy: &Proxy) -> std::io::Result<TcpStream> {
    let mut client = TcpStream::connect(proxy.address()).await?;
    client.write_all(&[5, 1, 0]).await?;
    timeout(Duration::from_secs(5), client.read_u16()).await??;
    Ok(client)
}

#[tokio::test]
async fn a_connection_past_the_limit_is_reset_with_a_note_and_other_proxies_go_on() {
    let files = getrlimit(Resource::Nofile);
    if files.maximum.is_some_and(|most| most < 16_384) {
        let lack = "this host lacks a hard limit of 16,384 open files";
        assert!(std::env::var_os("TOLLRUN_TEST_ALL").is_none(), "{lack}");
        // A passing test swallows what `eprintln` writes.
        return writeln!(std::io::stderr(), "SKIPPED the limit on connections: {lack}").unwrap();
    }
    setrlimit(Resource::Nofile, Rlimit { current: Some(16_384), ..files }).unwrap();
    let (proxy, other) = (start().await, start().await);
    let mut clients = Vec::new();
    for _ in 0..2048 {
        clients.push(greet(&proxy).await.unwrap());
    }
    assert_eq!(greet(&proxy).await.unwrap_err().kind(), ErrorKind::ConnectionReset);
    assert!(proxy.notes()[0].contains("2048 connections are open"), "{:?}", proxy.notes());
    greet(&other).await.unwrap();

    clients[0].shutdown().await.unwrap();
    drop(clients[0].read_to_end(&mut Vec::new()).await);
    greet(&proxy).await.unwrap();
}
