//! What ordinary tools try in passing, and do well without. It is refused, and is no denial.

use core::net::{IpAddr, Ipv6Addr};

use crate::linux::bytes::text;
use crate::linux::shared::denials::Operation::{self, Connect, Read, Write};
use crate::linux::shared::denials::ProgramName;

const JAVASCRIPT: &[&str] = &["node", "pnpm", "bun"];
const MAMBA: &[&str] = &["mamba", "micromamba"];
const BROWSERS: &[&str] = &["chrom", "headless_shell"];

/// Each row has an operation, a part of its target, and the starts of the names of the programs that
/// it holds for. With no names, it holds for all programs.
const NOISE: &[(Operation, &str, &[&str])] = &[
    (Write, "/__pycache__", &[]),
    (Write, "/go/telemetry", &[]),
    (Write, "/.package-cache", &["cargo"]),
    (Write, "/.global-cache", &["cargo"]),
    (Write, "/CACHEDIR.TAG", &["cargo"]),
    (Write, "/hsperfdata_", &[]),
    (Write, "/var/cache/fontconfig", &[]),
    (Write, "/chromium/extensions", BROWSERS),
    // pnpm tries each directory above the project, to find where hard links work.
    (Write, "/_tmp_", JAVASCRIPT),
    // Programs that keep a history do without it.
    (Write, "/.bash_history", &["bash"]),
    (Write, "/.lesshs", &["less"]),
    (Write, "/.node_repl_history", JAVASCRIPT),
    (Write, "/.psql_history", &["psql"]),
    (Write, "/.python_history", &["python"]),
    (Write, "/.sqlite_history", &["sqlite3"]),
    (Write, "/.viminf", &["vi"]),
    (Write, "/.wget-hsts", &["wget"]),
    (Connect, "/dbus/system_bus_socket", BROWSERS),
    // libc asks these about users and hosts, and falls back to files.
    (Connect, "/nscd/socket", &[]),
    (Connect, "/run/avahi-daemon/socket", &[]),
    (Connect, "/run/systemd/userdb/", &[]),
    (Connect, "/run/systemd/journal/", &[]),
    (Connect, "/run/systemd/resolve/", &[]),
    (Connect, "/sss/pipes/", &[]),
];

/// Tools read these before each request, in case the server wants a login.
const CREDENTIAL_PROBES: &[(Operation, &str, &[&str])] = &[
    (Read, "/.cargo/credentials", &["cargo"]),
    (Read, "/.gem/credentials", &["ruby"]),
    (Read, "/.git-credentials", &["git"]),
    (Read, "/.netrc", JAVASCRIPT),
    (Read, "/.netrc", &["git", "curl", "wget", "cargo", "go", "cmake"]),
    (Read, "/.netrc", &["python", "uv", "mamba", "micromamba"]),
];

pub(super) fn is_noise(program: &ProgramName, operation: Operation, target: &[u8]) -> bool {
    is_listed(NOISE, program, operation, target)
}

pub(super) fn is_a_credential_probe(
    program: &ProgramName,
    operation: Operation,
    target: &[u8],
) -> bool {
    is_listed(CREDENTIAL_PROBES, program, operation, target)
}

pub(super) fn is_mamba(program: &ProgramName) -> bool {
    is_one_of(program, MAMBA)
}

/// Chromium connects a UDP socket to this address, and sends nothing, to learn whether it has IPv6.
pub(super) fn is_a_test_for_ipv6(program: &ProgramName, address: IpAddr) -> bool {
    const TRIED: Ipv6Addr = Ipv6Addr::new(0x2001, 0x4860, 0x4860, 0, 0, 0, 0, 0x8888);
    address == TRIED && is_one_of(program, BROWSERS)
}

/// Browsers look their makers' hosts up as they start.
pub(super) fn can_do_without_a_name_server(program: &ProgramName) -> bool {
    is_one_of(program, BROWSERS)
}

fn is_listed(
    rows: &[(Operation, &str, &[&str])],
    program: &ProgramName,
    operation: Operation,
    target: &[u8],
) -> bool {
    rows.iter().any(|&(listed, part, programs)| {
        listed == operation
            && text::contains(target, part.as_bytes())
            && (programs.is_empty() || is_one_of(program, programs))
    })
}

fn is_one_of(program: &ProgramName, starts: &[&str]) -> bool {
    starts.iter().any(|start| program.starts_with(start.as_bytes()))
}
