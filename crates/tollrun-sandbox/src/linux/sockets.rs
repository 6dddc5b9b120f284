//! The host's sockets, as `/proc/net` lists them.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::net::{IpAddr, SocketAddr};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

/// Container engines' sockets are often mounted in from another network namespace, and are then not
/// listed.
const ENGINES: [&str; 3] =
    ["/run/docker.sock", "/run/podman/podman.sock", "/run/containerd/containerd.sock"];

/// Each table, and the state of a socket in it that waits for clients.
const TABLES: [(&str, &str); 4] = [("tcp", "0A"), ("tcp6", "0A"), ("udp", "07"), ("udp6", "07")];

/// The real paths of the Unix sockets that the host has bound.
pub(super) fn named() -> BTreeSet<PathBuf> {
    let table = fs::read("/proc/net/unix").unwrap_or_default();
    let listed = table.split(|&byte| byte == b'\n').filter_map(|line| {
        let start = line.windows(2).position(|pair| pair == b" /")?;
        Some(Path::new(OsStr::from_bytes(&line[start + 1..])))
    });
    let paths: BTreeSet<&Path> = listed.chain(ENGINES.map(Path::new)).collect();
    paths.into_iter().filter(|it| is_socket(it)).filter_map(|it| it.canonicalize().ok()).collect()
}

pub(super) fn is_socket(path: &Path) -> bool {
    path.metadata().is_ok_and(|it| it.file_type().is_socket())
}

/// The addresses at which the host's servers wait for clients.
pub(super) struct Servers(Vec<SocketAddr>);

impl Servers {
    pub(super) fn on_the_host() -> Self {
        let mut servers = Vec::new();
        for (name, waiting) in TABLES {
            let table = fs::read_to_string(format!("/proc/net/{name}")).unwrap_or_default();
            servers.extend(table.lines().filter_map(|line| server(line, waiting)));
        }
        Self(servers)
    }

    pub(super) fn would_answer(&self, dialled: SocketAddr) -> bool {
        self.0.iter().filter(|server| server.port() == dialled.port()).any(|server| {
            let takes_any = server.ip().is_unspecified() && (server.is_ipv6() || dialled.is_ipv4());
            takes_any || server.ip().to_canonical() == dialled.ip() || dialled.ip().is_unspecified()
        })
    }
}

fn server(line: &str, waiting: &str) -> Option<SocketAddr> {
    let mut fields = line.split_whitespace();
    parse_address(fields.nth(1).filter(|_| fields.nth(1) == Some(waiting))?)
}

pub(super) fn parse_address(field: &str) -> Option<SocketAddr> {
    let (ip, port) = field.split_once(':')?;
    // Each word of the address is printed in the machine's byte order.
    let words =
        (0..ip.len() / 8).map(|nth| u32::from_str_radix(ip.get(nth * 8..nth * 8 + 8)?, 16).ok());
    let bytes: Vec<u8> =
        words.collect::<Option<Vec<u32>>>()?.into_iter().flat_map(u32::to_ne_bytes).collect();
    let ip = (<[u8; 4]>::try_from(&*bytes).map(IpAddr::from))
        .or_else(|_| <[u8; 16]>::try_from(&*bytes).map(IpAddr::from));
    Some(SocketAddr::new(ip.ok()?, u16::from_str_radix(port, 16).ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_waiting_socket_on_a_matching_address_answers() {
        let lines = [
            "  sl  local_address rem_address   st",
            "   0: 0100007F:1F90 00000000:0000 0A",
            "   1: 0100007F:1F91 0100007F:1F90 01",
            "   2: 00000000000000000000000000000000:0050 00000000000000000000000000000000:0000 0A",
            "   3: 00000000000000000000000001000000:0051 00000000000000000000000000000000:0000 0A",
        ];
        let servers = Servers(lines.iter().filter_map(|line| server(line, "0A")).collect());
        for (dialled, answers) in [
            ("127.0.0.1:8080", true),
            ("[::1]:8080", false),
            ("127.0.0.1:8081", false),
            ("127.0.0.1:80", true),
            ("[::1]:81", true),
            ("127.0.0.1:81", false),
        ] {
            assert_eq!(servers.would_answer(dialled.parse().unwrap()), answers, "{dialled}");
        }
    }
}
