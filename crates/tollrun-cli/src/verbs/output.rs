//! `tollrun output`: a run's stored bytes, or a query about them.

use std::mem;

use anyhow::{Context, bail};
use clap::ValueEnum;
use tollrun::artifact::{Artifact, Query, Search};
use tollrun::{LookupError, StoredOutput, Stream};

use crate::args::{OutputArgs, StateArgs, StreamName};
use crate::print::narration::{self, flag_for};
use crate::print::notes;
use crate::process::stdio;

const BYTES_PER_WRITE: usize = 64 << 10;

pub(crate) async fn run(state: &StateArgs, args: &OutputArgs) -> anyhow::Result<u8> {
    let (runner, id) = args.run.find(state).await?;
    if args.selection.screen {
        return stdio::print(runner.screen(&id).await?.0.text()).await.map(|()| 0);
    }
    let mut stored = runner.output(&id).await?;
    match args.stream {
        Some(StreamName::Stdout) => stored = stored.only(Stream::Stdout),
        Some(StreamName::Stderr) => stored = stored.only(Stream::Stderr),
        None => stored = stored.merged(),
    }
    if let Some(budget) = args.selection.narrate {
        narrate(&stored, args, budget).await?;
    } else if args.selection.count {
        count(stored.artifact().await?.as_ref()).await?;
    } else if let Some(query) = args.query()? {
        if let Some(artifact) = stored.artifact().await? {
            answer(args.with_width(artifact), &query).await?;
        }
    } else {
        let mut stored = if args.selection.follow { stored.following() } else { stored };
        while let Some(chunk) = stored.next_chunk().await? {
            stdio::print(chunk.bytes).await?;
        }
    }
    Ok(0)
}

impl OutputArgs {
    fn query(&self) -> anyhow::Result<Option<Query>> {
        let (selection, options) = (&self.selection, &self.search);
        let search = selection.grep.as_ref().map(|pattern| {
            let search =
                if options.literal { Search::literal(pattern) } else { Search::regex(pattern) };
            search
                .with_ignore_case(options.ignore_case)
                .with_context(options.context.unwrap_or(0))
                .with_max_matches(options.max_matches.unwrap_or(u64::MAX))
                .with_first_line(options.from_line.unwrap_or(1))
        });
        let query = (selection.head.map(Query::Head).or(selection.tail.map(Query::Tail)))
            .or(selection.lines.clone().map(Query::Lines))
            .or(selection.bytes.clone().map(Query::Bytes))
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

async fn narrate(
    stored: &StoredOutput,
    args: &OutputArgs,
    budget: Option<u32>,
) -> anyhow::Result<()> {
    let mut artifact = match stored.artifact().await {
        Err(LookupError::OutputRemoved(_)) => None,
        artifact => artifact?.map(|it| args.with_width(it)),
    };
    let stream = args.stream.and_then(|it| it.to_possible_value());
    let stream = stream.map(|it| format!(" --stream {}", it.get_name())).unwrap_or_default();
    let command = narration::output_command(stored.status().details().id.as_str()) + &stream;
    let narrator = narration::narrator(budget, command);
    stdio::print(narrator.narrate(stored.status(), artifact.as_mut()).await?).await
}
