//! `tollrun run`: from flags to a completion.

mod approver;
mod deliver;
mod detach;
mod json_file;

use std::io;

use anyhow::Context;
use nix::sys::signal::Signal;
use tollrun::session::Sessions;
use tollrun::{Canceller, Completion, LiveOutput, Request, Run, Runner, StartOptions, Status};

use crate::args::{RunArgs, StateArgs};
use crate::print::narration;
use crate::process::background::Background;
use crate::process::signals::Signals;
use crate::process::stdio;
use crate::setup;
use approver::TerminalApprover;
use deliver::{Delivery, Relayed};
use json_file::JsonFile;

pub(crate) async fn run(
    args: RunArgs,
    state: &StateArgs,
    supervisor: Option<Background>,
) -> anyhow::Result<u8> {
    let session = args.request.session()?;
    if args.result.detach && supervisor.is_none() && session.is_none() {
        return detach::start(&args.result).await;
    }
    let json_file = args.result.json_file.as_deref().map(JsonFile::create).transpose()?;
    let (runner, request) = (runner(&args, state)?, request(&args)?);
    let mut signals = Signals::catch().context("cannot catch signals")?;
    if let Some(supervisor) = supervisor {
        let mut run = runner.start(request);
        if detach::report(supervisor, &mut run).await?.details().replayed {
            // An earlier call started this run, and its process is the one that looks after it.
            return Ok(0);
        }
        wait(run, &mut signals).await;
        runner.shutdown().await;
        return Ok(0);
    }

    let mut options = StartOptions::new().with_live_output(args.result.has_live_output());
    if args.request.stdin {
        options = options.with_stdin(stdio::stdin());
    }
    let mut run = match &session {
        Some(name) => {
            let holders = setup::sessions::holders(state, &args.request.secrets)?;
            Sessions::in_holders(&runner, holders).start(name, request, options)
        }
        None => runner.start_with(request, options),
    };
    if args.result.detach {
        let record = tokio::select! {
            record = run.started() => record,
            _ = signals.next() => {
                run.cancel();
                Status::Settled(run.wait().await)
            }
        };
        run.detach();
        runner.shutdown().await;
        return detach::print(&record, &args.result).await;
    }
    let relay = run.take_output().map(|live| tokio::spawn(relay_or_cancel(live, run.canceller())));
    let (completion, received) = wait(run, &mut signals).await;

    let format = args.result.format.unwrap_or_default();
    let mut narration = None;
    if args.result.narrate {
        narration =
            Some(narration::of_a_completion(&runner, &completion, args.result.budget).await);
    }
    let status =
        Delivery { completion, format, narration, json_file, relay, received, signals }.run().await;
    // The runner removes old runs in the background, and shutting down waits for that.
    runner.shutdown().await;
    status
}

fn runner(args: &RunArgs, state: &StateArgs) -> anyhow::Result<Runner> {
    let policy = setup::policy::load(&args.policy)?;
    let builder = setup::runner::builder(state, policy, args.request.workspace.as_deref())?;
    // This process has only one run, so a shared environment would just cost time.
    let mut builder =
        builder.sharing(false).approver(TerminalApprover { has_approved: args.approve });
    if let Some(shell) = &args.request.shell {
        builder = builder.shell(shell);
    }
    Ok(builder.build())
}

fn request(RunArgs { request: args, result, .. }: &RunArgs) -> anyhow::Result<Request> {
    // Live output keeps stdout and stderr apart, so it needs them split.
    let mut request = args
        .command
        .request()
        .with_cwd(args.cwd.clone().unwrap_or_default())
        .with_idempotent(args.idempotent)
        .with_tail(result.tail)
        .with_split(result.split || result.has_live_output());
    if let Some(timeout) = args.timeout {
        request = request.with_timeout(timeout);
    }
    if let Some(id) = &args.id {
        request = request.with_id(id.clone());
    }
    if let Some(revision) = &args.at {
        request = request.with_revision(revision);
    }
    Ok(args.secrets.read()?.into_iter().fold(request, Request::with_secret))
}

/// Passes live output on. If its reader has gone, the run is cancelled, as in a shell pipeline.
async fn relay_or_cancel(mut live: LiveOutput, run: Canceller) -> io::Result<Relayed> {
    let mut passed_on = 0;
    while let Some(chunk) = live.next_chunk().await {
        passed_on += chunk.bytes.len() as u64;
        stdio::write(chunk.stream, chunk.bytes).await.inspect_err(|_| run.cancel())?;
    }
    Ok(Relayed { bytes: passed_on, failure: live.failure().cloned() })
}

/// Waits for the completion. The first signal cancels the run and is returned. A second kills it.
async fn wait(mut run: Run, signals: &mut Signals) -> (Completion, Option<Signal>) {
    let mut received = None;
    loop {
        tokio::select! {
            biased;
            signal = signals.next() => match received {
                None => {
                    received = Some(signal);
                    run.cancel();
                }
                Some(_) => run.canceller().kill(),
            },
            completion = run.wait() => return (completion, received),
        }
    }
}
