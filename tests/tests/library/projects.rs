//! One runner for many projects: a call's own workspace, policy and context.

use std::path::{Path, PathBuf};
use std::sync::mpsc;

use tollrun::gate::{GateError, Proposal, Question};
use tollrun::{Answer, Approver, Completion, Policy, Request, StartOptions, Verdict};
use tollrun_tests::host_has;

use crate::{Host, assert_outcome, assert_prints, unconfined};

struct Tenant(&'static str);

/// Who saw it, and the workspace, the policy's output limit and the tenant that it saw.
type Seen = (&'static str, PathBuf, u64, Option<&'static str>);

fn seen(who: &'static str, root: &Path, policy: &Policy, tenant: Option<&Tenant>) -> Seen {
    (who, root.to_owned(), policy.output_limit(), tenant.map(|tenant| tenant.0))
}

fn seen_in(who: &'static str, proposal: &Proposal) -> Seen {
    seen(who, proposal.directory().workspace(), proposal.policy(), proposal.context())
}

/// It says yes, and asks to have `pwd` remembered.
struct Remembering(mpsc::Sender<Seen>);

#[async_trait::async_trait]
impl Approver for Remembering {
    async fn approve(&self, proposal: &Proposal, _: &Question) -> Result<Answer, GateError> {
        self.0.send(seen_in("approver", proposal))?;
        Ok(Answer::Remember(vec!["pwd".parse()?]))
    }
}

fn watched_host() -> (Host, mpsc::Receiver<Seen>) {
    let (mut host, (log, logged)) = (Host::new(), mpsc::channel());
    let (for_gate, for_hook) = (log.clone(), log.clone());
    let gate = tollrun::gate::from_fn(move |proposal| {
        for_gate.send(seen_in("gate", proposal)).unwrap();
        if proposal.remembered().is_empty() {
            Verdict::Ask(Question::new("may it?"))
        } else {
            Verdict::Allow
        }
    });
    host.runner = tollrun::builder_in(host.scratch.path("state"), gate)
        .workspace(host.scratch.path("workspace"))
        .policy(unconfined())
        .approver(Remembering(log))
        .on_completion_with_call(move |_, call| {
            let seen = seen("hook", call.workspace(), call.policy().unwrap(), call.context());
            std::future::ready(for_hook.send(seen).map_err(Into::into))
        })
        .build();
    host.scratch.write("other/file", "");
    (host, logged)
}

async fn run_with(host: &Host, request: Request, options: StartOptions) -> Completion {
    host.runner.start_with(host.at_home(request), options).wait().await
}

#[tokio::test]
async fn they_reach_the_command_the_gate_the_approver_and_the_hook() {
    let (host, logged) = watched_host();
    let other = host.scratch.path("other");
    let options = StartOptions::new()
        .with_workspace(&other)
        .with_policy(unconfined().with_output_limit(4321))
        .with_context(Tenant("acme"));
    let completion = run_with(&host, Request::argv(["pwd"]), options).await;
    assert_prints(&completion, &format!("{}\n", other.display()));
    let expected = ["gate", "approver", "hook"].map(|who| (who, other.clone(), 4321, Some("acme")));
    assert_eq!(logged.try_iter().collect::<Vec<_>>(), expected);
}

#[tokio::test]
async fn an_approval_is_remembered_only_among_calls_that_bring_none_of_them() {
    let (host, logged) = watched_host();
    let was_asked = async |options: StartOptions| {
        assert!(!run_with(&host, Request::argv(["pwd"]), options).await.failed());
        logged.try_iter().filter(|seen| seen.0 == "approver").count() == 1
    };
    let set_apart = || {
        [
            StartOptions::new().with_workspace(host.scratch.path("other")),
            StartOptions::new().with_policy(unconfined()),
            StartOptions::new().with_context(Tenant("acme")),
        ]
    };
    for options in set_apart() {
        assert!(was_asked(options).await);
    }
    assert!(was_asked(StartOptions::new()).await && !was_asked(StartOptions::new()).await);
    for options in set_apart() {
        assert!(was_asked(options).await);
    }
}

#[tokio::test]
async fn an_id_cannot_be_replayed_in_another_project_and_a_missing_one_is_named() {
    let host = Host::new();
    host.scratch.write("other/file", "");
    let in_project = |name| StartOptions::new().with_workspace(host.scratch.path(name));
    let request = Request::shell("true").with_id("x".parse().unwrap());
    assert_prints(&run_with(&host, request.clone(), in_project("other")).await, "");
    assert!(run_with(&host, request.clone(), in_project("other")).await.details().replayed);
    assert_outcome(&host.run(request).await, "belongs to another request");
    let missing = run_with(&host, Request::shell("true"), in_project("missing")).await;
    assert_outcome(&missing, "missing\" cannot be used");
}

#[tokio::test]
async fn a_project_is_confined_to_its_own_workspace_and_tmp() {
    if !host_has(&["full"]) {
        return;
    }
    let host = Host::with(|builder| builder.policy(Policy::default()));
    host.scratch.write("other/file", "");
    assert_prints(&host.shell("touch /tmp/left").await, "");
    let text = "exec 2>&-; touch own; touch ../workspace/theirs; ls own /tmp/left ../workspace/theirs; true";
    let options = StartOptions::new().with_workspace(host.scratch.path("other"));
    assert_prints(&run_with(&host, Request::shell(text), options).await, "own\n");

    let options = StartOptions::new().with_policy(unconfined());
    assert_prints(&run_with(&host, Request::shell("touch ../outside"), options).await, "");
}
