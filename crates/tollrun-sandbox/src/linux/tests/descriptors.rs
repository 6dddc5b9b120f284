//! Until its `exec`, a command's process has init's descriptors and the host's program. Both lead to the host's mounts.

use std::fs::Permissions;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tollrun_completion::Exit;
use tollrun_policy::{Policy, Tier};
use tollrun_spawn::{Child, EnvironmentOptions, Launch};
use tollrun_tests::{Scratch, eventually, host_has};

use super::{host, request};
use crate::linux::host::{Host, LandlockVersion};

fn launch(scratch: &Scratch, words: &[&str]) -> Launch {
    let policy = Policy::default().with_tier(Tier::Full);
    Launch::new(request(scratch, words), policy, scratch.path("workspace"))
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

#[tokio::test]
async fn the_hosts_program_cannot_be_started_through_proc() {
    if !host_has(&["full"]) {
        return;
    }
    let scratch = Scratch::default();
    symlink("/proc/thread-self/exe", scratch.path("workspace/link")).unwrap();
    scratch.write("workspace/script", "#!/proc/self/exe --list\n");
    let executable = Permissions::from_mode(0o755);
    std::fs::set_permissions(scratch.path("workspace/script"), executable).unwrap();
    let host = Arc::new(host(&scratch));
    let options = EnvironmentOptions::new(Policy::default(), scratch.path("workspace"));
    let session = host.prepare(options.with_session(true)).await.unwrap();

    // With `--list`, this program would run no test.
    for words in [&["/proc/self/exe", "--list"][..], &["./link", "--list"], &["./script"]] {
        let alone = host.spawn(launch(&scratch, words)).await;
        for refused in [alone, session.spawn(launch(&scratch, words)).await] {
            let reason = refused.unwrap_err().to_string();
            assert!(reason.contains("name the program by its own path"), "{words:?}: {reason}");
        }
    }
    let program = std::env::current_exe().unwrap();
    let by_its_path = launch(&scratch, &[program.to_str().unwrap(), "--list"]);
    assert!(exits_with_zero(host.spawn(by_its_path).await.unwrap()).await);
}

#[tokio::test]
async fn a_program_starts_with_no_tracer_and_no_signal_blocked_or_pending() {
    if !host_has(&["full"]) {
        return;
    }
    let scratch = Scratch::default();
    let copy = launch(&scratch, &["cp", "/proc/self/status", "status"]);
    assert!(exits_with_zero(Arc::new(host(&scratch)).spawn(copy).await.unwrap()).await);
    let status = std::fs::read_to_string(scratch.path("workspace/status")).unwrap();
    for key in ["TracerPid:\t", "SigBlk:\t", "SigPnd:\t", "ShdPnd:\t"] {
        let value = status.lines().find_map(|line| line.strip_prefix(key)).unwrap();
        assert_eq!(value.trim_matches('0'), "", "{key}");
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
    assert!(onlooker.unenforced().iter().any(|it| it == "own-program"));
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

/// It sends these signals to every other process of its session, over and over, for a minute at most.
const SIGNALLER: &str = "import os, signal, sys, time
open('ready', 'w').close()
end = time.time() + 60
while not os.path.exists('done') and time.time() < end:
    for name in sys.argv[1:]:
        try:
            os.kill(-1, signal.Signals[name])
        except ProcessLookupError:
            pass
    time.sleep(0.01)";

/// How ten runs of `true` end while another run of their session keeps signalling them.
async fn exits_under(signals: &[&str]) -> Vec<Exit> {
    let scratch = Scratch::default();
    let host = Arc::new(host(&scratch));
    let options = EnvironmentOptions::new(Policy::default(), scratch.path("workspace"));
    let session = host.prepare(options.with_session(true)).await.unwrap();
    // In a session's PID namespace, -1 stands for that session's processes alone.
    let words = [&["python3", "-c", SIGNALLER], signals].concat();
    let signaller = session.spawn(launch(&scratch, &words)).await.unwrap();
    let ready = scratch.path("workspace/ready");
    tokio::task::spawn_blocking(move || eventually(|| ready.exists())).await.unwrap();

    // The search of this path takes long enough for a signal to come before the `exec`.
    let (path, mut exits) = (format!("{}/bin:/usr/bin", "/no:".repeat(30_000)), Vec::new());
    for _ in 0..10 {
        let slow = request(&scratch, &["true"]).with_env("PATH", &path);
        let policy = Policy::default().with_tier(Tier::Full);
        let start = session.spawn(Launch::new(slow, policy, scratch.path("workspace")));
        let mut child = tokio::time::timeout(Duration::from_mins(1), start).await.unwrap().unwrap();
        exits.push(child.wait().await.unwrap());
        child.finish().await;
    }
    scratch.write("workspace/done", "");
    assert!(exits_with_zero(signaller).await);
    exits
}

#[tokio::test]
async fn a_command_that_is_stopped_and_continued_before_its_exec_still_starts() {
    if host_has(&["full", "python3"]) {
        assert_eq!(exits_under(&["SIGSTOP", "SIGCONT"]).await, vec![Exit::Code(0); 10]);
    }
}

#[tokio::test]
async fn a_signal_before_the_exec_ends_a_command_without_a_dump_of_the_hosts_memory() {
    if host_has(&["full", "python3"]) {
        let exits = exits_under(&["SIGTRAP"]).await;
        assert!(exits.contains(&Exit::Code(128 + 5)), "{exits:?}");
    }
}
