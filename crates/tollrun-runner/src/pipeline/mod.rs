//! One run, from its request to its completion.
//!
//! [`run`] is the pipeline, from top to bottom. Each phase that it calls only reads the [`Call`], and
//! returns what it has made and the [`facts`] that it has found out. Those are joined here.

mod admission;
mod call;
mod changes;
mod checkout;
mod command;
mod directory;
mod facts;
mod fingerprint;
mod input;
mod job;
mod lease;
mod network;
mod permission;
mod relay;
mod replay;
mod secrets;
mod session;
mod settle;

use std::sync::{Arc, OnceLock};

use tokio::sync::watch;
use tollrun_artifact::ArtifactWriter;
use tollrun_changes::Recorder;
use tollrun_completion::{Changes, Outcome, Progress, Reason, RunId};
use tollrun_gate::{Directory, DirectoryName};
use tollrun_policy::Policy;
use tollrun_request::Request;
use tollrun_spawn::Launch;
use tollrun_spool::SpoolKey;

use crate::config::Config;
use crate::execution::Streams;
use crate::execution::control::{Control, TreeState};
use crate::plugins::containment;
use crate::session::SessionState;
use admission::Admission;
use call::{Call, PhaseResult, failed};
pub(crate) use call::{Overrides, Undo};
use facts::{Draft, Facts, Verbatim};
pub use relay::{OutputRelay, Relay};
pub(crate) use settle::Settlement;
use settle::{Ending, Unsettled};

/// Takes one run to its completion.
async fn run(call: &Call, mut streams: Streams, mut unsettled: Unsettled) -> LedgerEffect {
    let draft = &mut unsettled.draft;

    let name = match directory::name(call).await {
        Ok(name) => name,
        Err(outcome) => return settle(call, None, unsettled, Ending::Unrecorded(outcome)).await,
    };
    let (admission, facts) = admission::admit(call, draft, &name, streams.live.as_ref()).await;
    draft.join(facts);
    let lease = match admission {
        Admission::Granted(lease) => lease,
        Admission::Ended(ending) => {
            return settle(call, Some(&name), unsettled, ending).await;
        }
    };

    call.list_as(Some(&draft.details().id));

    // A `?` in here ends the run with that outcome. The checkout's directory, which is called
    // its stage, is removed afterwards in any case.
    let (mut stage, mut inheritance) = (None, session::Inheritance::default());
    let phases = async {
        permission::check_request(call)?;
        let policy = permission::choose_policy(call).await?;
        if let Some(undo) = &call.overrides.undo {
            return Box::pin(changes::undo(call, undo, &policy, &*lease, draft)).await;
        }
        let facts;
        (inheritance, facts) = session::inherit(call, &policy, &name).await?;
        draft.join(facts);

        stage = checkout::make_stage(call).await?;
        let earlier = draft.details().checkout.as_ref();
        let (checked_out, facts) =
            checkout::check_out(call, stage.as_ref(), &policy, earlier).await?;
        draft.join(facts);
        let (directory, facts) =
            directory::resolve(call, inheritance.directory.as_ref(), checked_out.as_ref()).await?;
        draft.join(facts);

        permission::pass_gate(call, &policy, &directory, inheritance.shell_state.clone()).await?;

        let environment = command::shared_environment(call, &policy, &name).await?;
        let launch = command::launch(call, &policy, &name, &directory, checked_out.as_ref());
        let launch = launch.with_piped_stdin(streams.stdin.is_some());
        let launch = launch.with_shell_state(inheritance.shell_state.clone());
        let launch = equip(call, launch, &policy, &directory, draft).await?;
        let recorder = launch.recorder().cloned();
        let listener = input::listen(call).await?;
        let (writer, facts) = command::create_output(call).await?;
        draft.join(facts);

        let spawned = match lease::record_intent(call, &*lease, draft.running()).await {
            Ok(()) => command::spawn(call, environment, launch).await,
            Err(outcome) => Err(outcome),
        };
        let (mut child, facts) = match spawned {
            Ok(spawned) => spawned,
            Err(outcome) => return Err(abandon(call, outcome, writer, recorder, draft).await),
        };
        draft.join(facts);

        streams.open = listener.and_then(|listener| input::serve(call, listener, &mut child));
        draft.join(command::note_on_a_cut_timeout(call, &policy));

        let (trace, of_the_job) = (child.trace().map(str::to_owned), OnceLock::new());
        let parent =
            job::Parent { call, draft, policy: &policy, name: &name, recorder: recorder.as_ref() };
        let finish = |child, by_itself| parent.finish(child, by_itself, &of_the_job);
        let execution =
            command::execution(call, draft.secrets(), &policy, command::timeout(call, &policy));
        let following = execution.follow(child, writer, streams, finish);
        let mut executed =
            lease::record_start_during(call, &*lease, draft.running(), trace, following).await;
        let ended_in = executed.report.as_mut().and_then(|report| report.shell_state.take());
        let (outcome, facts) = command::account_for(executed);
        draft.join(facts);
        draft.join(checkout::note_on_what_was_left(call, checked_out.as_ref(), &outcome));
        let job::Left { facts, until_then } = of_the_job.into_inner().unwrap_or_default();
        draft.join(facts);
        draft.join(changes::finish(until_then.or(recorder)).await);
        draft.join(session::keep_state(
            call,
            &policy,
            &inheritance,
            &directory,
            &outcome,
            ended_in,
        ));
        Ok(outcome)
    };
    // Each call of a plug-in is contained by itself. This also catches a panic in their destructors.
    let lease::Held { ended, is_lease_lost } =
        lease::hold_during(call, &*lease, containment::unwinding("the run", Box::pin(phases)))
            .await;
    let outcome = match ended {
        Ok(Ok(outcome) | Err(outcome)) => outcome,
        Err(panic) => outcome_of_a_panic(call, draft, panic),
    };
    let (outcome, facts) = lease::unknown_if_lost(outcome, is_lease_lost);
    draft.join(checkout::remove(stage).await);
    draft.join(facts);
    if matches!(outcome, Outcome::Denied { .. }) {
        draft.join(session::note_on_a_denial(&inheritance));
    }
    draft.join(session::take_notices(call));

    settle(call, Some(&name), unsettled, Ending::Recorded(outcome, lease)).await
}

