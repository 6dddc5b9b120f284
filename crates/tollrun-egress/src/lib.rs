//! Controlled network access for a command that is confined to a network of its own.
//!
//! An [`Egress`] starts a [`Proxy`], which speaks HTTP, CONNECT and SOCKS5 on one port, reaches only
//! what a policy's [`Network`] allows, and keeps a list of what it refused. [`Ports`] forwards single
//! ports between the host's loopback and the command's. This crate knows nothing of namespaces:
//! whoever confines the command implements [`Inside`], which makes sockets in the command's network.
//!
//! For a program that ignores proxies, the [`NameServer`] gives each allowed name an address that stands for it, and
//! [`Proxy::connect`] joins the program's own socket to that host. [`ProxyOptions`] adds credentials, and a
//! [`HostApprover`] for hosts that are not listed.
//!
//! ```
//! use tokio::io::{AsyncReadExt, AsyncWriteExt};
//! use tokio::net::{TcpListener, TcpStream};
//! use tollrun_egress::{Egress, Network};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let mut network = Network::default();
//! network.allowed_domains.push("*.example.com".parse()?);
//! let proxy = Egress::new().serve(&network, TcpListener::bind("127.0.0.1:0").await?)?;
//!
//! let (mut client, mut answer) = (TcpStream::connect(proxy.address()).await?, String::new());
//! client.write_all(b"CONNECT other.test:443 HTTP/1.1\r\n\r\n").await?;
//! client.read_to_string(&mut answer).await?;
//! assert!(answer.starts_with("HTTP/1.1 403"));
//! assert_eq!(proxy.denials()[0].target, "other.test:443");
//! # Ok(())
//! # }
//! ```

#![forbid(unsafe_code)]

mod access;
mod credentials;
mod dial;
mod names;
mod options;
mod ports;
mod protocol;
mod proxy;
mod serve;
mod tcp;

pub use access::approver::HostApprover;
pub use async_trait::async_trait;
pub use dial::resolver::Resolver;
pub use names::NameServer;
pub use options::ProxyOptions;
pub use ports::{PortError, Ports};
pub use proxy::{Egress, Proxy};
pub use tcp::inside::Inside;
pub use tokio::net::{TcpListener, TcpSocket};
pub use tollrun_completion::{Denial, Reason};
pub use tollrun_credentials::{Authority, InvalidToken, Roots, Token};
pub use tollrun_policy::{Domain, Network};
