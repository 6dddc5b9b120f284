//! The phases that let a command be sent input while it runs.

use std::sync::Arc;

use tollrun_input::{Listener, RunInput};
use tollrun_spawn::Child;

use super::call::{Call, PhaseResult, failed};
use crate::execution::cause::Cause;
use crate::execution::input::Open;
use crate::plugins::SPAWNER;
use crate::session::activity::Activity;

/// This comes before the spawn, so that nothing runs if it fails.
pub(super) async fn listen(call: &Call) -> PhaseResult<Option<Listener>> {
    if !call.request.takes_input() {
        return Ok(None);
    }
    let listen = call.config.inputs.listen(call.key.as_str());
    let listen = call.config.call_plugin("opening the run's input", listen);
    call.cancellable(listen).await?.map(Some).map_err(failed)
}

/// This comes before anyone is told that the command has started, so that the first send finds it.
pub(super) fn serve(call: &Call, listener: Listener, child: &mut Child) -> Option<Open> {
    let Some(device) = child.take_open_input() else {
        let reason = format!("{SPAWNER} gives no terminal and no open input; use one that does");
        call.control.kill(Cause::Failed(reason.into()));
        return None;
    };
    let activity = call.member.as_ref().map(|member| member.session.activity.clone());
    let count_as_a_call = move || drop(activity.as_ref().map(Activity::begin_a_call));
    let gauge = Arc::clone(&call.control.gauge);
    let input = RunInput::new(device, call.request.terminal(), gauge, count_as_a_call);
    let attached = call.overrides.is_attached.then(|| input.attach()).flatten();
    let outlasts_its_source = call.request.open_stdin();
    Some(Open { serving: listener.serve(input), outlasts_its_source, _attached: attached })
}
