//! A cgroup v2 for a run that has limits, where the host has been delegated a place for one.
//!
//! A cgroup with processes in it cannot have children with limits, and a library must not move its host. So
//! a run's cgroup usually lies beside the host's, in a parent that is this user's to divide.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{fs, io, process};

use rustix::fs::{Access, access, getxattr};
use tollrun_policy::Policy;

const ROOT: &str = "/sys/fs/cgroup";
const PREFIX: &str = "tollrun-";
/// The kernel counts threads too, and `limits.processes` does not. So its limit only stops a fork bomb from
/// getting far before the next count.
const ROOM_FOR_THREADS: u64 = 4096;

const LIMITS_THAT_WOULD_BE_LOST: [&str; 5] =
    ["memory.max", "memory.high", "cpu.max", "io.max", "cpuset.cpus"];

/// Dropping it removes it, if no process is left in it.
#[derive(Debug)]
pub(crate) struct Cgroup(PathBuf);

impl Cgroup {
    /// It gives `None` if the policy has no limit, or the run has to be sampled.
    pub(super) fn for_the_limits_of(policy: &Policy) -> Option<Self> {
        (policy.memory_limit().is_some() || policy.process_limit().is_some())
            .then(|| Self::create(policy.process_limit()).ok())?
    }

    /// # Errors
    /// The words say why there can be none.
    pub(super) fn create(processes: Option<u32>) -> io::Result<Self> {
        static MADE: AtomicU64 = AtomicU64::new(0);
        let (own, parent) = find_a_parent()?;
        remove_those_of_dead_hosts(&parent);
        let path = parent.join(format!("{PREFIX}{}-{}", process::id(), MADE.fetch_add(1, Relaxed)));
        let cgroup = fs::create_dir(&path).map(|()| Self(path))?;
        // The run leaves the host's own cgroup, and must not leave its limit behind.
        let inherited = read(&own, "pids.max").and_then(|it| it.parse().ok());
        let wanted = processes.map(|limit| u64::from(limit) + ROOM_FOR_THREADS);
        wanted
            .into_iter()
            .chain(inherited)
            .min()
            .map(|limit| cgroup.set("pids.max", limit))
            .transpose()?;
        Ok(cgroup)
    }

    /// The path is relative to the root.
    pub(super) fn list_of_processes(&self) -> PathBuf {
        self.0.strip_prefix("/").unwrap_or(&self.0).join("cgroup.procs")
    }

    /// Call this only once the command has been executed. Until then it shares the host's memory, and the
    /// kernel would kill the host along with it.
    pub(super) fn limit_memory(&self, bytes: u64) -> io::Result<()> {
        // A kernel without swap lacks this file.
        let _ = self.set("memory.swap.max", 0);
        self.set("memory.oom.group", 1)?;
        self.set("memory.max", bytes)
    }

    pub(super) fn count_processes(&self) -> usize {
        read(&self.0, "cgroup.procs").map_or(0, |list| list.lines().count())
    }

    /// Whether the kernel has found no way to keep it within its own limit on memory.
    pub(super) fn has_run_out_of_memory(&self) -> bool {
        read(&self.0, "memory.events").is_some_and(|events| {
            events.lines().any(|line| line.strip_prefix("oom ").is_some_and(|count| count != "0"))
        })
    }

    /// Kills all of its processes at once. Before Linux 5.14 it cannot, and says so.
    pub(super) fn kill(&self) -> bool {
        self.set("cgroup.kill", 1).is_ok()
    }

    fn set(&self, file: &str, value: u64) -> io::Result<()> {
        fs::write(self.0.join(file), value.to_string())
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        // If this fails, a later host removes it.
        let _ = fs::remove_dir(&self.0);
    }
}

/// Gives the host's own cgroup too.
fn find_a_parent() -> io::Result<(PathBuf, PathBuf)> {
    let membership = fs::read_to_string("/proc/self/cgroup")?;
    let own = membership
        .lines()
        .find_map(|line| line.strip_prefix("0::/"))
        .map(|it| Path::new(ROOT).join(it));
    let own = own.filter(|own| own.join("cgroup.controllers").exists());
    let own = own.ok_or_else(|| io::Error::other("this host does not use cgroup v2"))?;
    let is_unlimited =
        |file: &&str| read(&own, file).is_none_or(|it| it.is_empty() || it.starts_with("max"));
    let beside = own.parent().filter(|parent| parent.starts_with(ROOT) && is_delegated(parent));
    let lost = LIMITS_THAT_WOULD_BE_LOST.iter().find(|file| !is_unlimited(file));
    let why_not = match lost {
        Some(file) if beside.is_some() => {
            format!("a run's own cgroup would escape this one's {file}")
        }
        _ if is_delegated(&own) => {
            "this process is in the delegated cgroup itself, and not below it".to_owned()
        }
        _ => "no cgroup is delegated to this process".to_owned(),
    };
    let beside = beside.filter(|_| lost.is_none());
    // Whoever is delegated a cgroup has to enable its controllers. If that fails, the check below says so.
    beside
        .filter(|it| !can_hold_limits(it))
        .map(|it| fs::write(it.join("cgroup.subtree_control"), "+memory +pids"));
    let parent = [own.as_path()]
        .into_iter()
        .chain(beside)
        .find(|it| can_hold_limits(it))
        .map(Path::to_owned);
    let parent = parent.ok_or_else(|| io::Error::other(why_not))?;
    Ok((own, parent))
}

/// Root can write every cgroup, but most are systemd's to manage. So are a user's slices: a run beside a unit
/// would escape that unit's rules, and outlive it.
fn is_delegated(cgroup: &Path) -> bool {
    let is_marked = |name: &str| getxattr(cgroup, name, &mut [0_u8; 8]).is_ok();
    let has_no_manager = cgroup == Path::new(ROOT) && !Path::new("/run/systemd/system").exists();
    cgroup.metadata().is_ok_and(|it| it.uid() != 0)
        && cgroup.extension().is_none_or(|it| it != "slice")
        || is_marked("user.delegate")
        || is_marked("trusted.delegate")
        || has_no_manager
}

fn can_hold_limits(parent: &Path) -> bool {
    let enabled = read(parent, "cgroup.subtree_control").unwrap_or_default();
    ["memory", "pids"].iter().all(|wanted| enabled.split_whitespace().any(|it| it == *wanted))
        && access(parent.join("cgroup.procs"), Access::WRITE_OK).is_ok()
}

/// Only an empty cgroup can be removed.
fn remove_those_of_dead_hosts(parent: &Path) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        let name = entry.file_name();
        let host = name
            .to_str()
            .and_then(|name| name.strip_prefix(PREFIX)?.split_once('-')?.0.parse::<u32>().ok());
        if host.is_some_and(|host| !Path::new(&format!("/proc/{host}")).exists()) {
            let _ = fs::remove_dir(entry.path());
        }
    }
}

fn read(cgroup: &Path, file: &str) -> Option<String> {
    Some(fs::read_to_string(cgroup.join(file)).ok()?.trim().to_owned())
}
