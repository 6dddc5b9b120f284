//! Until its `exec`, a command's process is traced and has the host's memory, and a session's other runs can signal it.

use std::os::unix::fs::symlink;
use std::sync::Arc;
use std::time::Duration;

use tollrun_completion::Exit;
use tollrun_policy::{Policy, Tier};
use tollrun_spawn::Launch;
use tollrun_tests::{Scratch, host_has};

use super::starting::{exits_with_zero, launch, session, until_ready};
use super::{host, request};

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

/// A `PATH` whose search takes long enough for a signal to come before the `exec`.
///
/// It has few entries, each of which is slow to follow. Linux 6.1 copies the whole environment for each entry that is
/// tried, so many thousands of quick ones take minutes in an emulator.
fn slow_path(scratch: &Scratch) -> String {
    symlink("./".repeat(500), scratch.path("workspace/here")).unwrap();
    let entry = format!("{}{}:", scratch.path("workspace").display(), "/here".repeat(30));
    entry.repeat(300) + "/bin:/usr/bin"
}

/// How ten runs of `true` end while another run of their session keeps signalling them.
async fn exits_under(signals: &[&str]) -> Vec<Exit> {
    let scratch = Scratch::default();
    let host = Arc::new(host(&scratch));
    let session = session(&host, &scratch).await;
    // In a session's PID namespace, -1 stands for that session's processes alone.
    let words = [&["python3", "-c", SIGNALLER], signals].concat();
    let signaller = session.spawn(launch(&scratch, &words)).await.unwrap();
    until_ready(&scratch).await;

    let (path, mut exits) = (slow_path(&scratch), Vec::new());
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
