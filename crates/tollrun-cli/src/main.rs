//! The `tollrun` command line: arguments in, completions out.
//!
//! Each folder uses only those above it in this table.
//!
//! | folder | job |
//! |---|---|
//! | `process` | This process's own streams, signals, limits and exit status. |
//! | `print` | The text that tollrun prints. |
//! | `args` | The verbs and their flags, as clap parses them. |
//! | `from_flags` | Turning flags into a policy, secrets and a runner. |
//! | `verbs` | What each verb does. |
//!
//! To add a verb, add a variant to [`Verb`] in `args`, a file in `verbs` whose function returns the
//! exit status, and an arm to [`dispatch`]. The help, the manual pages and the shell completions are
//! generated from `args`. Then add it to the lists of verbs in `tests/cli/failures.rs` and
//! `tests/cli/flags.rs`.

#![forbid(unsafe_code)]

mod args;
mod from_flags;
mod print;
mod process;
mod verbs;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use clap::Parser;
use tollrun::Stream;

use args::{Cli, Verb};
use print::{notes, usage};
use process::background::Background;
use process::{exit_status, home, limits, stdio};
use verbs::dispatch;

/// musl's own allocator maps and unmaps memory over a hundred times in one short run.
#[cfg(target_env = "musl")]
#[global_allocator]
static ALLOCATOR: dlmalloc::GlobalDlmalloc = dlmalloc::GlobalDlmalloc;

/// A thread that has had no work for this long ends. An idle holder then wakes up no more.
const IDLE_THREAD: Duration = Duration::from_millis(500);

fn main() -> ExitCode {
    home::restart_with_a_home();
    limits::silence_thread_spawn_panics();
    ExitCode::from(match Cli::try_parse() {
        Ok(cli) => in_a_runtime(cli).unwrap_or_else(|error| {
            let note = notes::line(&limits::explain(&error));
            // If stderr fails too, only the exit status can report the error.
            let _ = stdio::write_now(Stream::Stderr, note.as_bytes());
            exit_status::FAILED
        }),
        Err(error) => usage::print::<Cli>(error),
    })
}

fn in_a_runtime(cli: Cli) -> anyhow::Result<u8> {
    let background = Background::detect().context("cannot leave the caller's session")?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .thread_keep_alive(IDLE_THREAD)
        .build();
    let runtime = runtime.context("cannot start the async runtime")?;
    // A verb that probes the sandbox would take a shortage of threads for a missing tier.
    if matches!(cli.verb, Verb::Doctor { .. }) {
        limits::check_room_to_probe_sandbox()?;
    }
    let status = limits::catch_thread_spawn_panic(|| runtime.block_on(dispatch(cli, background)));
    // A write to a stalled reader may never return, so the runtime's threads are not waited for.
    runtime.shutdown_background();
    status?
}
