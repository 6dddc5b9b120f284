//! Gives the command its user's own rights over files, and none over the sandbox.

use std::fmt::Write;
use std::{fs, io};

use rustix::process::{getegid, geteuid};
use tollrun_init::Isolation;

/// What lets root use other users' files and become those users: `CHOWN`, `DAC_OVERRIDE`,
/// `FOWNER`, `FSETID`, `KILL`, `SETGID`, `SETUID` and `NET_BIND_SERVICE`.
const ROOT_KEEPS: u32 = 0b100_1111_1011;
const KILL: u32 = 1 << 5;

/// The capabilities that the command keeps. They are never more than the host has itself.
pub(super) fn capabilities(isolation: Isolation) -> u32 {
    let kept = match (geteuid().is_root(), isolation) {
        (false, _) => return 0,
        (true, Isolation::Namespaces) => ROOT_KEEPS,
        // Without a PID namespace, it could signal every process of the host.
        (true, _) => ROOT_KEEPS & !KILL,
    };
    tollrun_init::effective_capabilities() & kept
}

/// Maps each id to itself in the namespace of `pid`: all of them for root, else the user's own.
pub(super) fn map(pid: i32) -> io::Result<()> {
    let write = |file: &str, text: &str| fs::write(format!("/proc/{pid}/{file}"), text);
    for (file, own) in [("uid_map", geteuid().as_raw()), ("gid_map", getegid().as_raw())] {
        if geteuid().is_root() && write(file, &all_ids(file)?).is_ok() {
            continue;
        }
        if file == "gid_map" {
            write("setgroups", "deny")?;
        }
        write(file, &format!("{own} {own} 1"))?;
    }
    Ok(())
}

/// A map of every id that the host has to itself. The host may be in a namespace that has only some.
fn all_ids(file: &str) -> io::Result<String> {
    let mut map = String::new();
    for range in fs::read_to_string(format!("/proc/self/{file}"))?.lines() {
        if let [first, _, count] = range.split_whitespace().collect::<Vec<&str>>()[..] {
            writeln!(map, "{first} {first} {count}").map_err(io::Error::other)?;
        }
    }
    Ok(map)
}
