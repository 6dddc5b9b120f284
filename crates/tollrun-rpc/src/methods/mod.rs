//! Carries a call out. `docs/protocol.md` has each method's parameters and result.

mod changes;
mod output;
mod records;
mod run;

use std::sync::Arc;

use serde_json::Value;

use crate::call::Call;
use crate::error::{Code, Error, Result};
use crate::service::Service;
use crate::wire::Incoming;

pub(crate) async fn carry_out(
    service: &Service,
    call: &Arc<Call>,
    message: Incoming,
) -> Result<Value> {
    let (Incoming { method, params, payload, .. }, runner) = (message, &service.runner);
    let params = params.unwrap_or_default();
    match method.as_str() {
        // These two change files, so the client hears how they have ended even after a cancel.
        "run" => return run::run(service, call, params, payload).await,
        "undo" => return changes::undo(runner, params).await,
        _ => {}
    }
    let look_up = async {
        match method.as_str() {
            "show" => records::show(runner, params).await,
            "wait" => records::wait(service, params).await,
            "kill" => records::kill(runner, params).await,
            "send" => records::send(runner, params, payload).await,
            "list" => records::list(runner, params).await,
            "endSession" => records::end_session(service, params).await,
            "stream" => output::stream(runner, call, params).await,
            "query" => output::query(runner, params).await,
            "narrate" => output::narrate(runner, params).await,
            "screen" => output::screen(runner, params).await,
            "changes" => changes::list(runner, params).await,
            "diff" => changes::diff(runner, call, params).await,
            _ => Err(Error::new(Code::Protocol, format!("there is no method {method:?}"))),
        }
    };
    call.unless_stopped(Box::pin(look_up)).await
}
