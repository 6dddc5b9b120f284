//! `tollrun run --detach`, which starts the same command line again as a supervisor process.
//!
//! The supervisor outlives this process, and is the run's host. It prints one record, as soon as
//! the command has started or is known never to start. This process passes that on, and exits.

use std::io::{self, BufRead, BufReader};
use std::os::fd::RawFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, bail};
use tollrun::{Run, Status, Stream};

use crate::args::ResultArgs;
use crate::print::{notes, text};
use crate::process::{exit_status, limits, stdio};

/// The `argv[0]` by which a supervisor knows that it is one. A variable could be inherited by a
/// command, and a flag could be typed by a user.
const SUPERVISOR: &str = "tollrun-supervisor";

pub(crate) async fn start(result: &ResultArgs) -> anyhow::Result<u8> {
    let json = result.json_on_stdout();
    let mut command =
        Command::new(env::current_exe().context("cannot find tollrun's own program")?);
    command.arg0(SUPERVISOR).args(env::args_os().skip(1));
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
    let (status, notes) = match &record {
        Status::Running(_) => (0, String::new()),
        Status::Settled(it) => (exit_status::of(it.outcome(), None), notes::about(it)),
    };
    stdio::print(if json { line } else { text::visible(record.details().id.as_str()) + "\n" })
        .await?;
    if !json {
        stdio::write(Stream::Stderr, notes).await?;
    }
    Ok(status)
}

/// This process, if `--detach` started it to look after a run.
pub(crate) struct Supervisor {
    /// The caller's other descriptors. It may be waiting for one of them to close.
    inherited: Vec<RawFd>,
}

impl Supervisor {
    /// If this process is a supervisor, leaves the caller's session and notes the inherited
    /// descriptors. It must be called before this process opens anything.
    pub(crate) fn detect() -> io::Result<Option<Self>> {
        if env::args_os().next().is_none_or(|name| name != SUPERVISOR) {
            return Ok(None);
        }
        nix::unistd::setsid()?;
        let listed = fs::read_dir("/dev/fd").into_iter().flatten().flatten();
        let mut inherited: Vec<RawFd> =
            listed.filter_map(|it| it.file_name().to_str()?.parse().ok()).collect();
        // One of the entries was the descriptor of the listing itself, which is closed by now.
        inherited.retain(|fd| *fd > 2 && fs::symlink_metadata(format!("/dev/fd/{fd}")).is_ok());
        Ok(Some(Self { inherited }))
    }

    /// Closes the inherited descriptors, and prints the run's record once it has started. They
    /// could not be closed earlier, because the policy may have come through one of them.
    pub(crate) async fn report(self, run: &mut Run) -> anyhow::Result<Status> {
        for fd in self.inherited {
            let _ = nix::unistd::close(fd);
        }
        let status = run.started().await;
        // The run goes on even if the caller is no longer there to read this.
        let _ = stdio::write(Stream::Stdout, text::json_line(&status)?).await;
        Ok(status)
    }
}
