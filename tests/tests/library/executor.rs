//! No run makes the executor wait for a file system.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use tollrun::{Policy, Request, Retention, Secret, Tier};
use tollrun_tests::{Scratch, host_has};

use crate::{Host, assert_prints};

const UNDER_STRACE: &str = "TOLLRUN_TEST_UNDER_STRACE";
/// Looking for this file marks the start and the end of the work in the trace.
const MARK: &str = "/proc/no-such-mark";

/// It runs itself again under strace, which writes a file for each thread.
#[tokio::test]
async fn the_executor_touches_no_file_outside_proc() {
    if env::var_os(UNDER_STRACE).is_some() {
        return use_every_part().await;
    }
    if !host_has(&["full", "landlock", "strace"]) {
        return;
    }
    let trace = Scratch::default();
    let mut strace = Command::new("strace");
    strace.args([
        "-ff",
        "-y",
        "-e",
        "signal=none",
        "-e",
        "trace=%file,fsync,fdatasync,flock,getdents64,pread64,pwrite64",
        "-o",
    ]);
    strace.arg(trace.path("workspace/calls")).arg(env::current_exe().unwrap());
    strace.args(["the_executor_touches_no_file"]).env(UNDER_STRACE, "1");
    let ran = strace.output().unwrap();
    assert!(ran.status.success(), "{ran:?}");

    let files = fs::read_dir(trace.path("workspace")).unwrap();
    let mut threads = files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap());
    let calls = threads.find(|calls| calls.contains(MARK)).unwrap();
    let parts: Vec<&str> = calls.split(MARK).collect();
    assert_eq!(parts.len(), 3, "{calls}");
    // The kernel answers these from memory.
    let never_wait = ["/proc", "/sys/", "LOCK_UN", "RESOLVE_CACHED"];
    let is_on_a_disk =
        |line: &&str| line.contains('/') && !never_wait.iter().any(|it| line.contains(it));
    let lines = parts[1].rsplit_once('\n').unwrap().0.lines().skip(1);
    assert_eq!(lines.filter(is_on_a_disk).collect::<Vec<_>>(), [""; 0]);
}

async fn use_every_part() {
    let hosts = [Tier::Full, Tier::Landlock, Tier::None]
        .map(|tier| Host::with(|builder| builder.policy(Policy::default().with_tier(tier))));
    for host in &hosts {
        host.scratch.write_failing_crate();
    }
    assert!(!Path::new(MARK).exists());
    for host in &hosts {
        assert_prints(&host.shell("git init -q && git commit -qm first --allow-empty").await, "");
        let named = Request::shell("echo out").with_id("x".parse().unwrap());
        for request in [named.clone(), named] {
            assert_prints(&host.run(request).await, "out\n");
        }
        let secret = Secret::new("KEY", "long enough").in_a_file();
        assert_prints(&host.run(Request::shell("test -s $KEY").with_secret(secret)).await, "");
        assert_prints(&host.run(Request::shell("true").with_revision("HEAD")).await, "");
        assert_prints(&host.run(Request::shell("true").with_cwd("src/..")).await, "");
        assert!(host.run(Request::argv(["no-such-program"])).await.failed());

        let mut output = host.runner.output(&"x".parse().unwrap()).await.unwrap();
        assert_eq!(output.next_chunk().await.unwrap().unwrap().bytes, "out\n");
        let freed = host.runner.gc(Retention::default().with_output_bytes(0)).await.unwrap();
        assert!(freed.outputs > 0);
        host.runner.shutdown().await;
    }
    assert!(!Path::new(MARK).exists());
}
