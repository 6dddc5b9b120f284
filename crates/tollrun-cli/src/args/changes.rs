//! The flags of `tollrun changes` and `tollrun undo`.

use std::path::PathBuf;

use clap::Args;

use super::shared::RunChoice;

#[derive(Debug, Args)]
pub(crate) struct ChangesArgs {
    #[command(flatten)]
    pub(crate) run: RunChoice,
    /// Print each change on one line
    #[arg(long)]
    pub(crate) json: bool,
    /// Print a patch that `git apply` takes
    #[arg(long, conflicts_with = "json")]
    pub(crate) diff: bool,
}

#[derive(Debug, Args)]
pub(crate) struct UndoArgs {
    #[command(flatten)]
    pub(crate) run: RunChoice,
    /// Undo only this file or directory, named from the top of the workspace
    #[arg(long, value_name = "PATH")]
    pub(crate) path: Vec<PathBuf>,
    /// List what it would do, and change nothing
    #[arg(long)]
    pub(crate) dry_run: bool,
    /// Overwrite what has changed since, and pass over what was not kept
    #[arg(long)]
    pub(crate) force: bool,
    /// Print the undo's completion; with --dry-run, each change on one line
    #[arg(long)]
    pub(crate) json: bool,
    /// The policy whose changes.keep holds for the undo, instead of the default one
    #[arg(long, value_name = "FILE")]
    pub(crate) policy: Option<PathBuf>,
}
