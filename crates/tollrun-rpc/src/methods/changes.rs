//! The methods that show what a run has changed, and put that back.

use std::path::PathBuf;

use serde_json::{Value, to_value};
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;
use tollrun::changes::{Change, ChangesError};
use tollrun::{ChangeSet, Runner, Stream, UndoOptions};

use crate::call::Call;
use crate::error::{Error, Result};
use crate::params::Params;

pub(super) async fn list(runner: &Runner, params: Params) -> Result<Value> {
    Ok(to_value(open(runner, params).await?.iter().collect::<Vec<Change>>())?)
}

pub(super) async fn diff(runner: &Runner, call: &Call, params: Params) -> Result<Value> {
    let (changes, (sender, mut patches)) = (open(runner, params).await?, mpsc::channel(1));
    let compare = spawn_blocking(move || -> std::result::Result<(), ChangesError> {
        // Sending fails only if the call has been given up.
        let _ = changes.diff()?.try_for_each(|patch| sender.blocking_send(patch));
        Ok(())
    });
    while let Some(patch) = patches.recv().await {
        call.send_chunk(Stream::Stdout, &patch).await;
    }
    compare.await.map_err(Error::failed)?.map_err(Error::failed).map(|()| Value::Null)
}

pub(super) async fn undo(runner: &Runner, mut params: Params) -> Result<Value> {
    let id = params.required("id")?;
    let options = UndoOptions::new().with_force(params.or_default("force")?);
    let paths = params.optional::<Vec<PathBuf>>("paths")?;
    params.finish()?;
    // A list that a filter has emptied must not stand for every path.
    if paths.as_ref().is_some_and(Vec::is_empty) {
        return Err(Error::argument("paths", "it is empty; leave it out to undo everything"));
    }
    let options = paths.into_iter().flatten().fold(options, UndoOptions::with_path);
    Ok(to_value(runner.undo(&id, options).await?)?)
}

async fn open(runner: &Runner, mut params: Params) -> Result<ChangeSet> {
    let id = params.required("id")?;
    params.finish()?;
    Ok(runner.changes(&id).await?)
}
