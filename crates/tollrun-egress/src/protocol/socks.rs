//! The SOCKS5 handshake (RFC 1928) for the CONNECT command, as a server and as a client.
//!
//! The client offers its methods of authentication, and the server picks one. Then the client sends
//! a request and the server a reply, both of this form:
//!
//! ```text
//! version | command, or reply code | 0 | address type | address | port
//! ```
//!
//! Every read takes exactly the bytes of one field, so what follows the handshake stays in the
//! socket for the tunnel.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::access::target::{Host, Target};

pub(crate) const VERSION: u8 = 5;
/// The exchange of a username and a password (RFC 1929) has a version of its own.
const LOGIN_VERSION: u8 = 1;

const METHOD_NONE: u8 = 0;
const METHOD_PASSWORD: u8 = 2;
const NO_ACCEPTABLE_METHOD: u8 = 0xff;

const COMMAND_CONNECT: u8 = 1;

const ADDRESS_IPV4: u8 = 1;
const ADDRESS_NAME: u8 = 3;
const ADDRESS_IPV6: u8 = 4;

const SUCCEEDED: u8 = 0;

/// The reply codes with which this proxy turns a request down.
#[derive(Clone, Copy)]
pub(crate) enum Rejection {
    NotAllowed = 2,
    HostUnreachable = 4,
    CommandNotSupported = 7,
    AddressNotSupported = 8,
}

/// The credentials for an upstream proxy.
pub(crate) struct Login<'a> {
    pub(crate) username: &'a str,
    pub(crate) password: &'a str,
}

/// As a server: greets a client and reads its request. No authentication is asked for.
pub(crate) async fn read_request(client: &mut TcpStream) -> io::Result<Result<Target, Rejection>> {
    read_version(client).await?;
    if !read_with_length(client).await?.contains(&METHOD_NONE) {
        client.write_all(&[VERSION, NO_ACCEPTABLE_METHOD]).await?;
        return Err(io::Error::other("the client insists on authentication"));
    }
    client.write_all(&[VERSION, METHOD_NONE]).await?;
    let command = read_code(client).await?;
    let target = match read_target(client).await {
        Err(error) if error.kind() == ErrorKind::Unsupported => None,
        target => target?,
    };
    if command != COMMAND_CONNECT {
        return Ok(Err(Rejection::CommandNotSupported));
    }
    Ok(target.ok_or(Rejection::AddressNotSupported))
}

/// As a server: tells the client that its tunnel is open.
pub(crate) async fn accept(client: &mut TcpStream) -> io::Result<()> {
    let bound: SocketAddr = client.local_addr()?;
    client.write_all(&encode(SUCCEEDED, &Host::Address(bound.ip()), bound.port())?).await
}

/// As a server: tells the client why it gets no tunnel.
pub(crate) async fn reject(client: &mut TcpStream, rejection: Rejection) -> io::Result<()> {
    let nowhere = Host::Address(Ipv4Addr::UNSPECIFIED.into());
    client.write_all(&encode(rejection as u8, &nowhere, 0)?).await
}

/// As a client: asks `proxy` for a tunnel to `target`.
pub(crate) async fn connect(
    proxy: &mut TcpStream,
    target: &Target,
    login: Option<Login<'_>>,
) -> io::Result<()> {
    let methods: &[u8] =
        if login.is_some() { &[METHOD_NONE, METHOD_PASSWORD] } else { &[METHOD_NONE] };
    proxy.write_all(&[&[VERSION], &*with_length(methods)?].concat()).await?;
    read_version(proxy).await?;
    match (proxy.read_u8().await?, login) {
        (METHOD_NONE, _) => {}
        (METHOD_PASSWORD, Some(login)) => log_in(proxy, login).await?,
        _ => return Err(io::Error::other("it accepts no authentication that was offered")),
    }
    proxy.write_all(&encode(COMMAND_CONNECT, &target.host, target.port)?).await?;

    // Some proxies close the connection right after a failure's code, and send no address.
    match read_code(proxy).await? {
        SUCCEEDED => read_target(proxy).await.map(drop),
        code => Err(io::Error::other(format!("Error with reply: {}.", describe(code)))),
    }
}

async fn log_in(proxy: &mut TcpStream, login: Login<'_>) -> io::Result<()> {
    let username = with_length(login.username.as_bytes())?;
    let password = with_length(login.password.as_bytes())?;
    proxy.write_all(&[vec![LOGIN_VERSION], username, password].concat()).await?;
    match read_array(proxy).await? {
        [_version, SUCCEEDED] => Ok(()),
        // The command gets to see this message, so it must not quote the credentials.
        _ => Err(io::Error::other("it rejected the username or the password")),
    }
}

fn describe(reply_code: u8) -> &'static str {
    match reply_code {
        2 => "Connection not allowed by ruleset",
        3 => "Network unreachable",
        4 => "Host unreachable",
        5 => "Connection refused",
        6 => "TTL expired",
        7 => "Command not supported",
        8 => "Address type not supported",
        _ => "General failure",
    }
}

fn encode(code: u8, host: &Host, port: u16) -> io::Result<Vec<u8>> {
    let (address_type, address) = match host {
        Host::Address(IpAddr::V4(address)) => (ADDRESS_IPV4, address.octets().to_vec()),
        Host::Address(IpAddr::V6(address)) => (ADDRESS_IPV6, address.octets().to_vec()),
        Host::Name(name) => (ADDRESS_NAME, with_length(name.as_bytes())?),
    };
    Ok([&[VERSION, code, 0, address_type], &*address, &port.to_be_bytes()].concat())
}

/// Puts the length, in one byte, before `field`.
fn with_length(field: &[u8]) -> io::Result<Vec<u8>> {
    let too_long = |_| io::Error::new(ErrorKind::InvalidInput, "SOCKS5 takes at most 255 bytes");
    Ok([&[u8::try_from(field.len()).map_err(too_long)?], field].concat())
}

async fn read_version(stream: &mut TcpStream) -> io::Result<()> {
    match stream.read_u8().await? {
        VERSION => Ok(()),
        other => Err(io::Error::other(format!("Unsupported SOCKS version `{other}`."))),
    }
}

/// Reads the start of a message, and returns its command or its reply code.
async fn read_code(stream: &mut TcpStream) -> io::Result<u8> {
    read_version(stream).await?;
    let [code, _reserved] = read_array(stream).await?;
    Ok(code)
}

/// Reads the rest of a message. Returns `None` for an address that the proxy could not dial.
async fn read_target(stream: &mut TcpStream) -> io::Result<Option<Target>> {
    let host = match stream.read_u8().await? {
        ADDRESS_IPV4 => IpAddr::from(read_array::<4>(stream).await?).to_string(),
        ADDRESS_IPV6 => IpAddr::from(read_array::<16>(stream).await?).to_string(),
        ADDRESS_NAME => String::from_utf8_lossy(&read_with_length(stream).await?).into_owned(),
        _ => return Err(io::Error::new(ErrorKind::Unsupported, "the address type is unknown")),
    };
    Ok(Target::new(&host, stream.read_u16().await?))
}

async fn read_with_length(stream: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut field = vec![0; stream.read_u8().await?.into()];
    stream.read_exact(&mut field).await?;
    Ok(field)
}

async fn read_array<const N: usize>(stream: &mut TcpStream) -> io::Result<[u8; N]> {
    let mut field = [0; N];
    stream.read_exact(&mut field).await?;
    Ok(field)
}
