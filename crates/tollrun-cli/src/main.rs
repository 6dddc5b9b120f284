//! The `tollrun` command line: arguments in, completions out.

#![forbid(unsafe_code)]

mod approver;
mod args;
mod deliver;
mod detach;
mod doctor;
mod gc;
mod json_file;
mod limits;
mod manual;
mod mcp;
mod notes;
mod output;
mod policy;
mod records;
mod run;
mod secrets;
mod signals;
mod state;
mod status;
mod stdio;
mod text;
mod usage;
mod view;
mod worker;

use std::io::{self, ErrorKind};
use std::process::ExitCode;

use anyhow::Context;
use clap::Parser;
use nix::sys::signal::Signal;
use tollrun::{AllowAll, RunnerBuilder, Stream};

use args::{Cli, Verb};
use detach::Supervisor;

fn main() -> ExitCode {
    limits::silence_the_panic_over_threads();
    ExitCode::from(match Cli::try_parse() {
        Ok(cli) => in_a_runtime(cli).unwrap_or_else(|error| {
            let note = notes::line(&limits::explain(&error));
            // With stderr gone too, the status is all that is left to say it.
            let _ = stdio::write_now(Stream::Stderr, note.as_bytes());
            status::FAILED
        }),
        Err(error) => usage::print(error),
    })
}

fn in_a_runtime(cli: Cli) -> anyhow::Result<u8> {
    let supervisor = Supervisor::take_up().context("cannot leave the caller's session")?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.context("cannot start the async runtime")?;
    if matches!(cli.verb, Verb::Doctor { .. }) {
        limits::check_room_for_a_trial()?;
    }
    let status = limits::unless_out_of_threads(|| runtime.block_on(dispatch(cli, supervisor)));
    // A write that was given up may never return.
    runtime.shutdown_background();
    status?
}

async fn dispatch(cli: Cli, supervisor: Option<Supervisor>) -> anyhow::Result<u8> {
    let state = &cli.state;
    let runner = || state.builder(AllowAll).map(RunnerBuilder::build);
    let status = match cli.verb {
        Verb::Run(args) => return run::run(*args, state, supervisor).await,
        Verb::Check(args) => policy::check(&args).await,
        Verb::Policy(verb) => policy::verb(verb).await,
        Verb::Show(args) => records::show(&runner()?, &args).await,
        Verb::Wait(args) => records::wait(&runner()?, &args).await,
        Verb::Kill(args) => records::kill(&runner()?, &args).await,
        Verb::List { json: true, limit } => records::list_json(&runner()?, limit).await,
        Verb::List { json: false, limit } => records::list(&runner()?, limit).await,
        Verb::Output(args) => output::run(&runner()?, &args).await,
        Verb::Gc(keep) => gc::run(&runner()?, &keep).await,
        Verb::Mcp(args) => mcp::serve(args, state).await,
        Verb::Worker(args) => worker::work(args, state).await,
        Verb::Completions { shell } => manual::completions(shell).await,
        Verb::Manual { directory } => manual::write_pages(&directory),
        Verb::Doctor(args) => doctor::run(args, state).await,
    };
    status.or_else(|error| match error.downcast_ref::<io::Error>().map(io::Error::kind) {
        // The reader has seen enough, as `head` does.
        Some(ErrorKind::BrokenPipe) => Ok(status::signalled(Signal::SIGPIPE as i32)),
        _ => Err(error),
    })
}
