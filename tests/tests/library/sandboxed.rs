//! What only a program that uses the library can set up around a sandbox.

use std::time::Duration;

use tollrun::completion::Details;
use tollrun::ledger::SqliteLedger;
use tollrun::spool::FileStore;
use tollrun::{AllowAll, Policy, Request, Tier};
use tollrun_tests::{Scratch, eventually, host_has, is_running};

use crate::{Host, assert_outcome};

fn tiers() -> impl Iterator<Item = Tier> {
    [Tier::Full, Tier::Landlock].into_iter().filter(|tier| host_has(&[&tier.to_string()]))
}

#[tokio::test]
async fn stores_in_directories_of_the_callers_choice_are_hidden() {
    for (tier, reports) in tiers().flat_map(|tier| [(tier, true), (tier, false)]) {
        let scratch = Scratch::default();
        let runner = tollrun::builder_in(scratch.path("state"), AllowAll)
            .store(FileStore::new(scratch.path("output")))
            .ledger(SqliteLedger::new(scratch.path("record")))
            .policy(Policy::default().with_tier(tier).with_report_denials(reports))
            .workspace(scratch.path("workspace"))
            .build();
        let host = Host { scratch, runner };
        for file in ["output/.format", "record/ledger.sqlite"] {
            let completion = host.shell(&format!("head -c 6 ../{file}")).await;
            assert!(host.scratch.path(file).exists());
            assert!(completion.tail().contains("Permission denied"), "{completion:?}");
        }
    }
}

#[test]
fn an_idle_runtime_does_not_lift_a_detached_runs_timeout() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    for tier in tiers().chain([Tier::None]) {
        let host = Host::with(|builder| builder.policy(Policy::default().with_tier(tier)));
        let mark = format!("100.{}", std::process::id());
        let request = Request::shell(format!("sleep {mark}; echo late"));
        let id = runtime.block_on(async {
            let mut run =
                host.runner.start(host.at_home(request.with_timeout(Duration::from_secs(1))));
            let id = run.started().await.details().id.clone();
            run.detach();
            id
        });
        eventually(|| is_running(&mark));
        eventually(|| !is_running(&mark));
        let completion = runtime.block_on(host.runner.wait(&id)).unwrap();
        assert_outcome(&completion, "timed out (ended by SIGTERM)");
        assert_eq!(completion.tail(), "");
    }
}

#[tokio::test]
async fn a_caller_that_stops_waiting_is_told_how_the_run_is_confined() {
    for tier in tiers() {
        let host = Host::with(|builder| builder.policy(Policy::default().with_tier(tier)));
        let request = host.at_home(Request::shell("sleep 100").with_id("x".parse().unwrap()));
        let [mut one, mut other] = [request.clone(), request].map(|it| host.runner.start(it));
        // The second finds the first one's record before that has a sandbox.
        let (first, second) = (one.started().await, other.started().await);
        let (owner, waiter) =
            if second.details().replayed { (first, &mut other) } else { (second, &mut one) };
        let confinement = |it: &Details| (it.sandbox, it.unenforced.clone());
        let recorded = async {
            let status = async || host.runner.status(&owner.details().id).await.unwrap();
            while confinement(status().await.details()) != confinement(owner.details()) {}
        };
        tokio::time::timeout(Duration::from_mins(1), recorded).await.unwrap();
        waiter.cancel();
        let left = waiter.wait().await;
        assert_outcome(&left, "cancelled");
        assert_eq!(confinement(left.details()), confinement(owner.details()));
        host.runner.shutdown().await;
    }
}
