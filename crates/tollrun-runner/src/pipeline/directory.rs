//! The phases that find the run's workspace and directory on the disk.

use std::sync::Arc;

use tollrun_checkout::Tree;
use tollrun_gate::{Directory, DirectoryName};

use super::call::{Call, PhaseResult, denied, failed};
use super::facts::Facts;

pub(super) const WHO: &str = "the workspace's file system";

/// Names the run's workspace and directory as the ledger knows them, whether or not they exist.
pub(super) async fn name(call: &Call) -> PhaseResult<DirectoryName> {
    if let Some((name, _)) = call.workspace().resolve_if_cached(call.request.cwd()) {
        return Ok(name);
    }
    let (workspace, request) = (call.workspace().clone(), Arc::clone(&call.request));
    let name = move || workspace.name_of(request.cwd());
    call.config.on_a_blocking_thread(WHO, name).await.map_err(failed)
}

/// Finds the directory in which the command starts, and refuses one outside the workspace.
pub(super) async fn resolve(
    call: &Call,
    checkout: Option<&Tree>,
) -> PhaseResult<(Directory, Facts)> {
    let cached = checkout.is_none().then(|| call.workspace().resolve_if_cached(call.request.cwd()));
    let directory = match cached.flatten() {
        Some((_, directory)) => directory,
        None => resolve_on_disk(call, checkout).await?,
    };
    let cwd = Some(directory.relative().to_string_lossy().into_owned());
    Ok((directory, Facts { cwd, ..Facts::default() }))
}

async fn resolve_on_disk(call: &Call, checkout: Option<&Tree>) -> PhaseResult<Directory> {
    let (workspace, request) = (call.workspace().clone(), Arc::clone(&call.request));
    let copy = checkout.map(|tree| tree.workspace.clone());
    let resolve = move || match copy {
        Some(copy) => workspace.resolve_in_copy(&copy, request.cwd()),
        None => workspace.resolve(request.cwd()),
    };
    let resolved = call.config.on_a_blocking_thread(WHO, resolve).await.map_err(failed)?;
    resolved.map_err(|refusal| denied(refusal.to_string()))
}
