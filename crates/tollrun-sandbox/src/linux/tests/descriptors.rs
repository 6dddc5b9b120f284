//! Until its `exec`, a command's process shares init's descriptors. One of them is the host's root directory.

use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::sync::Arc;

use tollrun_completion::Exit;
use tollrun_policy::{Policy, Tier};
use tollrun_request::Request;
use tollrun_spawn::Launch;
use tollrun_tests::{Scratch, host_has};

use crate::linux::Host;

/// Whether the program succeeds in this directory of the workspace.
async fn succeeds(scratch: &Scratch, program: &str, directory: &str) -> bool {
    let host = Host {
        home: Some(scratch.path("home")),
        ..Host::new(&scratch.path("state"), tollrun_egress::Egress::new())
    };
    let request = (scratch.env().into_iter())
        .fold(Request::argv([program]), |request, (name, value)| request.with_env(name, value));
    let workspace = scratch.path("workspace");
    let launch = Launch::new(request, Policy::default().with_tier(Tier::Full), &workspace);
    let Ok(mut child) =
        Arc::new(host).spawn(launch.with_directory(workspace.join(directory))).await
    else {
        return false;
    };
    let exit = child.wait().await.unwrap();
    child.finish().await;
    exit == Exit::Code(0)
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
