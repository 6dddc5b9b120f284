//! `tollrun mcp`.

use std::time::Duration;

use anyhow::Context;
use clap::Args;
use tollrun::completion::Sandbox;
use tollrun::sandbox::SandboxSpawner;
use tollrun::{Tier, Timeout};
use tollrun_mcp::Tools;

use crate::args::ServiceArgs;
use crate::signals::Signals;
use crate::state::State;
use crate::{limits, policy, run, status};

#[derive(Debug, Args)]
pub(crate) struct McpArgs {
    #[command(flatten)]
    service: ServiceArgs,
    /// How long a call waits before it leaves its command running [default: 50s]
    #[arg(long, value_name = "DURATION")]
    wait: Option<Timeout>,
}

pub(crate) async fn serve(args: McpArgs, state: &State) -> anyhow::Result<u8> {
    let mut policy = policy::load(&args.service.policy)?;
    // The model is told what its sandbox allows, so the tier has to be known.
    if policy.tier() == Tier::Auto {
        limits::check_room_for_a_trial()?;
        if SandboxSpawner::new(state.directory()?).diagnose().await.sandbox == Sandbox::Landlock {
            policy = policy.with_tier(Tier::Landlock);
        }
    }
    let runner = run::builder(state, policy, args.service.workspace.as_deref())?.build();
    let tools = match args.wait {
        None => Tools::new(&runner),
        Some(Timeout::After(patience)) => Tools::new(&runner).with_patience(patience),
        Some(_) => Tools::new(&runner).with_patience(Duration::MAX),
    };

    let mut signals = Signals::catch().context("cannot catch signals")?;
    tokio::select! {
        served = tollrun_mcp::serve_stdio(tools) => served.context("the MCP session failed").map(|()| 0),
        signal = signals.next() => {
            runner.shutdown().await;
            Ok(status::signalled(signal as i32))
        }
    }
}
