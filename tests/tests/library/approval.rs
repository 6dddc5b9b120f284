use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use tollrun::gate::{GateError, Proposal, Question};
use tollrun::{
    Answer, Approver, CommandRules, Policy, Request, RunId, RunnerBuilder, StartOptions,
};

use crate::{Host, assert_outcome, assert_prints};

fn host(adjust: impl FnOnce(RunnerBuilder) -> RunnerBuilder) -> Host {
    let policy = "sandbox.tier = 'none'\ncommands = { ask = ['echo'], deny = ['echo never'] }";
    let mut host = Host::new();
    let builder = tollrun::builder_in(host.scratch.path("state"), CommandRules);
    let builder = builder.workspace(host.scratch.path("workspace"));
    host.runner = adjust(builder.policy(Policy::from_toml(policy).unwrap())).build();
    host
}

/// Says yes after this long, or never.
struct Slow(Option<Duration>);

#[async_trait::async_trait]
impl Approver for Slow {
    async fn approve(&self, proposal: &Proposal, _: &Question) -> Result<Answer, GateError> {
        match self.0 {
            _ if proposal.request().tail() == 0 => return Err("offline".into()),
            Some(delay) => tokio::time::sleep(delay).await,
            None => pending().await,
        }
        Ok(Answer::Once)
    }
}

#[tokio::test]
async fn anything_but_a_yes_denies() {
    assert_outcome(&host(|it| it).shell("echo a").await, "denied: it needs approval: `echo a`");
    let silent = host(|it| it.approver(Slow(None)).approval_timeout(Duration::from_millis(20)));
    assert_outcome(&silent.shell("echo a").await, "no answer came");
    assert_outcome(&silent.run(Request::shell("echo a").with_tail(0)).await, "failed: offline");
    let panicking =
        host(|it| it.approver(|_: &Proposal, _: &Question| -> Answer { panic!("oops") }));
    assert_outcome(&panicking.shell("echo a").await, "panicked: oops");
}

#[tokio::test]
async fn waiting_uses_up_no_timeout_and_can_be_cancelled() {
    let slow = host(|it| it.approver(Slow(Some(Duration::from_millis(1200)))));
    assert_prints(
        &slow.run(Request::shell("echo a").with_timeout(Duration::from_secs(1))).await,
        "a\n",
    );

    let silent = host(|it| it.approver(Slow(None)));
    let mut run = silent.runner.start(Request::shell("echo a"));
    tokio::time::timeout(Duration::from_millis(100), run.wait()).await.unwrap_err();
    run.cancel();
    assert_outcome(&run.wait().await, "cancelled before it started");
}

#[tokio::test]
async fn a_remembered_rule_and_a_replay_are_not_asked_about_again() {
    let asked = Arc::new(AtomicU32::new(0));
    let count = Arc::clone(&asked);
    let host = host(|it| {
        it.approver(move |_: &Proposal, _: &Question| match count.fetch_add(1, Ordering::Relaxed) {
            0 => Answer::Once,
            _ => Answer::Remember(vec!["echo".parse().unwrap()]),
        })
    });
    let named = Request::shell("echo a").with_id(RunId::new("x").unwrap());
    for (request, questions) in [
        (named.clone(), 1),
        (named, 1),
        (Request::shell("echo a"), 2),
        (Request::shell("true; echo a"), 2),
    ] {
        assert_prints(&host.run(request).await, "a\n");
        assert_eq!(asked.load(Ordering::Relaxed), questions);
    }
    assert_outcome(&host.shell("echo never").await, "in commands.deny");
}

#[tokio::test]
async fn what_one_approver_remembers_never_answers_for_another() {
    let remembers = |_: &Proposal, _: &Question| Answer::Remember(vec!["echo".parse().unwrap()]);
    let refuses = |_: &Proposal, _: &Question| Answer::Refuse("I was asked".into());
    let with = async |host: &Host, approver: fn(&Proposal, &Question) -> Answer| {
        let options = StartOptions::new().with_approver(approver);
        host.runner.start_with(host.at_home(Request::shell("echo a")), options).wait().await
    };

    let refusing = host(|it| it.approver(refuses));
    assert_prints(&with(&refusing, remembers).await, "a\n");
    assert_outcome(&with(&refusing, refuses).await, "I was asked");
    assert_outcome(&refusing.shell("echo a").await, "I was asked");

    let remembering = host(|it| it.approver(remembers));
    assert_prints(&remembering.shell("echo a").await, "a\n");
    assert_outcome(&with(&remembering, refuses).await, "I was asked");
}
