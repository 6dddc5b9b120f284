//! `run`: from its arguments to a completion.

use std::collections::BTreeMap;
use std::future::pending;
use std::sync::Arc;

use serde_json::{Value, to_value};
use tollrun::{Canceller, Request, RunId, Secret, StartOptions, Status, TerminalSize};

use crate::approver::ClientApprover;
use crate::call::{Call, Stop};
use crate::error::{Error, Result};
use crate::params::{Params, at_most_one, parse};
use crate::service::Service;

pub(super) async fn run(
    service: &Service,
    call: &Arc<Call>,
    mut params: Params,
    stdin: Option<Vec<u8>>,
) -> Result<Value> {
    let mut options = StartOptions::new().with_sync(params.or_default("sync")?);
    let (request, default_id) = (request(params, stdin)?, RunId::generate());
    // This comes before anything is awaited, so that an order to detach which follows at once finds a run.
    let _ = call.run.set(request.id().unwrap_or(&default_id).clone());
    options = options.with_default_id(default_id);
    options = match service.policy().await {
        Ok(policy) => options.with_policy(policy),
        Err(error) => options.with_denial(tollrun::completion::Reason::from_error(&*error)),
    };
    if service.approves {
        options = options.with_approver(ClientApprover(Arc::downgrade(call)));
    }
    let mut run = match &service.session {
        Some(session) => session.sessions.start(&session.name, request, options),
        None => service.runner.start_with(request, options),
    };

    let obey = stop_when_told(call, run.canceller());
    let follow = async {
        if let started @ Status::Running(_) = run.started().await {
            call.tell("started", started).await;
        }
        run.wait().await
    };
    tokio::select! {
        biased;
        never = obey => never,
        completion = follow => Ok(to_value(completion)?),
    }
}

async fn stop_when_told<Never>(call: &Call, run: Canceller) -> Never {
    call.until_stopped(Stop::WithGrace).await;
    run.cancel();
    call.until_stopped(Stop::AtOnce).await;
    run.kill();
    pending().await
}

fn request(mut params: Params, stdin: Option<Vec<u8>>) -> Result<Request> {
    let mut request = command(params.required("command")?)?
        .with_cwd(params.or_default::<String>("cwd")?)
        .with_idempotent(params.or_default("idempotent")?)
        .with_tail(tail(params.optional("tail")?)?);
    request = params.optional("id")?.into_iter().fold(request, Request::with_id);
    request = params
        .optional::<tollrun::Timeout>("timeout")?
        .into_iter()
        .fold(request, Request::with_timeout);
    request = params.optional::<String>("at")?.into_iter().fold(request, Request::with_revision);
    request = params
        .or_default::<Vec<String>>("bring")?
        .into_iter()
        .fold(request, Request::with_brought_directory);
    for (name, value) in variables(&mut params, "env")? {
        request = request.with_env(name, value);
    }
    for (name, value) in variables(&mut params, "secrets")? {
        request = request.with_secret(Secret::new(name, value));
    }

    let terminal = terminal(params.or_default("tty")?)?;
    let (split, open_stdin) = (params.or_default("split")?, params.or_default("openStdin")?);
    let chosen = |is_chosen: bool| is_chosen.then_some(());
    at_most_one([("tty", chosen(terminal.is_some())), ("split", chosen(split))])?;
    at_most_one([("tty", chosen(terminal.is_some())), ("openStdin", chosen(open_stdin))])?;
    request = terminal.into_iter().fold(request, Request::with_terminal);
    request = stdin.into_iter().fold(request, Request::with_stdin);
    params.finish().map(|()| request.with_split(split).with_open_stdin(open_stdin))
}

fn command(given: Value) -> Result<Request> {
    if let Value::String(text) = given {
        return Ok(Request::shell(text));
    }
    let words = serde_json::from_value::<Vec<String>>(given).ok().filter(|it| !it.is_empty());
    let why = "give text for a shell, or a list with a program and its arguments, each as text";
    words.map(Request::argv).ok_or_else(|| Error::argument("command", why))
}

fn tail(given: Option<usize>) -> Result<usize> {
    let most = Request::MAX_TAIL;
    Some(given.unwrap_or(Request::DEFAULT_TAIL))
        .filter(|&characters| characters <= most)
        .ok_or_else(|| {
            Error::argument("tail", format!("it is over {most}; read the output instead"))
        })
}

fn terminal(given: Value) -> Result<Option<TerminalSize>> {
    match given {
        Value::Null => Ok(None),
        Value::Bool(is_wanted) => Ok(is_wanted.then(TerminalSize::default)),
        Value::String(size) => parse("tty", &size).map(Some),
        _ => Err(Error::argument("tty", "give true, or a size such as \"120x40\"")),
    }
}

/// No error shows a value, since that may be a secret.
fn variables(params: &mut Params, argument: &str) -> Result<BTreeMap<String, String>> {
    let wrong = |why: String| Error::argument(argument, why);
    let given: BTreeMap<String, Value> = (params.or_default(argument))
        .map_err(|_| wrong("give a mapping from names to values".to_owned()))?;
    let check = |(name, value): (String, Value)| match value {
        _ if name.is_empty() || name.contains(['=', '\0']) => {
            Err(wrong("a name is empty, or has a NUL or an `=`".to_owned()))
        }
        Value::String(value) => Ok((name, value)),
        _ => Err(wrong(format!("the value of {name:?} must be text"))),
    };
    given.into_iter().map(check).collect()
}
