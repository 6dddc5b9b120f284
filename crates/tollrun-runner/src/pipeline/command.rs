//! The phases around the command itself: its environment, its output, its spawn and its end.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tollrun_artifact::{ArtifactWriter, Summary};
use tollrun_checkout::Tree;
use tollrun_completion::{Outcome, Progress, Stopped};
use tollrun_gate::{Directory, DirectoryName};
use tollrun_policy::Policy;
use tollrun_request::Timeout;
use tollrun_scrub::Secrets;
use tollrun_spawn::{Child, Environment, EnvironmentOptions, Launch, SpawnError};

use super::call::{Call, PhaseResult, denied, failed};
use super::facts::{Facts, Verbatim};
use crate::execution::{Executed, Execution};
use crate::plugins::{SPAWNER, STORE};

/// Gives the environment that this run shares with its session's or its runner's others, and prepares it if this is the
/// first. It gives `None` if the run is to have one to itself.
pub(super) async fn shared_environment<'a>(
    call: &'a Call,
    policy: &Arc<Policy>,
    name: &DirectoryName,
) -> PhaseResult<Option<&'a dyn Environment>> {
    let may_share = call.config.policy.fixed().is_some()
        && (!call.is_set_apart() || call.overrides.shares_the_environment)
        && call.overrides.workspace.is_none()
        && call.request.secrets().next().is_none();
    let shared = match &call.member {
        Some(_) => call.sharing_member().map(|member| &*member.environment),
        None => call.config.environment.as_ref().filter(|_| may_share),
    };
    let Some(shared) = shared else { return Ok(None) };
    let options = EnvironmentOptions::new(Arc::clone(policy), name.workspace())
        .with_session(call.member.is_some());
    let prepare =
        call.config.bounded(SPAWNER, shared.get_or_prepare(&call.config.spawner, options));
    call.cancellable(prepare).await?.map_err(failed)?.map(Some).map_err(outcome_of)
}

pub(super) async fn create_output(call: &Call) -> PhaseResult<(ArtifactWriter, Facts)> {
    let (store, key) = (Arc::clone(&call.config.store), call.key.clone());
    let create =
        call.config.call_plugin(STORE, ArtifactWriter::create(store, key, call.request.split()));
    let writer = call.cancellable(create).await?.map_err(failed)?;
    let artifact_ref = Some(Verbatim(writer.key().to_string()));
    Ok((writer, Facts { artifact_ref, ..Facts::default() }))
}

/// Finishes the empty output of a command that was not spawned after all.
pub(super) async fn abandon_output(call: &Call, mut writer: ArtifactWriter) -> Facts {
    Facts::notes(call.config.call_plugin(STORE, writer.finish()).await.err())
}

pub(super) fn launch(
    call: &Call,
    policy: &Arc<Policy>,
    name: &DirectoryName,
    directory: &Directory,
    checkout: Option<&Tree>,
) -> Launch {
    let launch = Launch::new(Arc::clone(&call.request), Arc::clone(policy), directory.workspace())
        .with_directory(directory.path())
        .with_shell(call.shell().map(Path::to_owned))
        .with_inherited_variables(call.overrides.inherited.iter().cloned())
        .with_host_variables(!call.overrides.hides_host_variables)
        .with_timeout(timeout(call, policy))
        .with_cancel_flag(call.control.cancel_flag())
        .with_tag(call.key.as_str());
    match checkout {
        Some(tree) => launch.with_checkout(&tree.root, name.workspace()),
        None => launch,
    }
}

pub(super) async fn spawn(
    call: &Call,
    environment: Option<&dyn Environment>,
    launch: Launch,
) -> PhaseResult<(Child, Facts)> {
    if call.control.is_cancelled() {
        return Err(Outcome::Cancelled { stopped: None });
    }
    // A cancel does not give this up, because only the answer tells whether the command started.
    let spawn = async {
        match environment {
            Some(environment) => environment.spawn(launch).await,
            None => call.config.spawner.spawn(launch).await,
        }
    };
    let child = match (call.config.bounded(SPAWNER, spawn).await, call.control.is_cancelled()) {
        (Ok(Ok(child)), _) => child,
        (Ok(Err(_)), true) => return Err(Outcome::Cancelled { stopped: None }),
        (Ok(Err(error)), false) => return Err(outcome_of(error)),
        // The spawner panicked or hung, so the command may have started.
        (Err(_), true) => {
            return Err(Outcome::Cancelled { stopped: Some(Stopped::new(None, None)) });
        }
        (Err(reason), false) => return Err(Outcome::Error { reason, progress: Progress::Spawned }),
    };
    let (sandbox, unenforced) =
        (Some(child.sandbox()), child.unenforced().iter().cloned().map(Verbatim).collect());
    Ok((child, Facts { sandbox, unenforced, ..Facts::default() }))
}

/// The terms on which the command is followed, until its tree is gone and its output is stored.
pub(super) fn execution<'a>(
    call: &'a Call,
    secrets: &'a Secrets,
    policy: &Policy,
    timeout: Option<Duration>,
) -> Execution<'a> {
    Execution {
        config: &call.config,
        control: &call.control,
        secrets,
        timeout,
        output_limit: policy.output_limit(),
        tail: call.request.tail(),
        syncs: call.syncs(),
    }
}

pub(super) fn account_for(executed: Executed) -> (Outcome, Facts) {
    let Executed { outcome, report, summary, checksum, input, notes } = executed;
    let report = report.unwrap_or_default();
    let facts = Facts {
        output_bytes: summary.as_ref().map(Summary::bytes),
        output_lines: summary.as_ref().map(Summary::lines),
        tail: summary.map(|summary| Verbatim(summary.into_tail())),
        output_checksum: checksum.map(Verbatim),
        terminal: input.terminal.map(Verbatim),
        last_input_at_byte: input.last_input_at_byte,
        usage: report.usage,
        denials: report.denials,
        credentials_used: report.credentials_used.into_iter().map(Verbatim).collect(),
        diagnostics: [report.diagnostics, notes].concat(),
        ..Facts::default()
    };
    (outcome, facts)
}

pub(super) fn timeout(call: &Call, policy: &Policy) -> Option<Duration> {
    duration(policy.timeout_for(call.request.timeout()))
}

pub(super) fn duration(timeout: Timeout) -> Option<Duration> {
    match timeout {
        Timeout::After(duration) => Some(duration),
        Timeout::Never => None,
    }
}

pub(super) fn note_on_a_cut_timeout(call: &Call, policy: &Policy) -> Facts {
    let (asked, given) = (call.request.timeout(), policy.timeout_for(call.request.timeout()));
    let cut = asked.filter(|&asked| asked != given);
    Facts::notes(
        cut.map(|asked| format!("limits.max_timeout cut the timeout from {asked} to {given}")),
    )
}

fn outcome_of(error: SpawnError) -> Outcome {
    match error {
        SpawnError::Refused(reason) => denied(reason),
        error => failed(error.to_string()),
    }
}
