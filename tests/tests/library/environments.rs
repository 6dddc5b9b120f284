//! What the runs of one environment share, and what is renewed for each.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tollrun::completion::Sandbox;
use tollrun::ledger::MemoryLedger;
use tollrun::policy::PathRule;
use tollrun::sandbox::SandboxSpawner;
use tollrun::spawn::{Child, Environment, EnvironmentOptions, Exit, Launch, SpawnError, Spawner};
use tollrun::spool::MemoryStore;
use tollrun::{AllowAll, Policy, Request, Runner, Secret, Tier};
use tollrun_tests::{Scratch, host_has};

use crate::{Host, assert_prints};

async fn prepare(host: &Host) -> Box<dyn Environment> {
    let options = EnvironmentOptions::new(Policy::default(), host.scratch.path("workspace"));
    SandboxSpawner::new(host.scratch.path("state")).prepare(options).await.unwrap().unwrap()
}

fn launch(host: &Host, request: Request, policy: Policy) -> Launch {
    Launch::new(host.at_home(request), policy, host.scratch.path("workspace"))
}

async fn succeeds(host: &Host, environment: &dyn Environment, request: Request) -> bool {
    let mut child = environment.spawn(launch(host, request, Policy::default())).await.unwrap();
    let exit = child.wait().await.unwrap();
    child.finish().await;
    exit == Exit::Code(0)
}

#[tokio::test]
async fn runs_share_the_tmp_of_their_own_environment_unless_they_have_secrets() {
    if !host_has(&["full"]) {
        return;
    }
    let host = Host::new();
    let (one, other) = (prepare(&host).await, prepare(&host).await);
    let look = Request::shell("test -e /tmp/left");
    assert!(succeeds(&host, &*one, Request::shell("touch /tmp/left")).await);
    assert!(succeeds(&host, &*one, look.clone()).await);
    assert!(!succeeds(&host, &*other, look.clone()).await);
    assert!(!succeeds(&host, &*one, look.with_secret(Secret::new("KEY", "long enough"))).await);
}

#[tokio::test]
async fn protection_follows_the_workspace_from_one_run_to_the_next() {
    if !host_has(&["full"]) {
        return;
    }
    let host = Host::new();
    let environment = prepare(&host).await;
    assert!(succeeds(&host, &*environment, Request::shell("git init -q")).await);
    assert!(!succeeds(&host, &*environment, Request::shell("touch .git/hooks/pre-commit")).await);
    assert!(!host.scratch.path("workspace/.git/hooks/pre-commit").exists());
}

#[tokio::test]
async fn each_workspace_has_its_own_caches_in_one_environment() {
    if !host_has(&["full"]) {
        return;
    }
    let host = Host::new();
    let environment = prepare(&host).await;
    host.scratch.write("other/file", "");
    assert!(succeeds(&host, &*environment, Request::shell("touch ~/.cache/own")).await);
    let look = host.at_home(Request::shell("test -e ~/.cache/own"));
    let elsewhere = Launch::new(look, Policy::default(), host.scratch.path("other"));
    assert_eq!(environment.spawn(elsewhere).await.unwrap().wait().await.unwrap(), Exit::Code(1));
}

#[tokio::test]
async fn each_run_of_an_environment_has_the_tier_of_its_own_policy() {
    if !host_has(&["full"]) {
        return;
    }
    let host = Host::new();
    let environment = prepare(&host).await;
    for (tier, sandbox) in [(Tier::None, Sandbox::None), (Tier::Full, Sandbox::Full)] {
        let launch = launch(&host, Request::shell("true"), Policy::default().with_tier(tier));
        assert_eq!(environment.spawn(launch).await.unwrap().sandbox(), sandbox);
    }
}

/// A wrapper that knows nothing of environments.
struct Counting(SandboxSpawner, Arc<AtomicUsize>);

#[async_trait::async_trait]
impl Spawner for Counting {
    async fn spawn(&self, launch: Launch) -> Result<Child, SpawnError> {
        self.1.fetch_add(1, Ordering::Relaxed);
        self.0.spawn(launch).await
    }
}

#[tokio::test]
async fn a_wrapper_that_prepares_nothing_sees_every_launch_and_its_runs_still_share() {
    if !host_has(&["full"]) {
        return;
    }
    let (scratch, launches) = (Scratch::default(), Arc::default());
    let spawner = Counting(SandboxSpawner::new(scratch.path("state")), Arc::clone(&launches));
    let builder = Runner::builder(AllowAll, spawner, MemoryStore::new(), MemoryLedger::new());
    let host = Host { runner: builder.workspace(scratch.path("workspace")).build(), scratch };
    assert_prints(&host.shell("echo kept >/tmp/left").await, "");
    assert_prints(&host.shell("cat /tmp/left").await, "kept\n");
    assert_eq!(launches.load(Ordering::Relaxed), 2);
}

#[tokio::test]
async fn a_link_that_a_run_leaves_in_the_shared_tmp_is_not_followed_to_set_up_the_next() {
    if !host_has(&["full"]) {
        return;
    }
    // The sandbox has to make a copy of a link in the host's `/tmp` that a rule goes through.
    let in_tmp = Scratch::new_in("/tmp");
    let link = in_tmp.path("home/link");
    let policy = Policy::default().with_added_paths(PathRule::DenyWrite, [&link]);
    let host = Host::with(|builder| builder.policy(policy));
    host.scratch.write("workspace/file", "");
    std::os::unix::fs::symlink(host.scratch.path("workspace/file"), &link).unwrap();

    let top = link.ancestors().nth(2).unwrap();
    assert_prints(&host.shell(&format!("rm -r {top:?} && ln -s $PWD {top:?}")).await, "");
    assert_eq!(host.shell("true").await.outcome().name(), "error");
    assert!(!host.scratch.path("workspace/home").exists());
}
