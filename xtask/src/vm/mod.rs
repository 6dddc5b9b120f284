//! Runs the sandbox's tests on other hosts: in guests under qemu, and in containers. It also cuts a guest's
//! power. No guest or container has a network.
//!
//! The hosts run `xtask/vm/tests.sh` or `distribution.sh`, against the static binary. What is downloaded is kept in
//! `target/vm`, beside a log for each host.

mod containers;
mod distributions;
mod files;
mod guests;
mod power;

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{fs, thread};

use anyhow::{Result, ensure};

use crate::cross::Processor::{self, Arm64, X86_64};
use crate::debian;
use distributions::Distribution;
use files::Files;

const NEEDED: &str =
    "qemu-system-x86 qemu-system-arm podman runc kmod cpio e2fsprogs xz-utils python3-venv";

#[derive(Clone, Copy)]
enum Kind {
    Guest { kernel: &'static str, processor: Processor, has_namespaces: bool },
    Container(containers::Profile),
    Distribution(Distribution),
    PowerCuts,
}

const HOSTS: [(&str, Kind); 10] = [
    ("arm64", Kind::Guest { kernel: "6.12", processor: Arm64, has_namespaces: true }),
    ("6.12", Kind::Guest { kernel: "6.12", processor: X86_64, has_namespaces: true }),
    ("6.1", Kind::Guest { kernel: "6.1", processor: X86_64, has_namespaces: true }),
    ("no-namespaces", Kind::Guest { kernel: "6.1", processor: X86_64, has_namespaces: false }),
    ("power", Kind::PowerCuts),
    ("podman", Kind::Container(containers::Profile::Podman)),
    ("docker", Kind::Container(containers::Profile::Docker)),
    ("unconfined", Kind::Container(containers::Profile::Unconfined)),
    ("debian-11", Kind::Distribution(Distribution::OldDebian)),
    ("busybox", Kind::Distribution(Distribution::Busybox)),
];

/// The arguments are the names of hosts. With none, all are tried.
pub(crate) fn run(arguments: impl Iterator<Item = String>) -> Result<()> {
    let (wanted, names): (Vec<String>, _) = (arguments.collect(), HOSTS.map(|(name, _)| name));
    ensure!(
        wanted.iter().all(|it| names.contains(&it.as_str())),
        "usage: cargo xtask vm-test [{}]...",
        names.join("|")
    );
    debian::install(NEEDED.split(' '))?;
    let directory: PathBuf = crate::metadata()?.target_directory.join("vm").into();
    fs::create_dir_all(&directory)?;

    // All is built first, since a build beside a guest would make its tests time out.
    let mut files = Files::new(directory.clone());
    let mut jobs = Vec::new();
    for (name, kind) in HOSTS
        .into_iter()
        .filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|it| it == name))
    {
        jobs.push((name, prepare(kind, &mut files)?));
    }
    let (jobs, failed) = (Mutex::new(jobs.into_iter()), Mutex::new(Vec::new()));
    let work = || {
        while let Some((name, job)) = jobs.lock().ok().and_then(|mut jobs| jobs.next()) {
            let log = directory.join(format!("{name}.log"));
            match job(&log) {
                Ok(summary) => println!("{name}: passed\n{summary}"),
                Err(error) => {
                    println!("{name}: FAILED, see {}: {error:#}", log.display());
                    failed.lock().into_iter().for_each(|mut failed| failed.push(name));
                }
            }
        }
    };
    let cores = thread::available_parallelism()?.get();
    thread::scope(|scope| (0..cores).for_each(|_| drop(scope.spawn(work))));
    let failed = failed.into_inner()?;
    ensure!(failed.is_empty(), "{} failed", failed.join(", "));
    Ok(())
}

/// It takes the path for its log, and gives a summary.
type Job = Box<dyn FnOnce(&Path) -> Result<String> + Send>;

fn prepare(kind: Kind, files: &mut Files) -> Result<Job> {
    match kind {
        Kind::Guest { kernel, processor, has_namespaces } => {
            guests::prepare(files, kernel, processor, has_namespaces)
        }
        Kind::Container(profile) => containers::prepare(files, profile),
        Kind::Distribution(distribution) => distributions::prepare(files, distribution),
        Kind::PowerCuts => power::prepare(files),
    }
}

/// What `tests.sh` has marked for the summary. It fails unless that script has come to its end.
fn summary_of(log: &Path) -> Result<String> {
    let log = String::from_utf8_lossy(&fs::read(log)?).into_owned();
    ensure!(log.lines().any(|line| line == "ALL PASSED"), "not all tests have passed");
    Ok(log
        .lines()
        .filter_map(|line| line.strip_prefix("SUMMARY"))
        .flat_map(|line| [line, "\n"])
        .collect())
}
