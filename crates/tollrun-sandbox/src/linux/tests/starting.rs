//! What the tests of a command's start have in common.

use std::sync::Arc;

use tollrun_completion::Exit;
use tollrun_policy::{Policy, Tier};
use tollrun_spawn::{Child, Environment, EnvironmentOptions, Launch};
use tollrun_tests::{Scratch, eventually};

use super::request;
use crate::linux::host::Host;

pub(super) fn launch(scratch: &Scratch, words: &[&str]) -> Launch {
    let policy = Policy::default().with_tier(Tier::Full);
    Launch::new(request(scratch, words), policy, scratch.path("workspace"))
}

pub(super) async fn exits_with_zero(mut child: Child) -> bool {
    let exit = child.wait().await.unwrap();
    child.finish().await;
    exit == Exit::Code(0)
}

pub(super) async fn session(host: &Arc<Host>, scratch: &Scratch) -> Box<dyn Environment> {
    let options = EnvironmentOptions::new(Policy::default(), scratch.path("workspace"));
    host.prepare(options.with_session(true)).await.unwrap()
}

/// Waits until a command has made the file `ready`.
pub(super) async fn until_ready(scratch: &Scratch) {
    let ready = scratch.path("workspace/ready");
    tokio::task::spawn_blocking(move || eventually(|| ready.exists())).await.unwrap();
}
