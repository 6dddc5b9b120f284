//! The overlays on the caches, which one run of a runner leaves mounted for the next.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use tollrun::{Policy, Request, Secret};
use tollrun_tests::host_has;

use crate::{Host, assert_prints};

fn first_slot(host: &Host) -> PathBuf {
    let mut workspaces = fs::read_dir(host.scratch.path("state/caches/1")).unwrap();
    workspaces.next().unwrap().unwrap().path().join("0")
}

/// Each mount has a new work directory, so the time of that tells one from another.
fn last_mount(host: &Host) -> (i64, i64) {
    let mark = first_slot(host).join("work-0/work/incompat").metadata().unwrap();
    (mark.ctime(), mark.ctime_nsec())
}

/// Gives a runner whose last run has taken overlays over, and has looked at each file in the cache.
async fn with_kept_overlays() -> Host {
    let host = Host::with(|builder| builder.policy(Policy::default()));
    host.scratch.write("home/.cache/hosts", "old\n");
    assert_prints(&in_the_cache(&host, "echo ours >own").await, "");
    // On a busy machine, they may expire between two runs.
    for _ in 0..200 {
        let before = last_mount(&host);
        assert_prints(&in_the_cache(&host, "cat *; test ! -e new").await, "old\nours\n");
        if last_mount(&host) == before {
            assert!(!first_slot(&host).with_file_name("1").exists());
            return host;
        }
    }
    panic!("no run has taken them over");
}

async fn in_the_cache(host: &Host, text: &str) -> tollrun::Completion {
    host.shell(&format!("cd ~/.cache; {text}")).await
}

/// A run with a secret shares nothing with the others, as one of another process does.
fn apart(text: &str) -> Request {
    Request::shell(format!("cd ~/.cache; {text}")).with_secret(Secret::new("KEY", "long enough"))
}

#[tokio::test]
async fn the_next_run_sees_what_the_host_has_changed() {
    if !host_has(&["full"]) {
        return;
    }
    let host = with_kept_overlays().await;
    host.scratch.write("home/.cache/new", "new\n");
    host.scratch.write("replacement", "replaced\n");
    fs::rename(host.scratch.path("replacement"), host.scratch.path("home/.cache/hosts")).unwrap();
    let done = in_the_cache(&host, "echo more >>hosts; cat *").await;
    assert_prints(&done, "replaced\nmore\nnew\nours\n");
}

#[tokio::test]
async fn a_run_apart_comes_between_two_others_as_if_nothing_were_kept() {
    if !host_has(&["full"]) {
        return;
    }
    let host = with_kept_overlays().await;
    assert_prints(&host.run(apart("mv own moved; echo theirs >new")).await, "");
    assert!(!first_slot(&host).with_file_name("1").exists());
    let done = in_the_cache(&host, "echo more >>hosts; echo *; cat *").await;
    assert_prints(&done, "hosts moved new\nold\nmore\nours\ntheirs\n");
}

#[tokio::test]
async fn the_next_run_sees_the_writes_of_one_that_is_still_running() {
    if !host_has(&["full"]) {
        return;
    }
    let host = with_kept_overlays().await;
    let (mut first, _) = host.start_until_output("echo; exec sleep 100").await;
    let (_beside, mut output) = host.start_live(apart("echo theirs >new; echo; exec sleep 100"));
    output.next_chunk().await.unwrap();
    first.cancel();
    first.wait().await;
    assert_prints(&in_the_cache(&host, "cat new").await, "theirs\n");
    host.runner.shutdown().await;
}

#[tokio::test]
async fn the_next_run_gets_new_ones_if_a_layer_has_been_replaced() {
    for replaced in ["home", "home/.cache"].into_iter().filter(|_| host_has(&["full"])) {
        let host = with_kept_overlays().await;
        fs::rename(host.scratch.path(replaced), host.scratch.path("earlier")).unwrap();
        host.scratch.write("home/.cache/new", "");
        assert_prints(&in_the_cache(&host, "echo *").await, "new own\n");
    }
}

#[tokio::test]
async fn the_next_run_starts_afresh_if_the_earlier_writes_have_been_removed() {
    if !host_has(&["full"]) {
        return;
    }
    let host = with_kept_overlays().await;
    fs::remove_dir_all(first_slot(&host).join("upper")).unwrap();
    assert_prints(&in_the_cache(&host, "touch new; echo *").await, "hosts new\n");
}

#[tokio::test]
async fn the_next_run_sees_what_has_been_merged_from_a_run_beside_the_last() {
    if !host_has(&["full"]) {
        return;
    }
    let host = with_kept_overlays().await;
    let (mut first, _) = host.start_until_output("ls ~/.cache/new; exec sleep 100").await;
    assert_prints(&host.run(apart("echo theirs >new; rm hosts")).await, "");
    first.cancel();
    first.wait().await;
    assert_prints(&in_the_cache(&host, "cat *").await, "theirs\nours\n");
}
