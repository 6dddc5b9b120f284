//! Settles an attempt whose host has died.

use std::sync::Arc;

use tollrun_artifact::{ArtifactReader, Summary};
use tollrun_completion::{Changes, Completion, Details, Outcome, Progress, Reason, Status};
use tollrun_ledger::Entry;
use tollrun_request::Request;
use tollrun_spawn::{LostRun, Report};

use super::read;
use crate::config::{Config, with_changes};
use crate::plugins::{CallInfo, LEDGER, SPAWNER, STORE};

const WHILE_RUNNING: &str = "its host went away before the run settled, so the command may have \
    done none, some or all of its work; check that, or mark the request idempotent";
const BEFORE_START: &str = "its host went away before the command started; run it again";

pub(crate) struct Resolved {
    /// The entry as it stands now. It may have turned out to be damaged.
    pub(crate) entry: Entry,
    /// Whether it was lost, and this call was the one that settled it.
    pub(crate) was_settled_here: bool,
}

/// Settles the attempt if it is lost. It leaves the hook to the caller.
pub(crate) async fn resolve(config: &Config, entry: Entry) -> Result<Resolved, Reason> {
    let untouched = |entry: Entry| Ok(Resolved { entry, was_settled_here: false });
    if !entry.lost {
        return untouched(entry);
    }
    // The owner may have got further between the read of the entry and the test of its lease.
    let entry = read::again(config, &entry).await?;
    let (Status::Running(running), true) = (&entry.status, entry.lost) else {
        return untouched(entry);
    };
    let completion = account_for(config, &entry, running.details().clone()).await;
    let settle = async { config.ledger.settle_lost(&completion).await };
    let was_settled_here = config.call_plugin(LEDGER, settle).await?;
    Ok(Resolved { entry: read::again(config, &entry).await?, was_settled_here })
}

/// The entry as it stands once any loss has been settled, and the hook has been told of that.
pub(crate) async fn current(config: &Config, entry: Entry) -> Result<Entry, Reason> {
    let Resolved { entry, was_settled_here } = resolve(config, entry).await?;
    if was_settled_here {
        tell_hook(config, &entry).await;
    }
    Ok(entry)
}

pub(crate) async fn tell_hook(config: &Config, entry: &Entry) {
    if let Status::Settled(completion) = &entry.status {
        let call =
            CallInfo { workspace: entry.workspace.clone().into(), policy: None, context: None };
        config.tell_hook(completion.clone(), call).await;
    }
}

pub(crate) fn is_unknown(entry: &Entry) -> bool {
    matches!(&entry.status, Status::Settled(it) if matches!(it.outcome(), Outcome::Unknown { .. }))
}

pub(crate) async fn kill_survivors(config: &Config, entry: &Entry) -> Result<Report, Reason> {
    let mut run = LostRun::default();
    (run.tag, run.trace) = (entry.status.details().artifact_ref.clone(), entry.trace.clone());
    config.call_plugin(SPAWNER, async { config.spawner.kill_survivors(&run).await }).await
}

/// Kills what is left of the run, and makes its completion from what the ledger and the store have.
async fn account_for(config: &Config, entry: &Entry, mut details: Details) -> Completion {
    details.duration = details.started_at.elapsed().unwrap_or_default();
    if entry.may_have_lost_writes {
        details.artifact_ref = details.artifact_ref.or_else(|| entry.output.clone());
    }
    let Some(artifact) = details.artifact_ref.clone() else {
        let outcome =
            Outcome::Error { reason: BEFORE_START.into(), progress: Progress::NotSpawned };
        return Completion::new(outcome, details.clone())
            .unwrap_or_else(|invalid| Completion::unknown(invalid.to_string(), details));
    };
    match kill_survivors(config, entry).await {
        Ok(report) => details.diagnostics.extend(report.diagnostics),
        Err(reason) => details.diagnostics.push(reason.to_string()),
    }
    details.changes = Some(Changes::unknown());
    if let Some(store) = config.changes.clone() {
        let key = artifact.clone();
        match with_changes(move || store.recover(&key)).await {
            Ok(recorded) => {
                details.changes = recorded.changes;
                details.diagnostics.extend(recorded.notes);
            }
            Err(reason) => details.diagnostics.push(reason.to_string()),
        }
    }
    let mut summary = Summary::new(Request::DEFAULT_TAIL);
    let read = summarize(config, &artifact, &mut summary).await;
    details.diagnostics.extend(read.err().as_ref().map(Reason::to_string));
    (details.output_bytes, details.output_lines) = (summary.bytes(), summary.lines());
    details.tail = summary.into_tail();
    Completion::unknown(WHILE_RUNNING, details)
}

async fn summarize(config: &Config, artifact: &str, summary: &mut Summary) -> Result<(), Reason> {
    let open = ArtifactReader::open(Arc::clone(&config.store), artifact);
    let mut reader = config.call_plugin(STORE, open).await?;
    while let Some(piece) = config.call_plugin(STORE, reader.next()).await? {
        summary.push(&piece);
    }
    Ok(())
}
