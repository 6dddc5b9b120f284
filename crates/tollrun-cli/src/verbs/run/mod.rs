//! `tollrun run`: from flags to a completion.

mod approver;
mod deliver;
mod detach;
mod json_file;

use std::future::pending;
use std::io::{self, IsTerminal};

use anyhow::Context;
use nix::sys::signal::Signal;
use tollrun::input::Screen;
use tollrun::session::Sessions;
use tollrun::{
    Canceller, Completion, LiveOutput, Request, Run, Runner, StartOptions, Status, Stream, Timeout,
};

use super::attach::Keyboard;
use crate::args::{RunArgs, StateArgs};
use crate::from_flags;
use crate::print::narration;
use crate::process::background::Background;
use crate::process::signals::Signals;
use crate::process::stdio;
use crate::process::terminal::{self, RawMode};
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
    let is_interactive =
        args.request.tty && args.result.has_live_output() && terminal::has_a_person();
    let (runner, request) =
        (runner(&args, state, is_interactive)?, request(&args, is_interactive)?);
    // It follows the modes that the command sets on the person's terminal, so that they can be undone.
    let screen = request.terminal().filter(|_| is_interactive).map(Screen::new);
    let mut signals = Signals::catch().context("cannot catch signals")?;
    if let Some(supervisor) = supervisor {
        let mut run = runner.start(request);
        if detach::report(supervisor, &mut run).await?.details().replayed {
            // An earlier call started this run, and its process is the one that looks after it.
            return Ok(0);
        }
        wait(run, &mut signals, None).await;
        runner.shutdown().await;
        return Ok(0);
    }

    let mut options = StartOptions::new().with_live_output(args.result.has_live_output());
    options = options.with_attached(is_interactive).with_sync(args.result.detach);
    if args.request.stdin && !is_interactive {
        options = options.with_stdin(stdio::stdin());
    }
    let mut run = match &session {
        Some(name) => {
            let holders = from_flags::sessions::holders(state, &args.request.secrets)?;
            Sessions::in_holders(&runner, holders).start(name, request, options)
        }
        None => runner.start_with(request, options),
    };
    if args.result.detach {
        let record = match start_or_cancel(&mut run, &mut signals).await {
            Ok(record) => record,
            Err(_) => Status::Settled(run.wait().await),
        };
        run.detach();
        runner.shutdown().await;
        return detach::print(&record, &args.result).await;
    }
    let relay = run.take_output();
    let relay = relay.map(|live| tokio::spawn(relay_or_cancel(live, run.canceller(), screen)));
    let (completion, received) = if is_interactive {
        interact(&runner, run, &mut signals, args.request.size.is_none()).await
    } else {
        wait(run, &mut signals, None).await
    };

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

fn runner(args: &RunArgs, state: &StateArgs, is_interactive: bool) -> anyhow::Result<Runner> {
    let policy = from_flags::policy::load(&args.policy, args.request.workspace.as_deref())?;
    let policy = policy.with_grants(args.grants.read()?);
    let builder = from_flags::runner::builder(state, policy, args.request.workspace.as_deref())?;
    let command_has_the_keyboard =
        is_interactive || args.request.stdin && io::stdin().is_terminal();
    let approver = TerminalApprover { has_approved: args.approve, command_has_the_keyboard };
    // This process has only one run, so a shared environment would just cost time.
    let mut builder = builder.sharing(false).approver(approver);
    if let Some(shell) = &args.request.shell {
        builder = builder.shell(shell);
    }
    Ok(builder.build())
}

fn request(
    RunArgs { request: args, result, .. }: &RunArgs,
    is_interactive: bool,
) -> anyhow::Result<Request> {
    // Live output keeps stdout and stderr apart, so it needs them split.
    let mut request = args
        .command
        .request()
        .with_cwd(args.cwd.clone().unwrap_or_default())
        .with_idempotent(args.idempotent)
        .with_open_stdin(args.open_stdin)
        .with_tail(result.tail)
        .with_split(result.split || result.has_live_output());
    if args.tty {
        let window = terminal::size().filter(|_| is_interactive);
        request = request.with_terminal(args.size.or(window).unwrap_or_default());
    }
    // A person can stop the command, and would not want an editor to vanish after five minutes.
    if let Some(timeout) = args.timeout.or(is_interactive.then_some(Timeout::Never)) {
        request = request.with_timeout(timeout);
    }
    if let Some(id) = &args.id {
        request = request.with_id(id.clone());
    }
    if let Some(revision) = &args.at {
        request = request.with_revision(revision);
    }
    request = args.bring.iter().fold(request, Request::with_brought_directory);
    Ok(args.secrets.read()?.into_iter().fold(request, Request::with_secret))
}

/// Passes live output on. If its reader has gone, the run is cancelled, as in a shell pipeline.
async fn relay_or_cancel(
    mut live: LiveOutput,
    run: Canceller,
    mut screen: Option<Screen>,
) -> io::Result<Relayed> {
    let mut passed_on = 0;
    while let Some(chunk) = live.next_chunk().await {
        passed_on += chunk.bytes.len() as u64;
        if let Some(screen) = &mut screen {
            screen.push(&chunk.bytes);
        }
        stdio::write(chunk.stream, chunk.bytes).await.inspect_err(|_| run.cancel())?;
    }
    stdio::write(Stream::Stdout, screen.as_ref().map(Screen::reset_sequence).unwrap_or_default())
        .await?;
    Ok(Relayed { bytes: passed_on, failure: live.failure().cloned() })
}

/// A signal before the start cancels the run, and is the error.
async fn start_or_cancel(run: &mut Run, signals: &mut Signals) -> Result<Status, Signal> {
    tokio::select! {
        record = run.started() => Ok(record),
        signal = signals.next() => {
            run.cancel();
            Err(signal)
        }
    }
}

/// As [`wait`], while the person's keys go to the command.
async fn interact(
    runner: &Runner,
    mut run: Run,
    signals: &mut Signals,
    follows_the_window: bool,
) -> (Completion, Option<Signal>) {
    // Until the command starts, the approver may need the terminal as it is.
    let started = start_or_cancel(&mut run, signals).await;
    let Ok(Status::Running(running)) = &started else {
        return wait(run, signals, started.err()).await;
    };
    let pass_keys_on = async {
        let (_raw_mode, mut connection) =
            (RawMode::enter()?, runner.connect(&running.details().id).await?);
        Keyboard { leave_key: None, follows_the_window }.pass_to(&mut connection).await
    };
    let keyboard = async {
        // Without a keyboard the terminal is as it was, so Ctrl-C cancels the run.
        drop(pass_keys_on.await);
        pending().await
    };
    tokio::select! {
        waited = wait(run, signals, None) => waited,
        never = keyboard => never,
    }
}

/// Waits for the completion. The first signal cancels the run and is returned. A second kills it.
async fn wait(
    mut run: Run,
    signals: &mut Signals,
    mut received: Option<Signal>,
) -> (Completion, Option<Signal>) {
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
