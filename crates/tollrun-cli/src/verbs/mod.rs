//! What each verb does, with one file for each verb or small family of verbs.

mod check;
mod doctor;
mod gc;
mod manual;
mod mcp;
mod output;
mod policy;
mod records;
mod run;
mod worker;

use std::io::{self, ErrorKind};

use nix::sys::signal::Signal;
use tollrun::{AllowAll, RunnerBuilder};

use crate::args::{Cli, Verb};
use crate::process::exit_status;
pub(crate) use run::Supervisor;

/// Carries out the verb, and returns tollrun's exit status.
pub(crate) async fn dispatch(cli: Cli, supervisor: Option<Supervisor>) -> anyhow::Result<u8> {
    let state = &cli.state;
    // This runner is for the verbs that start no command, so its gate is never asked.
    let runner = || state.builder(AllowAll).map(RunnerBuilder::build);
    let status = match cli.verb {
        Verb::Run(args) => return run::run(*args, state, supervisor).await,
        Verb::Check(args) => check::run(&args).await,
        Verb::Policy(verb) => policy::run(verb).await,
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
        // The reader closed the pipe, as `head` does. That is no error to report.
        Some(ErrorKind::BrokenPipe) => Ok(exit_status::signalled(Signal::SIGPIPE as i32)),
        _ => Err(error),
    })
}