/// Gives a launch what the host does for it while it runs: answers about hosts, credentials, and a recorder.
async fn equip(
    call: &Call,
    launch: Launch,
    policy: &Arc<Policy>,
    directory: &Directory,
    draft: &mut Draft,
) -> PhaseResult<Launch> {
    let launch = network::add_an_approver(call, launch, policy, directory);
    let (launch, secrets) = network::read_credentials(call, launch).await?;
    if let Some(secrets) = secrets {
        draft.scrub_from_now_on(secrets);
    }
    Ok(launch.with_recorder(changes::recorder(call, policy, draft.secrets())))
}

/// Closes what was opened for a command whose start has failed.
async fn abandon(
    call: &Call,
    outcome: Outcome,
    writer: ArtifactWriter,
    recorder: Option<Recorder>,
    draft: &mut Draft,
) -> Outcome {
    draft.join(command::abandon_output(call, writer).await);
    let facts = changes::finish(recorder).await;
    // A spawner that hangs may have started the command all the same.
    if outcome.spawned() {
        draft.join(facts);
    }
    outcome
}

/// Whether a call has added an attempt to the ledger.
#[derive(PartialEq)]
pub(crate) enum LedgerEffect {
    Added,
    Unchanged,
}

/// A run that is ready to go through the pipeline.
pub(crate) struct PendingRun<Pipeline> {
    pub(crate) id: RunId,
    pub(crate) control: Arc<Control>,
    pub(crate) settlement: Settlement,
    /// This is [`run`]. Dropping it, even unpolled, settles the run as `unknown`.
    pub(crate) pipeline: Pipeline,
}

/// Where a run is started.
pub(crate) struct Origin<'a> {
    pub(crate) config: &'a Arc<Config>,
    pub(crate) shut_down: watch::Receiver<bool>,
    pub(crate) session: Option<&'a Arc<SessionState>>,
}

/// Does what cannot wait, since the caller needs the run's id at once.
pub(crate) fn new_run(
    origin: Origin<'_>,
    request: Request,
    overrides: Overrides,
    streams: Streams,
) -> PendingRun<impl Future<Output = LedgerEffect> + use<>> {
    let call_in_the_session = origin.session.map(|session| session.activity.begin_a_call());
    let (call, unsettled, settlement) = new_call(origin, request, overrides);
    let (id, control) = (unsettled.draft.details().id.clone(), Arc::clone(&call.control));
    // The future is large, and would otherwise be kept in two places.
    let pipeline = async move {
        call.overseeing(call_in_the_session, Box::pin(run(&call, streams, unsettled))).await
    };
    PendingRun { id, control, settlement, pipeline }
}

/// The same for a run that another process is to carry out. The relay takes the pipeline's place.
pub(crate) fn new_relay(
    origin: Origin<'_>,
    request: Request,
    overrides: Overrides,
    streams: Streams,
) -> PendingRun<Relay> {
    let (call, unsettled, settlement) = new_call(origin, request, overrides);
    let (id, control) = (unsettled.draft.details().id.clone(), Arc::clone(&call.control));
    PendingRun { id, control, settlement, pipeline: Relay::new(call, unsettled, streams) }
}

fn new_call(
    origin: Origin<'_>,
    request: Request,
    overrides: Overrides,
) -> (Call, Unsettled, Settlement) {
    let checked = secrets::check(&request);
    let id = checked.id.or_else(|| overrides.default_id.clone()).unwrap_or_else(RunId::generate);
    let mut draft = Draft::new(id, &request, checked.secrets.clone());
    let session = origin.session.map(|session| Verbatim(session.name.clone()));
    draft.join(Facts { session, ..Facts::default() });
    let call = Call {
        config: Arc::clone(origin.config),
        control: Arc::default(),
        request: Arc::new(request),
        overrides,
        secrets: checked.secrets,
        bad_secrets: checked.refusal,
        key: SpoolKey::generate(),
        member: origin.session.map(SessionState::join),
        shut_down: origin.shut_down,
    };
    let (unsettled, settlement) = Unsettled::new(draft);
    (call, unsettled, settlement)
}

async fn settle(
    call: &Call,
    name: Option<&DirectoryName>,
    unsettled: Unsettled,
    ending: Ending,
) -> LedgerEffect {
    let effect = match ending {
        Ending::Recorded(..) => LedgerEffect::Added,
        Ending::Unrecorded(_) | Ending::Replayed(_) => LedgerEffect::Unchanged,
    };
    unsettled.settle(ending, call, name).await;
    effect
}

fn outcome_of_a_panic(call: &Call, draft: &mut Draft, reason: Reason) -> Outcome {
    // The output is created just before the spawn, so without it nothing has run.
    if draft.details().artifact_ref.is_none() {
        return failed(reason);
    }
    // The unwinding has dropped the child, which killed it.
    call.control.advance(TreeState::Gone);
    draft.join(Facts { changes: Some(Changes::unknown()), ..Facts::default() });
    Outcome::Error { reason, progress: Progress::Spawned }
}
