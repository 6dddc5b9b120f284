//! `tollrun output`: a run's stored bytes, or a query about them.

use std::mem;
use std::ops::RangeInclusive;

use anyhow::{Context, bail};
use clap::{Args, ValueEnum};
use tollrun::artifact::{Artifact, Narrator, Query, Search};
use tollrun::{LookupError, RunId, Runner, StoredOutput, Stream};

use crate::{notes, stdio};

const BYTES_PER_WRITE: usize = 64 << 10;

#[derive(Debug, Args)]
pub(crate) struct OutputArgs {
    /// The run's id
    id: RunId,
    /// Only this stream, of a run that was split
    #[arg(long, value_enum)]
    stream: Option<StreamName>,
    /// Clip lines of more characters than this [default: 2000]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    width: Option<u32>,
    #[command(flatten, next_help_heading = "What to print, instead of the stored bytes exactly")]
    what: What,
    #[command(flatten, next_help_heading = "With --grep")]
    search: SearchArgs,
}

#[derive(Debug, Args)]
#[group(multiple = false)]
struct What {
    /// The first N lines, as plain text
    #[arg(long, value_name = "N")]
    head: Option<u64>,
    /// The last N lines
    #[arg(long, value_name = "N")]
    tail: Option<u64>,
    /// Lines A to B, counted from 1; either may be left out
    #[arg(long, value_name = "A:B", value_parser = range)]
    lines: Option<RangeInclusive<u64>>,
    /// Bytes A to B, likewise, with no line clipped
    #[arg(long, value_name = "A:B", value_parser = range)]
    bytes: Option<RangeInclusive<u64>>,
    /// The lines that match, as NUMBER:line
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true)]
    grep: Option<String>,
    /// Its lines, bytes and estimated tokens, as JSON
    #[arg(long)]
    count: bool,
    /// The outcome, and the output's start and end, in N characters [default: 4000]
    #[arg(long, value_name = "N", num_args = 0..=1, default_missing_value = "4000")]
    #[arg(value_parser = clap::value_parser!(u32).range(1000..=1_000_000))]
    narrate: Option<u32>,
    /// The stored bytes, until the run has settled
    #[arg(long)]
    follow: bool,
}

#[derive(Debug, Args)]
#[group(requires = "grep")]
struct SearchArgs {
    /// Take the pattern as text
    #[arg(long, short = 'F')]
    literal: bool,
    /// Let upper and lower case match
    #[arg(long, short)]
    ignore_case: bool,
    /// Also print N lines around each match, as NUMBER-line
    #[arg(long, short = 'C', value_name = "N")]
    context: Option<u64>,
    /// Stop after N matches
    #[arg(long, short, value_name = "N")]
    max_matches: Option<u64>,
    /// Pass over the matches before line N
    #[arg(long, value_name = "N")]
    from_line: Option<u64>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum StreamName {
    Stdout,
    Stderr,
}

pub(crate) async fn run(runner: &Runner, args: &OutputArgs) -> anyhow::Result<u8> {
    let mut stored = runner.output(&args.id).await?;
    match args.stream {
        Some(StreamName::Stdout) => stored = stored.only(Stream::Stdout),
        Some(StreamName::Stderr) => stored = stored.only(Stream::Stderr),
        None => stored = stored.merged(),
    }
    if let Some(budget) = args.what.narrate {
        narrate(&stored, args, budget as usize).await?;
    } else if args.what.count {
        count(stored.artifact().await?.as_ref()).await?;
    } else if let Some(query) = args.query()? {
        if let Some(artifact) = stored.artifact().await? {
            answer(args.with_width(artifact), &query).await?;
        }
    } else {
        let mut stored = if args.what.follow { stored.following() } else { stored };
        while let Some(chunk) = stored.next_chunk().await? {
            stdio::print(chunk.bytes).await?;
        }
    }
    Ok(0)
}

impl OutputArgs {
    fn query(&self) -> anyhow::Result<Option<Query>> {
        let (what, options) = (&self.what, &self.search);
        let search = what.grep.as_ref().map(|pattern| {
            let search =
                if options.literal { Search::literal(pattern) } else { Search::regex(pattern) };
            search
                .with_ignore_case(options.ignore_case)
                .with_context(options.context.unwrap_or(0))
                .with_max_matches(options.max_matches.unwrap_or(u64::MAX))
                .with_first_line(options.from_line.unwrap_or(1))
        });
        let query = (what.head.map(Query::Head).or(what.tail.map(Query::Tail)))
            .or(what.lines.clone().map(Query::Lines))
            .or(what.bytes.clone().map(Query::Bytes))
            .or(search.map(Query::Grep));
        if query.is_none() && self.width.is_some() {
            bail!(
                "the stored bytes are never clipped; add a query such as --lines 1:, or drop --width"
            );
        }
        Ok(query)
    }

    fn with_width(&self, artifact: Artifact) -> Artifact {
        match self.width {
            Some(width) => artifact.with_width(width as usize),
            None => artifact,
        }
    }
}

async fn answer(mut artifact: Artifact, query: &Query) -> anyhow::Result<()> {
    let (mut answer, mut text) = (artifact.answer(query).await?, String::new());
    while let Some(piece) = answer.next().await? {
        text += &piece;
        if text.len() >= BYTES_PER_WRITE {
            stdio::print(mem::take(&mut text)).await?;
        }
    }
    stdio::print(text).await?;
    if let Some(rest) = answer.rest().await? {
        let note = notes::line(&format!("there are more matches; {} shows them", flag_for(&rest)));
        stdio::write(Stream::Stderr, note).await.context("cannot write to stderr")?;
    }
    Ok(())
}

async fn count(artifact: Option<&Artifact>) -> anyhow::Result<()> {
    let [lines, bytes, tokens] = [Artifact::lines, Artifact::bytes, Artifact::estimated_tokens]
        .map(|count| artifact.map_or(0, count));
    stdio::print(format!("{{\"lines\":{lines},\"bytes\":{bytes},\"estimatedTokens\":{tokens}}}\n"))
        .await
}

async fn narrate(stored: &StoredOutput, args: &OutputArgs, budget: usize) -> anyhow::Result<()> {
    let mut artifact = match stored.artifact().await {
        Err(LookupError::OutputRemoved(_)) => None,
        artifact => artifact?.map(|it| args.with_width(it)),
    };
    let stream = args.stream.and_then(|it| it.to_possible_value());
    let stream = stream.map(|it| format!("--stream {} ", it.get_name())).unwrap_or_default();
    let way = move |query: &Query| {
        format!("`tollrun output` shows them with {stream}{}", flag_for(query))
    };
    let narrator = Narrator::new(budget).with_way_to_read(way);
    stdio::print(narrator.narrate(stored.status(), artifact.as_mut()).await?).await
}

fn flag_for(query: &Query) -> String {
    match query {
        Query::Grep(search) => format!("--from-line {}", search.first_line()),
        range => format!("--{range}"),
    }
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
