//! Finds a command's processes in `/proc`, also those that left its process group.
//!
//! `timeout`, job control and test runners start groups of their own, and `setsid` a session. A
//! process is the command's if it is in its session, has its pipe as stdout or stderr and is no
//! older than it, or descends from one that is the command's.

use std::collections::HashSet;
use std::fs;
use std::path::PathBuf;

use nix::unistd::getsid;
use rustix::process::Pid;

use crate::unix::PipeWatch;
pub(super) use crate::unix::procfs::ProcessInfo as Member;
use crate::unix::procfs::{all_pids, with_descendants};

/// The living processes of the command that `leader` started. `known` are those found earlier,
/// which may since have lost their link to it. `seems_over` says that the leader has ended and that
/// nothing holds the pipes.
pub(super) fn find(
    leader: Pid,
    seems_over: bool,
    timer: Option<i32>,
    pipes: &PipeWatch,
    known: &[Member],
) -> Vec<Member> {
    let leader = leader.as_raw_pid();
    let is_over = seems_over && known.is_empty();
    // The timer is started just after the leader, and usually has the next number.
    let next = timer.filter(|&timer| timer == leader + 1);
    if is_over && is_the_newest(next.unwrap_or(leader)) {
        return Vec::new();
    }
    let pids = all_pids();
    // Most runs end with nothing left. That can be told without reading a file for each process.
    let in_session =
        |pid: i32| getsid(Some(nix::unistd::Pid::from_raw(pid))).map(i32::from) == Ok(leader);
    let only_the_leader = !pids.iter().any(|&pid| pid != leader && in_session(pid));
    if is_over && only_the_leader {
        return Vec::new();
    }

    let held: Vec<PathBuf> = pipes.held().filter_map(pipe_name).collect();
    let began = Member::read_even_if_ended(leader).map_or(u64::MAX, |leader| leader.started);
    let known: HashSet<(i32, u64)> = known.iter().map(|old| (old.pid, old.started)).collect();
    let (members, others): (Vec<Member>, Vec<Member>) =
        pids.into_iter().filter_map(Member::read).partition(|process| {
            process.session == leader
                || known.contains(&(process.pid, process.started))
                || process.started >= began && process.writes_to(&held)
        });
    with_descendants(members, others)
}

/// Whether no process has been started on this machine since this one.
fn is_the_newest(pid: i32) -> bool {
    fs::read_to_string("/proc/sys/kernel/ns_last_pid")
        .is_ok_and(|last| last.trim().parse() == Ok(pid))
}

fn pipe_name(pipe: &impl std::os::fd::AsRawFd) -> Option<PathBuf> {
    fs::read_link(format!("/proc/self/fd/{}", pipe.as_raw_fd())).ok()
}
