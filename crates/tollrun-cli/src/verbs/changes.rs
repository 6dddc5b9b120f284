//! `tollrun changes` and `tollrun undo`.

use std::io::{self, IsTerminal};

use tollrun::changes::{Change, ChangesError};
use tollrun::{ChangeSet, Completion, Stream, UndoOptions};

use crate::args::{ChangesArgs, PolicyArgs, StateArgs, UndoArgs};
use crate::from_flags;
use crate::print::{notes, text};
use crate::process::{exit_status, stdio};

const BYTES_PER_WRITE: usize = 64 << 10;

pub(crate) async fn list(state: &StateArgs, args: &ChangesArgs) -> anyhow::Result<u8> {
    let (runner, id) = args.run.find(state).await?;
    let changes = runner.changes(&id).await?;
    if args.diff {
        let is_for_a_person = io::stdout().is_terminal();
        print(changes.diff()?.map(|patch| if is_for_a_person { harmless(&patch) } else { patch }))
            .await?;
    } else {
        print_changes(changes.iter(), args.json).await?;
    }
    let summary = changes.summary();
    let unlisted = summary.changes.iter().filter(|_| !args.json && !args.diff).flat_map(|it| {
        let git = it.git.then(|| ".git has changed too".to_owned());
        git.into_iter()
            .chain(it.skipped.iter().map(|tree| format!("{tree} was written in, and is skipped")))
    });
    say(unlisted.chain(summary.notes.iter().cloned())).await.map(|()| 0)
}

pub(crate) async fn undo(state: &StateArgs, args: &UndoArgs) -> anyhow::Result<u8> {
    let (runner, id) = args.run.find(state).await?;
    let options =
        args.path.iter().fold(UndoOptions::new().with_force(args.force), UndoOptions::with_path);
    if args.dry_run {
        return rehearse(&runner.changes(&id).await?, &options, args.json).await;
    }
    let policy =
        from_flags::policy::load(&PolicyArgs { policy: args.policy.clone(), sandbox: None }, None)?;
    let runner = from_flags::runner::builder(state, policy, None)?.build();
    let completion = runner.undo(&id, options).await?;
    runner.shutdown().await;
    if args.json {
        stdio::print(text::json_line(&completion)?).await?;
    } else {
        stdio::print(what_it_did(&completion)).await?;
        stdio::write(Stream::Stderr, notes::about(&completion)).await?;
    }
    Ok(exit_status::of(completion.outcome(), None))
}

async fn rehearse(changes: &ChangeSet, options: &UndoOptions, json: bool) -> anyhow::Result<u8> {
    let (would_change, notes) = match changes.plan_undo(options) {
        Ok(plan) => (plan.iter().collect::<Vec<Change>>(), plan.notes()),
        Err(ChangesError::Refused(reason)) => {
            return say([reason]).await.map(|()| exit_status::DENIED);
        }
        Err(error) => return Err(error.into()),
    };
    print_changes(would_change.into_iter(), json).await?;
    say(notes).await.map(|()| 0)
}

fn what_it_did(completion: &Completion) -> String {
    let id = completion.id();
    match &completion.details().changes {
        Some(changes) if changes.undoable => {
            format!(
                "{}\nTo take this back: tollrun undo {id}\n",
                text::visible(&changes.to_string())
            )
        }
        Some(changes) => text::visible(&changes.to_string()) + "\n",
        None if completion.failed() || !completion.diagnostics().is_empty() => String::new(),
        None => "There was nothing to put back.\n".to_owned(),
    }
}

async fn print_changes(changes: impl Iterator<Item = Change>, json: bool) -> anyhow::Result<()> {
    let line = |change: Change| match text::json_line(&change) {
        Ok(line) if json => line,
        _ => format!("{:9}{}\n", change.kind, text::visible(&change.path.to_string_lossy())),
    };
    print(changes.map(|change| line(change).into_bytes())).await
}

async fn print(pieces: impl Iterator<Item = Vec<u8>>) -> anyhow::Result<()> {
    let mut waiting = Vec::new();
    for piece in pieces {
        waiting.extend(piece);
        if waiting.len() >= BYTES_PER_WRITE {
            stdio::print(std::mem::take(&mut waiting)).await?;
        }
    }
    stdio::print(waiting).await
}

/// A command chose what its files hold, so that must not be able to control a terminal.
fn harmless(patch: &[u8]) -> Vec<u8> {
    let line =
        |line: &str| line.split('\t').map(text::visible).collect::<Vec<String>>().join("\t") + "\n";
    String::from_utf8_lossy(patch).split_terminator('\n').map(line).collect::<String>().into_bytes()
}

async fn say(notes: impl IntoIterator<Item = String>) -> anyhow::Result<()> {
    let lines: String = notes.into_iter().map(|note| notes::line(&note)).collect();
    Ok(stdio::write(Stream::Stderr, lines).await?)
}
