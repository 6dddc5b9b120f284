//! `tollrun run --detach`. Outside a session, it starts the same command line again as a supervisor.
//!
//! The supervisor outlives this process, and is the run's host. It prints one record, as soon as
//! the command has started or is known never to start. This process passes that on, and exits.

use std::env;
use std::io::{self, BufRead, BufReader};
use std::process::Stdio;

use anyhow::{Context, bail};
use tollrun::{Run, Status, Stream};

use crate::args::ResultArgs;
use crate::print::{notes, text};
use crate::process::background::{self, Background, SUPERVISOR};
use crate::process::{exit_status, limits, stdio};

pub(crate) async fn start(result: &ResultArgs) -> anyhow::Result<u8> {
    let program = env::current_exe().context("cannot find tollrun's own program")?;
    let mut command = background::command(&program, SUPERVISOR);
    command.args(env::args_os().skip(1));
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut supervisor = match command.spawn() {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
            bail!("cannot start the supervisor: {error}; {}", limits::MORE_PROCESSES)
        }
        spawned => spawned.context("cannot start the supervisor")?,
    };
    let mut line = String::new();
    supervisor.stdout.take().map(|pipe| BufReader::new(pipe).read_line(&mut line)).transpose()?;

    let Ok(record) = serde_json::from_str::<Status>(&line) else {
        let ended = supervisor.wait_with_output()?;
        match String::from_utf8_lossy(&ended.stderr).trim().strip_prefix("tollrun: ") {
            Some(message) => bail!("{message}"),
            None => bail!("the supervisor ended ({}); `tollrun list` shows what ran", ended.status),
        }
    };
    print(&record, result).await
}

/// Tells the user of a run that has started or never will, and gives the exit status.
pub(crate) async fn print(record: &Status, result: &ResultArgs) -> anyhow::Result<u8> {
    let (status, notes) = match record {
        Status::Running(_) => (0, String::new()),
        Status::Settled(it) => (exit_status::of(it.outcome(), None), notes::about(it)),
    };
    if result.json_on_stdout() {
        stdio::print(text::json_line(record)?).await?;
    } else {
        stdio::print(text::visible(record.details().id.as_str()) + "\n").await?;
        stdio::write(Stream::Stderr, notes).await?;
    }
    Ok(status)
}

/// The supervisor's part: it prints the run's record once that has started.
pub(crate) async fn report(supervisor: Background, run: &mut Run) -> anyhow::Result<Status> {
    supervisor.close_inherited();
    let status = run.started().await;
    // The run goes on even if the caller is no longer there to read this.
    let _ = stdio::write(Stream::Stdout, text::json_line(&status)?).await;
    Ok(status)
}
