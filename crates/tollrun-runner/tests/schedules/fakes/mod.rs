//! Plug-ins that play a schedule. This file has those that decide about a run, and the hook.

mod command;
mod git;
mod input;
pub(crate) mod job;
mod ledger;
pub(crate) mod open_input;
mod output;
mod store;

use std::sync::Arc;

use async_trait::async_trait;
use tollrun_completion::Completion;
use tollrun_gate::{Answer, Approver, GateError, Proposal, Question, Verdict};
use tollrun_policy::Policy;
use tollrun_request::Request;
use tollrun_runner::PluginError;

use crate::paths::{Branch, Path, Step};
use crate::schedule::{BadRequest, Fate};
use crate::world::{DENIED, ERROR, FOLLOW_UP, OnDrop, Project, World};
pub(crate) use input::reader as input_reader;
pub(crate) use ledger::FakeLedger;

#[derive(Clone)]
pub(crate) struct Fake(pub(crate) Arc<World>);

/// The runner's approver or the run's own, as its step says.
pub(crate) struct FakeApprover(pub(crate) Arc<World>, pub(crate) Step);

fn is_follow_up(request: &Request) -> bool {
    request.id().is_some_and(|id| id.as_str() == FOLLOW_UP)
}

/// The runner checks a request by itself, right after the claim or the policy.
fn expect_a_refusal(world: &World, has_policy: bool) {
    let Some(bad) = world.schedule.bad_request else { return };
    let outcome = match bad {
        BadRequest::CheckoutsCannotBeMade => has_policy.then_some("error"),
        BadRequest::DirectoryOutside | BadRequest::NowhereToCheckOut => {
            has_policy.then_some("denied")
        }
        _ => Some("denied"),
    };
    if let Some(outcome) = outcome {
        world.note(outcome);
        world.overrule(outcome);
        world.facts().paths.insert(Path::BadRequest(bad));
    }
}

impl Fake {
    pub(crate) async fn choose_policy(
        self,
        request: Arc<Request>,
        policy: Policy,
    ) -> Result<Policy, PluginError> {
        if !is_follow_up(&request) {
            self.0.play(Step::Policy, self.0.schedule.policy.unwrap(), ERROR).await?;
            expect_a_refusal(&self.0, true);
        }
        Ok(policy)
    }

    pub(crate) async fn judge(self, proposal: Proposal) -> Result<Verdict, GateError> {
        let (world, call) = (&self.0, self.0.schedule.gate);
        if is_follow_up(proposal.request()) {
            world.facts().remembered = Some(proposal.remembered().len());
            return Ok(Verdict::deny("it has been seen"));
        }
        world.facts().saw_the_context.extend(proposal.context().map(|Project| Step::Gate));
        match (world.play(Step::Gate, call, DENIED).await, &world.schedule.approval) {
            (Err(error), _) if call.1 == Fate::Refuse => Ok(Verdict::deny(error.to_string())),
            (Err(error), _) => Err(error.into()),
            (Ok(()), None) => Ok(Verdict::Allow),
            (Ok(()), Some(approval)) => {
                if !approval.of_the_run && !approval.of_the_runner {
                    world.take(Branch::NobodyToAsk);
                    world.note("denied");
                }
                Ok(Verdict::Ask(Question::new(world.words("may it run:"))))
            }
        }
    }

    pub(crate) async fn hook(self, completion: Completion) -> Result<(), PluginError> {
        let world = &self.0;
        if completion.id().as_str() == FOLLOW_UP {
            return Ok(());
        }
        if completion.details().background_of.is_some() {
            world.facts().job.hook_calls.push(completion);
            return Ok(());
        }
        // Only noted here, since the runner would swallow a panic.
        {
            let facts = &mut *world.facts();
            facts.hook_calls.push(completion);
            let own_calls = facts
                .under_way
                .iter()
                .filter(|&&step| ![Step::SettleJob, Step::WriteInput].contains(&step));
            facts.leftovers.extend(own_calls.map(|step| format!("a call: {step:?}")));
            facts.leftovers.extend((facts.trees > 0).then(|| "a process tree".to_owned()));
            let stage = facts.stage.as_ref().filter(|stage| stage.exists());
            facts.leftovers.extend(stage.map(|_| "the checkout".to_owned()));
        }
        world.hook_was_called.notify_one();
        world.may_send.notify_one();
        let _over = OnDrop(|| world.facts().hook_is_over = true);
        Ok(world.play(Step::Hook, world.schedule.hook, None).await?)
    }
}

#[async_trait]
impl Approver for FakeApprover {
    async fn approve(&self, proposal: &Proposal, _: &Question) -> Result<Answer, GateError> {
        let (world, step) = (&self.0, self.1);
        world.facts().saw_the_context.extend(proposal.context().map(|Project| step));
        let approval = world.schedule.approval.as_ref().unwrap();
        if approval.of_the_run && approval.of_the_runner {
            world.take(Branch::OwnApproverBesideTheRunners);
        }
        match world.play(step, approval.answer, DENIED).await {
            Ok(()) if approval.remember => {
                world.take(match step {
                    Step::AskOwnApprover => Branch::OwnApproverRemembers,
                    _ if world.schedule.own_project => Branch::ApprovalStayedInItsProject,
                    _ => Branch::RunnersApproverRemembers,
                });
                Ok(Answer::Remember(vec!["fake".parse().unwrap()]))
            }
            Ok(()) => Ok(Answer::Once),
            Err(error) if approval.answer.1 == Fate::Refuse => {
                Ok(Answer::Refuse(error.to_string().into()))
            }
            Err(error) => Err(error.into()),
        }
    }
}
