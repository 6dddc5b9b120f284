//! Finds the home directory of a user whom only a directory service, such as LDAP, knows.

use std::env;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

/// A static program cannot load the modules that `nsswitch.conf` names. So if neither `HOME` nor
/// `/etc/passwd` tells, this asks the host's `getent`, and starts the program again with `HOME` set.
pub(crate) fn restart_with_a_home() {
    if !cfg!(target_feature = "crt-static") || env::home_dir().is_some() {
        return;
    }
    let user = nix::unistd::geteuid().to_string();
    let entry = Command::new("/usr/bin/getent")
        .args(["passwd", &user])
        .output()
        .map(|it| it.stdout)
        .unwrap_or_default();
    let home = entry.split(|&byte| byte == b':').nth(5).filter(|home| home.starts_with(b"/"));
    if let (Some(home), Ok(program)) = (home, env::current_exe()) {
        // If this fails, what needs a home says that there is none.
        let _ = Command::new(program)
            .args(env::args_os().skip(1))
            .env("HOME", OsStr::from_bytes(home))
            .exec();
    }
}
