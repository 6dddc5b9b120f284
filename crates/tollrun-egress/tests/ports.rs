//! Forwarded ports, with the host's own network standing in for the command's.
#![cfg(test)]

use std::error::Error;
use std::io;
use std::net::IpAddr;
use std::sync::Arc;

use tollrun_egress::{Inside, Network, Ports, TcpListener, TcpSocket};

struct SameNetwork;

impl Inside for SameNetwork {
    fn socket_for(&self, address: IpAddr) -> io::Result<TcpSocket> {
        if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }
    }
}

#[tokio::test]
async fn a_port_in_use_is_an_error_with_its_source() {
    let taken = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut network = Network::default();
    network.publish_ports.push(taken.local_addr().unwrap().port().try_into().unwrap());
    let inside: Arc<dyn Inside> = Arc::new(SameNetwork);
    let error = Ports::open(&network, &inside).unwrap_err();
    let source = error.source().unwrap().downcast_ref::<io::Error>().unwrap();
    assert_eq!(source.kind(), io::ErrorKind::AddrInUse);
    assert!(error.to_string().contains(&format!(": {source};")), "{error}");
}
