//! The phases that find the run's workspace and directory on the disk.

use std::sync::Arc;

use tollrun_checkout::Tree;
use tollrun_gate::{Directory, DirectoryName};

use super::call::{Call, PhaseResult, denied, failed};
use super::facts::Facts;

pub(super) const WHO: &str = "the workspace's file system";

/// Where a run is to be.
pub(super) struct Location {
    /// The ledger knows the workspace and the directory by this.
    pub(super) name: DirectoryName,
    /// The directory, if it has been resolved already.
    resolved: Option<Directory>,
}

/// Names the run's workspace and directory, whether or not they exist.
pub(super) async fn locate(call: &Call) -> PhaseResult<Location> {
    let (workspace, request) = (call.workspace().clone(), Arc::clone(&call.request));
    // Most runs wait for nothing between here and `resolve`: no earlier attempt, no checkout and no
    // policy function. They are spared a second visit to a blocking thread.
    let waits_for_nothing = request.id().is_none()
        && request.revision().is_none()
        && call.policy_source().fixed().is_some();
    let locate = move || Location {
        name: workspace.name_of(request.cwd()),
        resolved: waits_for_nothing.then(|| workspace.resolve(request.cwd()).ok()).flatten(),
    };
    call.config.on_a_blocking_thread(WHO, locate).await.map_err(failed)
}

/// Finds the directory in which the command starts, and refuses one outside the workspace.
pub(super) async fn resolve(
    call: &Call,
    location: &Location,
    checkout: Option<&Tree>,
) -> PhaseResult<(Directory, Facts)> {
    let directory = match &location.resolved {
        Some(directory) => directory.clone(),
        None => resolve_now(call, checkout).await?,
    };
    let cwd = Some(directory.relative().to_string_lossy().into_owned());
    Ok((directory, Facts { cwd, ..Facts::default() }))
}

async fn resolve_now(call: &Call, checkout: Option<&Tree>) -> PhaseResult<Directory> {
    let (workspace, request) = (call.workspace().clone(), Arc::clone(&call.request));
    let copy = checkout.map(|tree| tree.workspace.clone());
    let resolve = move || match copy {
        Some(copy) => workspace.resolve_in_copy(&copy, request.cwd()),
        None => workspace.resolve(request.cwd()),
    };
    let resolved = call.config.on_a_blocking_thread(WHO, resolve).await.map_err(failed)?;
    resolved.map_err(|refusal| denied(refusal.to_string()))
}
