//! The phases that find the run's workspace and directory on the disk.

use std::path::Path;
use std::sync::Arc;

use tollrun_checkout::Tree;
use tollrun_completion::Reason;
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

/// Finds the directory in which the command starts, and refuses one outside the workspace. `kept` is its
/// session's, if it is to start there.
pub(super) async fn resolve(
    call: &Call,
    kept: Option<&Directory>,
    checkout: Option<&Tree>,
) -> PhaseResult<(Directory, Facts)> {
    let cwd = kept.map_or(call.request.cwd().into(), |kept| kept.relative().to_string_lossy());
    let cached = || Some(call.workspace().resolve_if_cached(&cwd)?.1);
    let directory = match checkout.is_none().then(|| kept.cloned().or_else(cached)).flatten() {
        Some(directory) => directory,
        None => resolve_on_disk(call, cwd.into_owned(), checkout).await?,
    };
    let cwd = Some(directory.relative().to_string_lossy().into_owned());
    Ok((directory, Facts { cwd, ..Facts::default() }))
}

/// Finds a directory that a session has kept. It gives `None` if that is gone, or outside the workspace.
pub(super) async fn resolve_kept(
    call: &Call,
    name: &DirectoryName,
    kept: &Path,
) -> Result<Option<Directory>, Reason> {
    // A command chose the path, so the host does not even look at one outside.
    let Ok(relative) = kept.strip_prefix(name.workspace()) else { return Ok(None) };
    if let Some((_, directory)) =
        relative.to_str().and_then(|it| call.workspace().resolve_if_cached(it))
    {
        return Ok(Some(directory));
    }
    let (workspace, kept) = (call.workspace().clone(), kept.to_owned());
    call.config.on_a_blocking_thread(WHO, move || workspace.resolve_path(&kept).ok()).await
}

async fn resolve_on_disk(
    call: &Call,
    cwd: String,
    checkout: Option<&Tree>,
) -> PhaseResult<Directory> {
    let (workspace, copy) = (call.workspace().clone(), checkout.map(|tree| tree.workspace.clone()));
    let resolve = move || match copy {
        Some(copy) => workspace.resolve_in_copy(&copy, &cwd),
        None => workspace.resolve(&cwd),
    };
    let resolved = call.config.on_a_blocking_thread(WHO, resolve).await.map_err(failed)?;
    resolved.map_err(|refusal| denied(refusal.to_string()))
}
