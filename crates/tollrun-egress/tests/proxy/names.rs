//! Look-ups, and clients that call `connect` themselves.

use std::future::pending;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use rustix::io::Errno;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tollrun_egress::{NameServer, Resolver};

use crate::{denials, echo, egress, proxy, rest};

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

#[tokio::test]
#[cfg(target_os = "linux")]
async fn a_client_with_the_same_port_on_another_address_does_not_get_the_connection() {
    let egress = egress().with_resolver(|_: &str| Ok(vec![IpAddr::from([127, 0, 0, 1])]));
    let (port, proxy) = (echo().await, proxy(&egress, &["a.test", "localhost"]).await);
    let answer = proxy.name_server().answer(&query("a.test")).unwrap();
    let target = (IpAddr::from(*answer.last_chunk::<4>().unwrap()), port).into();
    let bound_to = |last_byte: u8, port: u16| {
        let socket =
            socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
        socket.bind(&SocketAddr::from(([127, 0, 0, last_byte], port)).into()).unwrap();
        socket
    };
    // From its second time on, a call does not wait for the target, so the proxy accepts nobody meanwhile.
    proxy.connect(bound_to(1, 0).into(), target).await.unwrap();

    let ours = bound_to(2, 0);
    let stranger = bound_to(3, ours.local_addr().unwrap().as_socket().unwrap().port());
    stranger.connect(&proxy.address().into()).unwrap();
    ours.set_nonblocking(true).unwrap();
    let started = proxy.connect(ours.try_clone().unwrap().into(), target).await.unwrap_err();
    assert_eq!(Errno::from_io_error(&started), Some(Errno::INPROGRESS));

    let mut client = TcpStream::from_std(ours.into()).unwrap();
    client.write_all(b"hello").await.unwrap();
    client.shutdown().await.unwrap();
    assert_eq!(rest(&mut client).await, "hello");
}

struct Silent;

#[async_trait::async_trait]
impl Resolver for Silent {
    async fn resolve(&self, _: &str) -> io::Result<Vec<IpAddr>> {
        pending().await
    }
}

#[tokio::test(start_paused = true)]
async fn a_connect_past_the_limit_of_those_that_wait_is_refused_with_a_note() {
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).unwrap();
    let (port, proxy) = (echo().await, proxy(&egress().with_resolver(Silent), &["a.test"]).await);
    let answer = proxy.name_server().answer(&query("a.test")).unwrap();
    let stand_in = IpAddr::from(*answer.last_chunk::<4>().unwrap());
    let mut calls = JoinSet::new();
    for _ in 0..=1024 {
        let socket =
            socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
        calls.spawn(proxy.connect(socket.into(), (stand_in, port).into()));
    }
    let refusal = calls.join_next().await.unwrap().unwrap().unwrap_err();
    assert_eq!(Errno::from_io_error(&refusal), Some(Errno::NOBUFS));
    assert!(calls.try_join_next().is_none());
    assert!(proxy.notes()[0].contains("1024 connections are waiting"), "{:?}", proxy.notes());
}
