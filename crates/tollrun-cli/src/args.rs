use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use clap::builder::{OsStringValueParser, RangedU64ValueParser, TypedValueParser};
use clap::{Args, Parser, Subcommand, ValueEnum};
use tollrun::{Request, RunId, Tier, Timeout};

use crate::doctor::DoctorArgs;
use crate::gc::KeepArgs;
use crate::mcp::McpArgs;
use crate::output::OutputArgs;
use crate::state::State;
use crate::worker::WorkerArgs;

const EXAMPLES: &str = "Examples:
  tollrun run -- git status                      run a command in the sandbox
  tollrun run --json --id build -c 'make -j4'    at most once, with the result as JSON
  tollrun output build --grep error              search all that it wrote
  tollrun mcp --workspace ~/project              serve an agent";

const OUTPUT_EXAMPLES: &str = "Examples:
  tollrun output build --tail 20
  tollrun output build --grep 'error|warning' -C 2";

const RUN_USAGE: &str = "tollrun run [OPTIONS] -- <PROGRAM> [ARG]...
       tollrun run [OPTIONS] -c <TEXT>";

const RUN_EXAMPLES: &str = "Examples:
  tollrun run -- git log -1
  tollrun run --json --timeout 15m -c 'cargo build && cargo test'

Exit status:
  the command's own, or 128 + n if signal n ended it or cancelled the run;
  124 timeout, 125 tollrun failed, 126 denied";

/// Runs a command, and says truthfully what happened
#[derive(Debug, Parser)]
#[command(name = "tollrun", bin_name = "tollrun", version, after_help = EXAMPLES)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) verb: Verb,

    #[command(flatten, next_help_heading = "State")]
    pub(crate) state: State,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Verb {
    /// Run a command to its completion
    #[command(override_usage = RUN_USAGE, after_help = RUN_EXAMPLES)]
    Run(Box<RunArgs>),
    /// Say what the policy's command rules make of a command, and run nothing
    #[command(after_help = "Exit status:\n  0 allow, 2 ask, 3 deny")]
    Check(CheckArgs),
    /// Write, print or describe the policy file
    #[command(subcommand)]
    Policy(PolicyVerb),
    /// Print where a run stands
    Show(IdArgs),
    /// Wait until a run has settled, and exit as it did
    Wait(IdArgs),
    /// Cancel a run, and wait until it has settled
    Kill(IdArgs),
    /// List runs, from the newest
    List {
        /// Print each run's record on one line
        #[arg(long)]
        json: bool,
        /// The most runs to list [default: 20, and all with --json]
        #[arg(long, value_name = "N")]
        limit: Option<u64>,
    },
    /// Print a run's output, or a part of it
    #[command(after_help = OUTPUT_EXAMPLES)]
    Output(Box<OutputArgs>),
    /// Remove old output and records, and settle runs whose host has died
    Gc(KeepArgs),
    /// Serve shell tools to an agent, by MCP on the standard streams
    Mcp(McpArgs),
    /// Run commands for Temporal workflows
    Worker(WorkerArgs),
    /// Find out what this host can enforce, and check the policy and the state
    Doctor(DoctorArgs),
    /// Print the completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Write the manual pages to a directory
    Manual { directory: PathBuf },
}

#[derive(Debug, Subcommand)]
pub(crate) enum PolicyVerb {
    /// Write a starter policy with every key explained
    Init {
        #[arg(help = "Where [default: $XDG_CONFIG_HOME/tollrun/policy.toml]")]
        file: Option<PathBuf>,
    },
    /// Print the policy in force, with the built-in lists
    Show(PolicyArgs),
    /// Print the policy file's JSON Schema
    Schema,
}

#[derive(Debug, Args)]
pub(crate) struct CheckArgs {
    #[command(flatten)]
    pub(crate) command: CommandArgs,
    #[command(flatten)]
    pub(crate) policy: PolicyArgs,
    /// Print the judgement on one line
    #[arg(long)]
    pub(crate) json: bool,
}

#[derive(Debug, Args)]
pub(crate) struct CommandArgs {
    /// A program and its arguments, run without a shell
    #[arg(last = true, value_name = "PROGRAM", required_unless_present = "text")]
    argv: Vec<OsString>,

    /// Text for a shell
    #[arg(short = 'c', value_name = "TEXT", conflicts_with = "argv", allow_hyphen_values = true)]
    text: Option<String>,

    /// Set a variable; most of yours are not passed on
    #[arg(long, value_name = "NAME=VALUE", value_parser = OsStringValueParser::new().try_map(|text| assignment(&text)))]
    env: Vec<(OsString, OsString)>,
}

impl CommandArgs {
    pub(crate) fn request(&self) -> Request {
        let request = self.text.as_ref().map_or_else(|| Request::argv(&self.argv), Request::shell);
        self.env.iter().fold(request, |request, (name, value)| request.with_env(name, value))
    }
}

