//! `tollrun session`: lists and ends sessions, or is the holder of one.

use std::path::Path;

use anyhow::Context;
use tollrun::session::{self, Sessions};
use tollrun::{AllowAll, Policy, RunnerBuilder};

use crate::args::{SecretArgs, SessionVerb, StateArgs};
use crate::print::{text, view};
use crate::process::background::Background;
use crate::process::signals::Signals;
use crate::process::stdio;
use crate::setup;

pub(crate) async fn run(
    verb: SessionVerb,
    state: &StateArgs,
    background: Option<Background>,
) -> anyhow::Result<u8> {
    match verb {
        SessionVerb::List { json: true } => {
            let all = sessions(state, None)?.list().await?;
            stdio::print(all.iter().map(text::json_line).collect::<Result<String, _>>()?).await?;
        }
        SessionVerb::List { json: false } => {
            stdio::print(view::sessions(&sessions(state, None)?.list().await?)).await?;
        }
        SessionVerb::End { name, workspace } => {
            sessions(state, workspace.as_deref())?.end(&name).await?
        }
        SessionVerb::Hold => {
            background
                .context("tollrun starts a holder by itself; use `run --session`")?
                .close_inherited();
            let mut signals = Signals::catch().context("cannot catch signals")?;
            // Each call brings its own policy, and the holder is told its workspace.
            let runner = setup::runner::builder(state, Policy::default(), None)?;
            session::hold(runner, async {
                signals.next().await;
            })
            .await?;
        }
    }
    Ok(0)
}

fn sessions(state: &StateArgs, workspace: Option<&Path>) -> anyhow::Result<Sessions> {
    let runner =
        workspace.into_iter().fold(state.builder(AllowAll)?, RunnerBuilder::workspace).build();
    Ok(Sessions::in_holders(&runner, setup::sessions::holders(state, &SecretArgs::default())?))
}
