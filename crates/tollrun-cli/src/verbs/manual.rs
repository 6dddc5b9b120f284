//! `tollrun manual` and `tollrun completions`, which are both generated from the flags.

use std::fs;
use std::path::Path;

use anyhow::Context;
use clap::CommandFactory;
use clap_complete::Shell;

use crate::args::Cli;
use crate::process::stdio;

pub(crate) async fn completions(shell: Shell) -> anyhow::Result<u8> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "tollrun", &mut script);
    stdio::print(script).await.map(|()| 0)
}

pub(crate) fn write_pages(directory: &Path) -> anyhow::Result<u8> {
    (fs::create_dir_all(directory)
        .and_then(|()| clap_mangen::generate_to(Cli::command(), directory)))
    .with_context(|| format!("cannot write to {directory:?}"))
    .map(|()| 0)
}
