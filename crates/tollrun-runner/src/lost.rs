//! Settles an attempt whose host has died.

use std::sync::Arc;

use tollrun_artifact::{ArtifactReader, Summary};
use tollrun_completion::{Completion, Details, Outcome, Progress, Reason, Status};
use tollrun_ledger::Entry;
use tollrun_request::Request;
use tollrun_spawn::{LostRun, Report};

use crate::builder::Setup;
use crate::contain::{self, LEDGER};
use crate::pipeline::SPAWNER;
use crate::spooling::STORE;
use crate::{records, settle};

const WHILE_RUNNING: &str = "its host went away before the run settled, so the command may have \
    done none, some or all of its work; check that, or mark the request idempotent";
const BEFORE_START: &str = "its host went away before the command started; run it again";

/// The entry as it stands once any loss has been settled, and whether this call settled it. It may
/// turn out to be damaged.
pub(crate) async fn resolve(setup: &Setup, entry: Entry) -> Result<(Entry, bool), Reason> {
    if !entry.lost {
        return Ok((entry, false));
    }
    // The owner may have got further between the read of the entry and the test of its lease.
    let entry = records::read_again(setup, &entry).await?;
    let (Status::Running(running), true) = (&entry.status, entry.lost) else {
        return Ok((entry, false));
    };
    let completion = account_for(setup, &entry, running.details().clone()).await;
    let settle = async { setup.ledger.settle_lost(&completion).await };
    let settled_here = contain::call(LEDGER, setup, settle).await?;
    Ok((records::read_again(setup, &entry).await?, settled_here))
}

/// As [`resolve`], and tells the hook.
pub(crate) async fn current(setup: &Setup, entry: Entry) -> Result<Entry, Reason> {
    let (entry, settled_here) = resolve(setup, entry).await?;
    if let (Status::Settled(completion), true) = (&entry.status, settled_here) {
        settle::announce(setup, completion.clone()).await;
    }
    Ok(entry)
}

pub(crate) fn is_unknown(entry: &Entry) -> bool {
    matches!(&entry.status, Status::Settled(it) if matches!(it.outcome(), Outcome::Unknown { .. }))
}

pub(crate) async fn kill_survivors(setup: &Setup, entry: &Entry) -> Result<Report, Reason> {
    let mut run = LostRun::default();
    (run.tag, run.trace) = (entry.status.details().artifact_ref.clone(), entry.trace.clone());
    contain::call(SPAWNER, setup, async { setup.spawner.kill_survivors(&run).await }).await
}

async fn account_for(setup: &Setup, entry: &Entry, mut details: Details) -> Completion {
    details.duration = details.started_at.elapsed().unwrap_or_default();
    let Some(artifact) = details.artifact_ref.clone() else {
        let outcome =
            Outcome::Error { reason: BEFORE_START.into(), progress: Progress::NotSpawned };
        return settle::completion(outcome, details);
    };
    match kill_survivors(setup, entry).await {
        Ok(report) => details.diagnostics.extend(report.diagnostics),
        Err(reason) => details.diagnostics.push(reason.to_string()),
    }
    let mut summary = Summary::new(Request::DEFAULT_TAIL);
    let read = summarize(setup, &artifact, &mut summary).await;
    details.diagnostics.extend(read.err().as_ref().map(Reason::to_string));
    (details.output_bytes, details.output_lines) = (summary.bytes(), summary.lines());
    details.tail = summary.into_tail();
    Completion::unknown(WHILE_RUNNING, details)
}

async fn summarize(setup: &Setup, artifact: &str, summary: &mut Summary) -> Result<(), Reason> {
    let open = ArtifactReader::open(Arc::clone(&setup.store), artifact);
    let mut reader = contain::call(STORE, setup, open).await?;
    while let Some(piece) = contain::call(STORE, setup, reader.next()).await? {
        summary.push(&piece);
    }
    Ok(())
}
