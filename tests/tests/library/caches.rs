//! The overlays on the caches, which one run of a runner leaves mounted for the next.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use tollrun::{Policy, Request, Secret};
use tollrun_tests::host_has;

use crate::{Host, assert_prints};

fn sandboxed() -> Host {
    let host = Host::with(|builder| builder.policy(Policy::default()));
    host.scratch.write("home/.cache/first", "");
    host
}

fn first_slot(host: &Host) -> PathBuf {
    let mut workspaces = fs::read_dir(host.scratch.path("state/caches/1")).unwrap();
    workspaces.next().unwrap().unwrap().path().join("0")
}

/// Each mount has a new work directory, so the time of that tells one from another.
fn last_mount(host: &Host) -> (i64, i64) {
    assert!(!first_slot(host).with_file_name("1").exists());
    let work = first_slot(host).join("work-0/work").metadata().unwrap();
    (work.ctime(), work.ctime_nsec())
}

/// A run with a secret shares nothing with the others, as one of another process does.
async fn run_apart(host: &Host, text: &str) {
    let request = Request::shell(text).with_secret(Secret::new("KEY", "long enough"));
    assert_prints(&host.run(request).await, "");
}

#[tokio::test]
async fn a_run_that_takes_them_over_sees_what_the_host_has_changed() {
    if !host_has(&["full"]) {
        return;
    }
    let host = sandboxed();
    // On a busy machine, they may expire between two runs.
    for round in 0..200 {
        let look = format!("cd ~/.cache; cat new-{round} replaced 2>/dev/null; true");
        host.shell(&look).await;
        let before = last_mount(&host);
        host.scratch.write(&format!("home/.cache/new-{round}"), "new ");
        host.scratch.write("replacement", round.to_string());
        fs::rename(host.scratch.path("replacement"), host.scratch.path("home/.cache/replaced"))
            .unwrap();
        assert_prints(&host.shell(&look).await, &format!("new {round}"));
        if last_mount(&host) == before {
            // It can still copy the host's files up.
            return assert_prints(
                &host.shell("cd ~/.cache; echo x >>first; cat first").await,
                "x\n",
            );
        }
    }
    panic!("no run has taken them over");
}

#[tokio::test]
async fn each_run_sees_the_last_write_of_any_other() {
    if !host_has(&["full"]) {
        return;
    }
    let host = sandboxed();
    for (change, seen) in [
        ("echo theirs >file", "file first theirs\n"),
        ("mkdir empty", "empty file first ours\n"),
        ("mv empty moved", "file first moved ours\n"),
        ("rm -r moved first", "file ours\n"),
    ] {
        assert_prints(&host.shell("echo ours >~/.cache/file").await, "");
        run_apart(&host, &format!("cd ~/.cache && grep -q ours file && {change}")).await;
        assert_prints(&host.shell("cd ~/.cache; echo * $(cat file)").await, seen);
    }
    assert!(!first_slot(&host).with_file_name("1").exists());
}

#[tokio::test]
async fn a_run_gets_new_ones_if_a_layer_has_been_replaced() {
    if !host_has(&["full"]) {
        return;
    }
    let host = sandboxed();
    assert_prints(&host.shell("cd ~/.cache; touch own; echo *").await, "first own\n");
    fs::rename(host.scratch.path("home"), host.scratch.path("old")).unwrap();
    host.scratch.write("home/.cache/second", "");
    assert_prints(&host.shell("cd ~/.cache; echo *").await, "own second\n");
    fs::remove_dir_all(host.scratch.path("home/.cache")).unwrap();
    host.scratch.write("home/.cache/third", "");
    assert_prints(&host.shell("cd ~/.cache; echo *").await, "own third\n");
    fs::remove_dir_all(first_slot(&host).join("upper")).unwrap();
    assert_prints(&host.shell("cd ~/.cache; touch later; echo *").await, "later third\n");
}
