//! What ordinary tools try in passing, and do well without. It is refused, and not reported.

use crate::linux::bytes::text;
use crate::linux::kernel::sys;
use crate::linux::shared::denials::Operation::{self, Connect, Read, Write};

/// Each row has an operation, a part of its target, and the starts of the names of the programs that
/// it holds for. With no names, it holds for all programs.
const NOISE: &[(Operation, &str, &[&str])] = &[
    (Write, "/__pycache__", &[]),
    (Write, "/go/telemetry", &[]),
    (Write, "/.package-cache", &["cargo"]),
    (Write, "/.global-cache", &["cargo"]),
    (Write, "/CACHEDIR.TAG", &["cargo"]),
    (Write, "/hsperfdata_", &[]),
    (Read, "/.npmrc", &["npm", "node", "pnpm", "yarn", "bun", "MainThread"]),
    (Read, "/.cargo/credentials", &["cargo"]),
    (Connect, "any IP address", &["java"]),
    // libc asks these about users and hosts, and falls back to files.
    (Connect, "/nscd/socket", &[]),
    (Connect, "/run/systemd/userdb/", &[]),
    (Connect, "/run/systemd/journal/", &[]),
    (Connect, "/run/systemd/resolve/", &[]),
    (Connect, "/sss/pipes/", &[]),
];

pub(super) fn is_noise(thread: u32, operation: Operation, target: &[u8]) -> bool {
    NOISE.iter().any(|&(noisy, part, programs)| {
        noisy == operation
            && text::contains(target, part.as_bytes())
            && (programs.is_empty() || is_one_of(thread, programs).unwrap_or(false))
    })
}

fn is_one_of(thread: u32, programs: &[&str]) -> Option<bool> {
    let path = text::proc_path(thread, b"comm")?;
    let mut name = [0; 16];
    sys::read(sys::open(path.as_c_str(), libc::O_RDONLY).ok()?.raw(), &mut name).ok()?;
    Some(programs.iter().any(|program| name.starts_with(program.as_bytes())))
}
