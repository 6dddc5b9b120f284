//! The runner, the request and the options that a schedule calls for.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tollrun_policy::Policy;
use tollrun_request::{Request, RunId, Secret, TerminalSize};
use tollrun_runner::{Runner, StartOptions};

use crate::fakes::{self, Fake, FakeApprover, FakeLedger};
use crate::paths::{Branch, Step};
use crate::schedule::{BadRequest, Input};
use crate::world::{DEFAULT_ID, OWN_WORKSPACE, Project, SECRET, World, milliseconds};

pub(crate) const PLUGIN_TIMEOUT: Duration = Duration::from_secs(30);
pub(crate) const APPROVAL_TIMEOUT: Duration = Duration::from_secs(100);

pub(crate) fn runner(world: &Arc<World>, scratch: &Path) -> Runner {
    let (schedule, fake) = (&world.schedule, Fake(Arc::clone(world)));
    let [for_gate, for_policy, for_hook] = [(); 3].map(|()| fake.clone());
    let gate = tollrun_gate::from_async_fn(move |proposal| for_gate.clone().judge(proposal));
    let mut builder = Runner::builder(gate, fake.clone(), fake, FakeLedger::new(world))
        .workspace(scratch)
        .plugin_timeout(PLUGIN_TIMEOUT)
        .approval_timeout(APPROVAL_TIMEOUT);
    builder = if schedule.own_project {
        builder.on_completion_with_call(move |completion, call| {
            for_hook.0.facts().saw_the_context.extend(call.context().map(|Project| Step::Hook));
            for_hook.clone().hook(completion)
        })
    } else {
        builder.on_completion(move |completion| for_hook.clone().hook(completion))
    };

    let policy = Policy::default().with_output_limit(schedule.output_limit);
    builder = if schedule.policy.is_some() {
        builder.policy_fn(move |request| for_policy.clone().choose_policy(request, policy.clone()))
    } else {
        world.take(Branch::FixedPolicy);
        builder.policy(policy)
    };
    if schedule.approval.as_ref().is_some_and(|approval| approval.of_the_runner) {
        builder = builder.approver(FakeApprover(Arc::clone(world), Step::AskRunnersApprover));
    }
    if schedule.bad_request == Some(BadRequest::CheckoutsCannotBeMade) {
        builder = builder.checkouts(scratch.join("a-file/checkouts"));
    } else if schedule.checkout.is_some() {
        builder = builder.checkouts(scratch.join("checkouts"));
    }
    builder.build()
}

pub(crate) fn request(world: &World) -> Request {
    let schedule = &world.schedule;
    let mut request = Request::shell(world.words("fake"))
        .with_timeout(milliseconds(schedule.timeout))
        .with_split(schedule.store.stream_map.is_some());
    if schedule.ledger.read.is_some() {
        request = request.with_id(RunId::new("named").unwrap());
    }
    if schedule.secret_at.is_some() {
        request = request.with_secret(Secret::new("TOKEN", SECRET));
    }
    if schedule.checkout.is_some() {
        request = request.with_revision(world.words("main"));
    }
    if let Some(Input::Bytes(count)) = schedule.input {
        let bytes: Vec<u8> = (0..=u8::MAX).take(count).collect();
        let input = &mut world.facts().input;
        (input.given, input.is_whole) = (bytes.clone(), true);
        request = request.with_stdin(bytes);
    }
    match schedule.input {
        Some(Input::Open { is_terminal: true, .. }) => {
            request = request.with_terminal(TerminalSize::default());
        }
        Some(Input::Open { .. }) => request = request.with_open_stdin(true),
        _ => {}
    }
    let Some(bad) = schedule.bad_request else { return request };
    match bad {
        BadRequest::TailTooLong => request.with_tail(Request::MAX_TAIL + 1),
        BadRequest::DeniedByItsCaller => request,
        BadRequest::SecretNotSet => request.with_secret(Secret::from_env("TOLLRUN_NEVER_SET")),
        BadRequest::SecretTooShort => request.with_secret(Secret::new("SHORT", "abc")),
        BadRequest::SecretAsAName => request.with_secret(Secret::from_env(format!("A={SECRET}"))),
        BadRequest::SecretInTheId => request.with_id(RunId::new(world.words("id")).unwrap()),
        BadRequest::DirectoryOutside => request.with_cwd(world.words("../outside")),
        BadRequest::NowhereToCheckOut | BadRequest::CheckoutsCannotBeMade => {
            request.with_revision("main")
        }
    }
}

pub(crate) fn options(world: &Arc<World>, scratch: &Path) -> StartOptions {
    let schedule = &world.schedule;
    let mut options = StartOptions::new()
        .with_live_output(schedule.stalled_reader)
        .with_attached(schedule.stalled_reader)
        .with_default_id(RunId::new(DEFAULT_ID).unwrap());
    if schedule.approval.as_ref().is_some_and(|approval| approval.of_the_run) {
        options = options.with_approver(FakeApprover(Arc::clone(world), Step::AskOwnApprover));
    }
    if schedule.bad_request == Some(BadRequest::DeniedByItsCaller) {
        options = options.with_denial(world.words("no").into());
    }
    if schedule.own_project {
        world.take(Branch::CallBroughtItsOwnProject);
        options = options.with_workspace(scratch.join(OWN_WORKSPACE)).with_context(Project);
        // This has no effect on a call with a workspace of its own.
        options = options.with_shared_environment(true);
        if schedule.policy.is_none() {
            options =
                options.with_policy(Policy::default().with_output_limit(schedule.output_limit));
        }
    }
    if let Some(Input::Reader(reads)) = &schedule.input {
        options = options.with_stdin(fakes::input_reader(Arc::clone(world), reads.clone()));
    }
    options
}
