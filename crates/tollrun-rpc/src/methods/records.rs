//! The methods that reach a run by its id, and those that are about all of a workspace's or a session's runs.

use std::num::NonZeroU16;
use std::time::Duration;

use serde_json::{Value, json, to_value};
use tollrun::spawn::parse_signal;
use tollrun::{Condition, Input, RunId, Runner, Status, Timeout};

use crate::error::{Error, Result};
use crate::params::{Params, at_most_one, parse};
use crate::service::Service;

const LISTED_BY_DEFAULT: usize = 20;
const MOST_LISTED: usize = 10_000;

pub(super) async fn show(runner: &Runner, mut params: Params) -> Result<Value> {
    let id = params.required("id")?;
    params.finish()?;
    Ok(to_value(runner.status(&id).await?)?)
}

pub(super) async fn wait(service: &Service, mut params: Params) -> Result<Value> {
    let (runner, id) = (&service.runner, params.required("id")?);
    let longest = match params.optional("timeout")? {
        Some(Timeout::After(duration)) => duration,
        Some(Timeout::Never) | None => Duration::MAX,
    };
    let wait = Box::pin(wait_for(runner, &id, condition(params)?));
    let wait = async {
        match &service.session {
            Some(session) => session.sessions.keep_alive_during(&id, wait).await,
            None => wait.await,
        }
    };
    let (is_met, record) = match tokio::time::timeout(longest, wait).await {
        Ok(waited) => waited?,
        Err(_) => (false, runner.status(&id).await?),
    };
    Ok(json!({"met": is_met, "record": record}))
}

fn condition(mut params: Params) -> Result<Option<Condition>> {
    let prints = params.optional::<String>("pattern")?.as_deref().map(Condition::prints);
    let port = params.optional::<NonZeroU16>("port")?;
    let condition = at_most_one([
        ("pattern", prints.transpose().map_err(|error| Error::argument("pattern", error))?),
        ("port", port.map(|port| Condition::ListensOn(port.get()))),
        ("input", params.or_default::<bool>("input")?.then_some(Condition::WaitsForInput)),
    ])?;
    params.finish().map(|()| condition)
}

async fn wait_for(
    runner: &Runner,
    id: &RunId,
    condition: Option<Condition>,
) -> Result<(bool, Status)> {
    let Some(condition) = condition else {
        return Ok((true, Status::Settled(runner.wait(id).await?)));
    };
    if matches!(condition, Condition::WaitsForInput)
        && !runner.status(id).await?.details().takes_input()
    {
        let why = "the run takes none; start it with a terminal, or with its input open";
        return Err(Error::argument("input", why));
    }
    let waited = runner.wait_until(id, condition).await?;
    Ok((waited.is_met, waited.status))
}

pub(super) async fn kill(runner: &Runner, mut params: Params) -> Result<Value> {
    let (id, signal) = (params.required("id")?, params.optional::<String>("signal")?);
    params.finish()?;
    let Some(signal) = signal else { return Ok(to_value(runner.kill(&id).await?)?) };
    let signal = parse_signal(&signal).map_err(|error| Error::argument("signal", error))?;
    runner.signal(&id, &signal).await?;
    Ok(to_value(runner.status(&id).await?)?)
}

pub(super) async fn send(
    runner: &Runner,
    mut params: Params,
    text: Option<Vec<u8>>,
) -> Result<Value> {
    let id = params.required("id")?;
    let mut input = Input::text(text.unwrap_or_default()).with_eof(params.or_default("eof")?);
    for key in params.or_default::<Vec<String>>("keys")? {
        input = input.with_key(parse("keys", &key)?);
    }
    params.finish()?;
    Ok(to_value(runner.send(&id, input).await?)?)
}

pub(super) async fn list(runner: &Runner, mut params: Params) -> Result<Value> {
    let limit = params.optional("limit")?.unwrap_or(LISTED_BY_DEFAULT);
    let only_running = params.or_default("running")?;
    params.finish()?;
    if limit > MOST_LISTED {
        let why = format!("it is over {MOST_LISTED}; `tollrun list --json` has no such limit");
        return Err(Error::argument("limit", why));
    }
    let runner = runner.scoped();
    if only_running {
        let running = runner.running().await?.into_iter().take(limit);
        return Ok(to_value(running.map(Status::Running).collect::<Vec<Status>>())?);
    }
    let (mut listing, mut records) = (runner.list(), Vec::new());
    while records.len() < limit
        && let Some(record) = listing.next().await?
    {
        records.push(record);
    }
    // A list with records missing must not be taken to be whole.
    listing.damage().first().map_or(Ok(to_value(records)?), |damage| Err(Error::failed(damage)))
}

pub(super) async fn end_session(service: &Service, params: Params) -> Result<Value> {
    params.finish()?;
    let session = service.session.as_ref().ok_or_else(|| Error::failed("there is no session"))?;
    session.sessions.end(&session.name).await.map_err(Error::failed).map(|()| Value::Null)
}
