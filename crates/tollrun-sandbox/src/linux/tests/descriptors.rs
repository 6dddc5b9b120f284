//! Until its `exec`, a command's process shares init's descriptors. One of them is the host's root directory.

use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::sync::Arc;

use tollrun_completion::Exit;
use tollrun_policy::{Policy, Tier};
use tollrun_request::Request;
use tollrun_spawn::{Child, EnvironmentOptions, Launch};
use tollrun_tests::{Scratch, eventually, host_has};

use crate::linux::host::{Host, LandlockVersion};

fn host(scratch: &Scratch) -> Host {
    let host = Host::new(&scratch.path("state"), tollrun_egress::Egress::new());
    Host { home: Some(scratch.path("home")), ..host }
}

fn launch(scratch: &Scratch, words: &[&str]) -> Launch {
    let request = (scratch.env().into_iter())
        .fold(Request::argv(words), |request, (name, value)| request.with_env(name, value));
    Launch::new(request, Policy::default().with_tier(Tier::Full), scratch.path("workspace"))
}

async fn exits_with_zero(mut child: Child) -> bool {
    let exit = child.wait().await.unwrap();
    child.finish().await;
    exit == Exit::Code(0)
}

/// Whether the program succeeds in this directory of the workspace.
async fn succeeds(scratch: &Scratch, program: &str, directory: &str) -> bool {
    let launch =
        launch(scratch, &[program]).with_directory(scratch.path("workspace").join(directory));
    match Arc::new(host(scratch)).spawn(launch).await {
        Ok(child) => exits_with_zero(child).await,
        Err(_) => false,
    }
}

#[tokio::test]
async fn neither_the_directory_nor_the_program_is_reached_through_a_descriptor() {
    if !host_has(&["full"]) {
        return;
    }
    let scratch = Scratch::default();
    let link_to = |directory: PathBuf| {
        let link = scratch.path("workspace/link");
        drop(std::fs::remove_file(&link));
        symlink(directory, link).unwrap();
    };
    link_to("/bin".into());
    assert!(succeeds(&scratch, "true", "link").await && succeeds(&scratch, "link/true", ".").await);

    // Init's descriptors have the numbers that they had in this process.
    let open = std::fs::read_dir("/proc/self/fd").unwrap().count();
    for number in 3..open + 30 {
        link_to(format!("/proc/self/fd/{number}/bin").into());
        assert!(!succeeds(&scratch, "true", "link").await, "as the directory: {number}");
        assert!(!succeeds(&scratch, "link/true", ".").await, "as the program: {number}");
    }
}

/// It looks at each new process over and over, and fails if one is open to it while that has the host's program.
const ONLOOKER: &str = "import os, sys
seen = set()
open('ready', 'w').close()
while not os.path.exists('done'):
    for pid in filter(str.isdigit, os.listdir('/proc')):
        try:
            program = os.readlink(f'/proc/{pid}/exe')
        except OSError:
            continue
        assert program != sys.argv[1]
        seen.add(pid)
assert len(seen) > 1";

#[tokio::test]
async fn without_landlock_a_sessions_other_runs_cannot_look_into_a_command_that_is_starting() {
    if !host_has(&["full", "python3"]) {
        return;
    }
    let scratch = Scratch::default();
    let host = Arc::new(Host { landlock: LandlockVersion::NONE, ..host(&scratch) });
    let options = EnvironmentOptions::new(Policy::default(), scratch.path("workspace"));
    let session = host.prepare(options.with_session(true)).await.unwrap();
    let program = std::env::current_exe().unwrap();
    let onlooker = launch(&scratch, &["python3", "-c", ONLOOKER, program.to_str().unwrap()]);
    let onlooker = session.spawn(onlooker).await.unwrap();
    let ready = scratch.path("workspace/ready");
    tokio::task::spawn_blocking(move || eventually(|| ready.exists())).await.unwrap();

    // The capability that has guarded it must be gone after its `exec`.
    let lacks_it =
        "sleep 0.02; test $((0x$(sed -n 's/^CapPrm:.//p' /proc/$$/status) >> 20 & 1)) = 0";
    for _ in 0..40 {
        let child = session.spawn(launch(&scratch, &["sh", "-c", lacks_it])).await.unwrap();
        assert!(exits_with_zero(child).await);
    }
    scratch.write("workspace/done", "");
    assert!(exits_with_zero(onlooker).await);
}
