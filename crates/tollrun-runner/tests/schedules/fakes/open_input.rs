//! An input that stays open, and the caller that sends to it.

use std::io;
use std::sync::Arc;

use async_trait::async_trait;
use tokio::time::{Instant, sleep};
use tollrun_request::RunId;
use tollrun_runner::{Input, Runner};
use tollrun_spawn::OpenInput;

use crate::paths::{Branch, Step};
use crate::schedule::{self, Sending};
use crate::world::{DEFAULT_ID, World, milliseconds};

const CTRL_D: u8 = 4;

struct Device(Arc<World>);

pub(super) fn device(world: Arc<World>) -> Arc<dyn OpenInput> {
    Arc::new(Device(world))
}

fn sends(world: &World) -> (bool, &[Sending]) {
    match &world.schedule.input {
        Some(schedule::Input::Open { is_terminal, sends }) => (*is_terminal, sends),
        _ => (false, &[]),
    }
}

#[async_trait]
impl OpenInput for Device {
    async fn write(&self, bytes: &[u8]) -> io::Result<usize> {
        if bytes.len() == 3 {
            let call = sends(&self.0).1[usize::from(bytes[0] - b'a')].write;
            self.0.play(Step::WriteInput, call, None).await?;
        }
        let taken = &bytes[..bytes.len().min(3)];
        self.0.facts().input.received.extend(taken);
        Ok(taken.len())
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        let mut facts = self.0.facts();
        let is_running = facts.end.as_ref().is_none_or(|(at, _)| Instant::now() < *at);
        facts.input.saw_the_end = is_running && !facts.swept;
    }
}

/// Holds each send's answer against what the command has got of it.
pub(crate) async fn send_all(world: &World, runner: &Runner) {
    world.may_send.notified().await;
    let id = RunId::new(if world.schedule.ledger.read.is_some() { "named" } else { DEFAULT_ID })
        .unwrap();
    let (is_terminal, sends) = sends(world);
    for (letter, &Sending { pause, eof, is_typed, .. }) in (b'a'..).zip(sends) {
        sleep(milliseconds(pause)).await;
        let (mut bytes, before) = (vec![letter; 6], world.facts().input.received.len());
        let was_closed = world.facts().input.is_whole || !world.facts().hook_calls.is_empty();
        let answer = if is_typed {
            type_in(runner, &id, &bytes).await
        } else {
            let sent = runner.send(&id, Input::text(bytes.clone()).with_eof(eof)).await;
            bytes.extend((eof && is_terminal).then_some(CTRL_D));
            sent.map(drop).map_err(|error| error.to_string())
        };
        let got = world.facts().input.received[before..].to_vec();
        assert!(bytes.starts_with(&got) && (got.is_empty() || !was_closed), "{got:?}");
        world.take(match answer {
            Ok(()) => {
                assert!(got == bytes && (is_terminal || !is_typed), "{got:?}");
                world.facts().input.is_whole |= eof && !is_terminal;
                match (is_typed, eof) {
                    (true, _) => Branch::TypedWhileAttached,
                    (false, true) => Branch::SentTheEndOfInput,
                    (false, false) => Branch::SendArrived,
                }
            }
            Err(_) if got.is_empty() => Branch::SendWasRefused,
            Err(why) => {
                assert!(why.contains("only the first 3 of") || why.contains(" may "), "{why}");
                Branch::SendWasCutShort
            }
        });
        world.facts().input.given.extend(got);
    }
}

async fn type_in(runner: &Runner, id: &RunId, bytes: &[u8]) -> Result<(), String> {
    let mut connection = runner.connect(id).await.map_err(|error| error.to_string())?;
    connection.attach().await.map_err(|reason| reason.to_string())?;
    connection.type_in(bytes).await.map(drop).map_err(|reason| reason.to_string())
}