#[derive(Debug, Args)]
pub(crate) struct IdArgs {
    /// The run's id
    pub(crate) id: RunId,
    /// Print the record on one line
    #[arg(long)]
    pub(crate) json: bool,
}

#[derive(Debug, Args)]
pub(crate) struct RunArgs {
    #[command(flatten, next_help_heading = "Command")]
    pub(crate) request: RequestArgs,
    #[command(flatten, next_help_heading = "Policy")]
    pub(crate) policy: PolicyArgs,
    /// Say yes if the policy asks; a denial stands
    #[arg(long)]
    pub(crate) approve: bool,
    #[command(flatten, next_help_heading = "Result")]
    pub(crate) result: ResultArgs,
}

#[derive(Debug, Args)]
pub(crate) struct RequestArgs {
    #[command(flatten)]
    pub(crate) command: CommandArgs,

    /// The shell for -c [default: bash, else sh]
    #[arg(long, value_name = "PROGRAM")]
    pub(crate) shell: Option<PathBuf>,

    /// The workspace [default: the current directory]
    #[arg(long, value_name = "DIR")]
    pub(crate) workspace: Option<PathBuf>,

    /// Where in the workspace to run
    #[arg(long, value_name = "REL")]
    pub(crate) cwd: Option<String>,

    #[command(flatten)]
    pub(crate) secrets: SecretArgs,

    /// Run in a disposable checkout of this git revision
    #[arg(long, value_name = "REV")]
    pub(crate) at: Option<String>,

    /// Pass standard input on, instead of end-of-file
    #[arg(long)]
    pub(crate) stdin: bool,

    /// Such as 500ms, 90 (seconds), 15m, 1.5h or none [default: 5m]
    #[arg(long, value_name = "DURATION", allow_hyphen_values = true)]
    pub(crate) timeout: Option<Timeout>,

    /// Run at most once under this id; a repeat gets the first one's result
    #[arg(long)]
    pub(crate) id: Option<RunId>,

    /// Let the id run again if its outcome is unknown
    #[arg(long)]
    pub(crate) idempotent: bool,
}

#[derive(Debug, Args)]
pub(crate) struct SecretArgs {
    /// Pass on this variable of yours, and keep its value out of all output and records
    #[arg(long, value_name = "NAME")]
    pub(crate) secret: Vec<String>,

    /// The same, with the value from a file
    #[arg(long, value_name = "NAME=PATH")]
    pub(crate) secret_file: Vec<OsString>,
}

/// For a verb that runs other programs' commands.
#[derive(Debug, Args)]
pub(crate) struct ServiceArgs {
    /// The workspace [default: the current directory]
    #[arg(long, value_name = "DIR")]
    pub(crate) workspace: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) policy: PolicyArgs,
}

#[derive(Debug, Args)]
pub(crate) struct PolicyArgs {
    #[arg(long, value_name = "FILE")]
    #[arg(
        help = "A TOML or JSON policy [default: $XDG_CONFIG_HOME/tollrun/policy.toml, if it exists]"
    )]
    pub(crate) policy: Option<PathBuf>,

    /// auto, full, landlock or none [default: auto]
    #[arg(long, value_name = "TIER")]
    pub(crate) sandbox: Option<Tier>,
}

#[derive(Debug, Args)]
pub(crate) struct ResultArgs {
    /// Print the completion on one line, and nothing else
    #[arg(long)]
    json: bool,

    /// Leave the run in the background, and print its id, or with --json its record
    #[arg(long, conflicts_with_all = ["stdin", "json_file", "format"])]
    pub(crate) detach: bool,

    /// Write the completion to a file, and keep the live output
    #[arg(long, value_name = "PATH")]
    pub(crate) json_file: Option<PathBuf>,

    /// The completion's form; implies --json unless there is a --json-file
    #[arg(long, value_enum)]
    pub(crate) format: Option<Format>,

    /// Characters of output to keep in the completion
    #[arg(long, value_name = "N", default_value_t = Request::DEFAULT_TAIL)]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(0..=Request::MAX_TAIL as u64))]
    pub(crate) tail: usize,

    /// Keep stdout and stderr apart in the stored output, as live output always does
    #[arg(long)]
    pub(crate) split: bool,
}

#[derive(Clone, Copy, Debug, Default, ValueEnum)]
pub(crate) enum Format {
    #[default]
    Completion,
    CommandOutput,
}

impl ResultArgs {
    /// Whether stdout carries the completion instead of the command's output.
    pub(crate) fn json_on_stdout(&self) -> bool {
        self.json || self.format.is_some() && self.json_file.is_none()
    }
}

pub(crate) fn assignment(text: &OsStr) -> Result<(OsString, OsString), &'static str> {
    let mut parts = text.as_bytes().splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
    match (parts.next(), parts.next()) {
        (Some(name), Some(value)) if !name.is_empty() => Ok((name.into(), value.into())),
        _ => Err("write NAME=VALUE"),
    }
}
