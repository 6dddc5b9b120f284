//! `tollrun run`: from flags to a completion.

use std::io;
use std::path::Path;

use anyhow::Context;
use nix::sys::signal::Signal;
use tollrun::{
    Canceller, CommandRules, Completion, LiveOutput, Policy, Request, Run, Runner, RunnerBuilder,
    StartOptions,
};

use crate::approver::Person;
use crate::args::RunArgs;
use crate::deliver::{Delivery, Relayed};
use crate::detach::{self, Supervisor};
use crate::json_file::JsonFile;
use crate::signals::Signals;
use crate::state::State;
use crate::{gc, policy, stdio};

pub(crate) async fn run(
    args: RunArgs,
    state: &State,
    supervisor: Option<Supervisor>,
) -> anyhow::Result<u8> {
    if args.result.detach && supervisor.is_none() {
        return detach::start(args.result.json_on_stdout()).await;
    }
    let json_file = args.result.json_file.as_deref().map(JsonFile::create).transpose()?;
    let (runner, request) = (runner(&args, state)?, request(&args)?);
    let mut signals = Signals::catch().context("cannot catch signals")?;
    if let Some(supervisor) = supervisor {
        let mut run = runner.start(request);
        if supervisor.report(&mut run).await?.details().replayed {
            // The run has a host already.
            return Ok(0);
        }
        wait(run, &mut signals).await;
        runner.shutdown().await;
        return Ok(0);
    }

    let mut options = StartOptions::new().with_live_output(!args.result.json_on_stdout());
    if args.request.stdin {
        options = options.with_stdin(stdio::stdin());
    }
    let mut run = runner.start_with(request, options);
    let relay = run.take_output().map(|live| tokio::spawn(relay_or_cancel(live, run.canceller())));
    let (completion, received) = wait(run, &mut signals).await;

    let format = args.result.format.unwrap_or_default();
    let status = Delivery { completion, format, json_file, relay, received, signals }.run().await;
    // Old runs are being removed meanwhile.
    runner.shutdown().await;
    status
}

/// For every verb that runs commands.
pub(crate) fn builder(
    state: &State,
    policy: Policy,
    workspace: Option<&Path>,
) -> anyhow::Result<RunnerBuilder> {
    let builder = state.builder(CommandRules)?.policy(policy);
    let builder = builder.retention(gc::retention_from_the_environment()?);
    Ok(workspace.into_iter().fold(builder, RunnerBuilder::workspace))
}

fn runner(args: &RunArgs, state: &State) -> anyhow::Result<Runner> {
    let builder = builder(state, policy::load(&args.policy)?, args.request.workspace.as_deref())?;
    let mut builder = builder.sharing(false).approver(Person { has_approved: args.approve });
    if let Some(shell) = &args.request.shell {
        builder = builder.shell(shell);
    }
    Ok(builder.build())
}

fn request(RunArgs { request: args, result, .. }: &RunArgs) -> anyhow::Result<Request> {
    let mut request = args
        .command
        .request()
        .with_cwd(args.cwd.clone().unwrap_or_default())
        .with_idempotent(args.idempotent)
        .with_tail(result.tail)
        .with_split(result.split || !result.json_on_stdout() && !result.detach);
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

/// As in a shell pipeline, a command whose reader has left is ended.
async fn relay_or_cancel(mut live: LiveOutput, run: Canceller) -> io::Result<Relayed> {
    let mut passed_on = 0;
    while let Some(chunk) = live.next_chunk().await {
        passed_on += chunk.bytes.len() as u64;
        stdio::write(chunk.stream, chunk.bytes).await.inspect_err(|_| run.cancel())?;
    }
    Ok(Relayed { bytes: passed_on, failure: live.failure().cloned() })
}

/// The first signal cancels, and is returned. Any further one kills at once.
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
