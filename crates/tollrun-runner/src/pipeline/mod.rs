//! One run, from its request to its completion.
//!
//! [`run`] is the pipeline, from top to bottom. Each phase that it calls only reads the [`Call`], and
//! returns what it has made and the [`facts`] that it has found out. Those are joined here.

mod admission;
mod call;
mod checkout;
mod command;
mod directory;
mod facts;
mod fingerprint;
mod lease;
mod permission;
mod replay;
mod secrets;
mod settle;

use std::sync::Arc;

use tollrun_completion::{Outcome, Progress, Reason, RunId};
use tollrun_gate::DirectoryName;
use tollrun_request::Request;
use tollrun_spool::SpoolKey;

use crate::config::Config;
use crate::execution::Streams;
use crate::execution::control::{Control, TreeState};
use crate::plugins::{CallInfo, containment};
use admission::Admission;
pub(crate) use call::Overrides;
use call::{Call, failed};
use facts::Draft;
pub(crate) use settle::Settlement;
use settle::{Ending, Unsettled};

/// Takes one run to its completion.
async fn run(call: Call, streams: Streams, mut unsettled: Unsettled) -> LedgerEffect {
    let (call, draft) = (&call, &mut unsettled.draft);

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

    // A `?` in here ends the run with that outcome. The checkout's directory, which is called
    // its stage, is removed afterwards in any case.
    let mut stage = None;
    let phases = async {
        permission::check_request(call)?;
        let policy = permission::choose_policy(call).await?;

        stage = checkout::make_stage(call).await?;
        let earlier = draft.details().checkout.as_ref();
        let (checked_out, facts) =
            checkout::check_out(call, stage.as_ref(), &policy, earlier).await?;
        draft.join(facts);
        let (directory, facts) = directory::resolve(call, checked_out.as_ref()).await?;
        draft.join(facts);

        permission::pass_gate(call, &policy, &directory).await?;

        let environment = command::shared_environment(call, &policy, &name).await?;
        let launch = command::launch(call, &policy, &name, &directory, checked_out.as_ref());
        let launch = launch.with_piped_stdin(streams.stdin.is_some());
        let (writer, facts) = command::create_output(call).await?;
        draft.join(facts);

        let spawned = match lease::record_intent(call, &*lease, draft.running()).await {
            Ok(()) => command::spawn(call, environment, launch).await,
            Err(outcome) => Err(outcome),
        };
        let (child, facts) = match spawned {
            Ok(spawned) => spawned,
            Err(outcome) => {
                draft.join(command::abandon_output(call, writer).await);
                return Err(outcome);
            }
        };
        draft.join(facts);

        let trace = child.trace().map(str::to_owned);
        let following = command::follow(call, &policy, child, writer, streams);
        let (outcome, facts) =
            lease::record_start_during(call, &*lease, draft.running(), trace, following).await;
        draft.join(facts);
        Ok(outcome)
    };
    // Each call of a plug-in is contained by itself. This also catches a panic in their destructors.
    let lease::Held { ended, is_lease_lost } =
        lease::hold_during(call, &*lease, containment::unwinding("the run", phases)).await;
    let outcome = match ended {
        Ok(Ok(outcome) | Err(outcome)) => outcome,
        Err(panic) => outcome_of_a_panic(call, draft, panic),
    };
    let (outcome, facts) = lease::unknown_if_lost(outcome, is_lease_lost);
    draft.join(checkout::remove(stage).await);
    draft.join(facts);

    settle(call, Some(&name), unsettled, Ending::Recorded(outcome, lease)).await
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

/// Does what cannot wait, since the caller needs the run's id at once.
pub(crate) fn new_run(
    config: Arc<Config>,
    request: Request,
    overrides: Overrides,
    streams: Streams,
) -> PendingRun<impl Future<Output = LedgerEffect>> {
    let checked = secrets::check(&request);
    let id = checked.id.unwrap_or_else(RunId::generate);
    let draft = Draft::new(id.clone(), &request, checked.secrets.clone());
    let (unsettled, settlement) = Unsettled::new(draft);
    let control = Arc::new(Control::default());
    let call = Call {
        config,
        control: Arc::clone(&control),
        request: Arc::new(request),
        overrides,
        secrets: checked.secrets,
        bad_secrets: checked.refusal,
        key: SpoolKey::generate(),
    };
    PendingRun { id, control, settlement, pipeline: run(call, streams, unsettled) }
}

async fn settle(
    call: &Call,
    name: Option<&DirectoryName>,
    unsettled: Unsettled,
    ending: Ending,
) -> LedgerEffect {
    let info = CallInfo {
        workspace: name.map_or(call.workspace().root(), DirectoryName::workspace).to_owned(),
        policy: call.policy_source().fixed().cloned(),
        context: call.overrides.context.clone(),
    };
    let effect = match ending {
        Ending::Recorded(..) => LedgerEffect::Added,
        Ending::Unrecorded(_) | Ending::Replayed(_) => LedgerEffect::Unchanged,
    };
    unsettled.settle(ending, &call.config, info).await;
    effect
}

fn outcome_of_a_panic(call: &Call, draft: &Draft, reason: Reason) -> Outcome {
    // The output is created just before the spawn, so without it nothing has run.
    if draft.details().artifact_ref.is_none() {
        return failed(reason);
    }
    // The unwinding has dropped the child, which killed it.
    call.control.advance(TreeState::Gone);
    Outcome::Error { reason, progress: Progress::Spawned }
}
