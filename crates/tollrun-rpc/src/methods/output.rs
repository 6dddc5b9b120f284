//! The methods that read a run's output.

use std::ops::RangeInclusive;

use serde_json::{Value, json};
use tollrun::artifact::{Narrator, Query, Search};
use tollrun::{LookupError, Runner, StoredOutput, Stream};

use crate::call::Call;
use crate::error::{Error, Result};
use crate::params::{Params, at_most_one};

/// An answer is held whole, by both sides. More than this is for `stream`.
const MOST_CHARACTERS: usize = 1_000_000;
/// With a smaller budget, these two would go over it.
const LEAST_FOR_A_QUERY: usize = 200;
const LEAST_FOR_A_NARRATION: usize = 1000;

pub(super) async fn stream(runner: &Runner, call: &Call, mut params: Params) -> Result<Value> {
    let follows = params.or_default("follow")?;
    let stored = open(runner, params).await?;
    let mut stored = if follows { stored.following() } else { stored };
    while let Some(chunk) = stored.next_chunk().await? {
        call.send_chunk(chunk.stream, &chunk.bytes).await;
    }
    Ok(Value::Null)
}

pub(super) async fn query(runner: &Runner, mut params: Params) -> Result<Value> {
    let query = at_most_one([
        ("head", params.optional("head")?.map(Query::Head)),
        ("tail", params.optional("tail")?.map(Query::Tail)),
        ("lines", range(&mut params, "lines")?.map(Query::Lines)),
        ("grep", search(&mut params)?.map(Query::Grep)),
    ])?;
    let budget = budget(&mut params, LEAST_FOR_A_QUERY)?.unwrap_or(MOST_CHARACTERS);
    let Some(mut artifact) = open(runner, params).await?.artifact().await? else {
        return Ok(json!({"text": "", "truncated": false}));
    };
    let excerpt = artifact.excerpt(&query.unwrap_or(Query::Bytes(1..=u64::MAX)), budget).await?;
    Ok(json!({"text": excerpt.text, "truncated": excerpt.rest.is_some()}))
}

pub(super) async fn narrate(runner: &Runner, mut params: Params) -> Result<Value> {
    let narrator =
        budget(&mut params, LEAST_FOR_A_NARRATION)?.map_or_else(Narrator::default, Narrator::new);
    let stored = open(runner, params).await?;
    let mut artifact = match stored.artifact().await {
        Err(LookupError::OutputRemoved(_)) => None,
        artifact => artifact?,
    };
    Ok(narrator.narrate(stored.status(), artifact.as_mut()).await?.into())
}

pub(super) async fn screen(runner: &Runner, mut params: Params) -> Result<Value> {
    let id = params.required("id")?;
    params.finish()?;
    Ok(runner.screen(&id).await?.0.text().into())
}

async fn open(runner: &Runner, mut params: Params) -> Result<StoredOutput> {
    let id = params.required("id")?;
    let only = match params.optional::<String>("stream")?.as_deref() {
        None => None,
        Some("stdout") => Some(Stream::Stdout),
        Some("stderr") => Some(Stream::Stderr),
        Some(_) => return Err(Error::argument("stream", "give \"stdout\" or \"stderr\"")),
    };
    params.finish()?;
    Ok(only.into_iter().fold(runner.output(&id).await?, StoredOutput::only))
}

fn budget(params: &mut Params, least: usize) -> Result<Option<usize>> {
    match params.optional("budget")? {
        Some(budget) if budget > MOST_CHARACTERS => {
            let why = format!("it is over {MOST_CHARACTERS}; stream the output instead");
            Err(Error::argument("budget", why))
        }
        Some(budget) if budget < least => {
            Err(Error::argument("budget", format!("give at least {least}")))
        }
        budget => Ok(budget),
    }
}

fn range(params: &mut Params, name: &str) -> Result<Option<RangeInclusive<u64>>> {
    match params.optional::<(u64, u64)>(name)? {
        Some((first, last)) if first == 0 || last < first => {
            Err(Error::argument(name, "give the first and the last, counted from 1"))
        }
        range => Ok(range.map(|(first, last)| first..=last)),
    }
}

/// Without a pattern, the other three are left to be refused.
fn search(params: &mut Params) -> Result<Option<Search>> {
    let Some(pattern) = params.optional::<String>("grep")? else { return Ok(None) };
    let is_literal = params.or_default("literal")?;
    let search = if is_literal { Search::literal(pattern) } else { Search::regex(pattern) };
    let search = search.with_ignore_case(params.or_default("ignoreCase")?);
    Ok(Some(search.with_context(params.or_default("context")?)))
}
