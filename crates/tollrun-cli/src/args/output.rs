//! The flags of `tollrun output`.

use std::ops::RangeInclusive;

use clap::{Args, ValueEnum};

use super::shared::{BUDGETS, RunChoice};

#[derive(Debug, Args)]
pub(crate) struct OutputArgs {
    #[command(flatten)]
    pub(crate) run: RunChoice,
    /// Only this stream, of a run that was split
    #[arg(long, value_enum)]
    pub(crate) stream: Option<StreamName>,
    /// Clip lines of more characters than this [default: 2000]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    pub(crate) width: Option<u32>,
    #[command(flatten, next_help_heading = "What to print, instead of the stored bytes exactly")]
    pub(crate) selection: SelectionArgs,
    #[command(flatten, next_help_heading = "With --grep")]
    pub(crate) search: SearchArgs,
}

#[derive(Debug, Args)]
#[group(multiple = false)]
pub(crate) struct SelectionArgs {
    /// The first N lines, as plain text
    #[arg(long, value_name = "N")]
    pub(crate) head: Option<u64>,
    /// The last N lines
    #[arg(long, value_name = "N")]
    pub(crate) tail: Option<u64>,
    /// Lines A to B, counted from 1; either may be left out
    #[arg(long, value_name = "A:B", value_parser = range)]
    pub(crate) lines: Option<RangeInclusive<u64>>,
    /// Bytes A to B, likewise, with no line clipped
    #[arg(long, value_name = "A:B", value_parser = range)]
    pub(crate) bytes: Option<RangeInclusive<u64>>,
    /// The lines that match, as NUMBER:line
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true)]
    pub(crate) grep: Option<String>,
    /// Its lines, bytes and estimated tokens, as JSON
    #[arg(long)]
    pub(crate) count: bool,
    /// The outcome, and the output's start and end, in N characters [default: a file of 200 lines fits]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(BUDGETS))]
    #[expect(clippy::option_option, reason = "that is how clap takes an optional value")]
    pub(crate) narrate: Option<Option<u32>>,
    /// What a person would see now, as plain text
    #[arg(long, conflicts_with_all = ["stream", "width"])]
    pub(crate) screen: bool,
    /// The stored bytes, until the run has settled
    #[arg(long)]
    pub(crate) follow: bool,
}

#[derive(Debug, Args)]
#[group(requires = "grep")]
pub(crate) struct SearchArgs {
    /// Take the pattern as text
    #[arg(long, short = 'F')]
    pub(crate) literal: bool,
    /// Let upper and lower case match
    #[arg(long, short)]
    pub(crate) ignore_case: bool,
    /// Also print N lines around each match, as NUMBER-line
    #[arg(long, short = 'C', value_name = "N")]
    pub(crate) context: Option<u64>,
    /// Stop after N matches
    #[arg(long, short, value_name = "N")]
    pub(crate) max_matches: Option<u64>,
    /// Pass over the matches before line N
    #[arg(long, value_name = "N")]
    pub(crate) from_line: Option<u64>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(crate) enum StreamName {
    Stdout,
    Stderr,
}

fn range(text: &str) -> Result<RangeInclusive<u64>, &'static str> {
    let (first, last) = text.split_once(':').unwrap_or((text, text));
    let number = |text: &str, absent: u64| match text.trim() {
        "" => Some(absent),
        digits => digits.parse().ok(),
    };
    match number(first, 1).zip(number(last, u64::MAX)) {
        Some((0, _)) => Err("counting starts at 1"),
        Some((first, last)) if first > last => Err("it ends before it starts; swap the two"),
        Some((first, last)) => Ok(first..=last),
        None => Err("write two numbers, such as 10:20"),
    }
}
