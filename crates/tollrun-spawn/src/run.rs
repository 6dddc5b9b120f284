//! Runs a short command to its end in one call.

use std::future::pending;
use std::io;
use std::time::Duration;

use futures_util::TryStreamExt;
use tokio::io::AsyncWriteExt;
use tollrun_completion::{Exit, Sandbox, Stream};
use tollrun_policy::{Decision, Policy, Tier};
use tollrun_request::{Request, Timeout};

use crate::{Child, Launch, Output, ProcessGroupSpawner, Report, Spawner, Stopper};

/// How much output [`run`] holds in memory.
const MOST_OUTPUT: u64 = 64 << 20;

/// A command that has run to its end.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finished {
    /// How its first process ended.
    pub exit: Exit,
    /// Whether it was stopped because its timeout had passed.
    pub timed_out: bool,
    /// Its standard output. Its standard error is in here too, in the order written, unless the
    /// request is [split](Request::with_split).
    pub stdout: Vec<u8>,
    /// The standard error of a split request.
    pub stderr: Vec<u8>,
    /// The confinement that it ran under.
    pub sandbox: Sandbox,
    /// The built-in protections that this confinement did not give.
    pub unenforced: Vec<String>,
    /// What it consumed, what it was denied, and what it left running.
    pub report: Report,
}

/// Runs a request in the current directory, with no sandbox. See [`run`].
///
/// # Errors
/// As [`run`].
pub async fn run_unconfined(request: Request) -> io::Result<Finished> {
    let policy = Policy::default().with_tier(Tier::None);
    run(&ProcessGroupSpawner::new(), Launch::new(request, policy, ".")).await
}

/// Spawns a command, waits for its end, and collects its output. Dropping the future kills it.
///
/// It applies the request's directory, input and timeout, and the policy's limits. What needs a
/// runner is left out: an id is not recorded, secrets are not scrubbed from the output, and the
/// directory is an ordinary path, which may lead out of the workspace.
///
/// # Errors
/// The command could not be started, in which case the error holds a
/// [`SpawnError`](crate::SpawnError). Or it was killed for going past a limit, or for writing more
/// than 64 MiB. A revision, a secret without a value, and a policy that denies commands or asks about
/// them are refused.
pub async fn run(spawner: &dyn Spawner, launch: Launch) -> io::Result<Finished> {
    let (request, policy) = (launch.request(), launch.policy());
    check_that_no_runner_is_needed(request, policy).map_err(io::Error::other)?;
    let (input, most_output) = (request.stdin().cloned(), policy.output_limit().min(MOST_OUTPUT));
    let directory = launch.directory().join(request.cwd());
    let timeout = launch.timeout().or(match policy.timeout_for(request.timeout()) {
        Timeout::After(duration) => Some(duration),
        Timeout::Never => None,
    });
    let launch = launch.with_directory(directory).with_timeout(timeout);
    let launch = launch.with_piped_stdin(input.is_some());
    let mut child = spawner.spawn(launch).await.map_err(io::Error::other)?;

    let (sandbox, unenforced) = (child.sandbox(), child.unenforced().to_vec());
    let stdin = child.take_stdin().zip(input);
    let write_input = async {
        if let Some((mut stdin, input)) = stdin {
            // A command is free to leave its input unread.
            let _ = stdin.write_all(&input).await;
        }
        pending().await
    };
    let collect = collect(child.take_output(), most_output, child.stopper());
    let end = async {
        let ended = tokio::select! {
            ended = wait(&mut child, timeout) => ended,
            never = write_input => never,
        };
        (ended, child.finish().await)
    };
    let (collected, (ended, report)) = tokio::join!(collect, end);
    let ([stdout, stderr], (exit, timed_out)) = (collected?, ended?);
    Ok(Finished { exit, timed_out, stdout, stderr, sandbox, unenforced, report })
}

/// To pass over any of these would run another command than was meant, or one that is forbidden.
fn check_that_no_runner_is_needed(request: &Request, policy: &Policy) -> Result<(), String> {
    let restricts = |decision| {
        policy.command_default() == decision || policy.command_rules(decision).next().is_some()
    };
    if request.takes_input() {
        return Err("only a runner can send input to a running command; use one".to_owned());
    }
    if restricts(Decision::Deny) || restricts(Decision::Ask) {
        return Err("only a runner applies the policy's [commands] rules; use one".to_owned());
    }
    if request.revision().is_some() {
        return Err("only a runner can check out a revision; use one".to_owned());
    }
    // The name is not shown, because a value may have been given in its place by mistake.
    if request.secrets().any(|secret| secret.expose().is_none()) {
        return Err("one of the request's secrets has no value; give it one".to_owned());
    }
    Ok(())
}

/// Gives the exit, and whether the timeout caused it.
async fn wait(child: &mut Child, timeout: Option<Duration>) -> io::Result<(Exit, bool)> {
    let (stopper, over_limit) = (child.stopper(), child.over_limit());
    let mut was_stopped = false;
    let stop_at_the_timeout = async {
        if let Some(timeout) = timeout {
            tokio::time::sleep(timeout).await;
            stopper.stop();
            was_stopped = true;
        }
        pending().await
    };
    let exit = tokio::select! {
        biased;
        exit = child.wait() => exit?,
        never = stop_at_the_timeout => never,
        limit = over_limit => {
            stopper.kill();
            return Err(io::Error::other(limit.to_string()));
        }
    };
    Ok((exit, child.timed_out() || was_stopped && child.signal_sent().is_some()))
}

/// Gives standard output and standard error. If it fails, it kills the command.
async fn collect(mut output: Output, most: u64, stopper: Stopper) -> io::Result<[Vec<u8>; 2]> {
    let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
    while let Some(chunk) = output.try_next().await.inspect_err(|_| stopper.kill())? {
        if (stdout.len() + stderr.len() + chunk.bytes.len()) as u64 > most {
            stopper.kill();
            return Err(io::Error::other(format!(
                "the command wrote more than {most} bytes, and was killed; send its output to a \
                 file, or read it as it comes with `Child::take_output`"
            )));
        }
        let kept = if chunk.stream == Stream::Stderr { &mut stderr } else { &mut stdout };
        kept.extend_from_slice(&chunk.bytes);
    }
    Ok([stdout, stderr])
}
