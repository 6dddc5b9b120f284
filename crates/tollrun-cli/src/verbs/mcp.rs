//! `tollrun mcp`: serves the shell tools to an agent.

use std::time::Duration;

use anyhow::Context;

use tollrun::completion::Sandbox;
use tollrun::sandbox::SandboxSpawner;
use tollrun::{Tier, Timeout};
use tollrun_mcp::Tools;

use crate::args::{McpArgs, StateArgs};
use crate::process::signals::Signals;
use crate::process::{exit_status, limits};
use crate::setup;

pub(crate) async fn serve(args: McpArgs, state: &StateArgs) -> anyhow::Result<u8> {
    let mut policy = setup::policy::load(&args.service.policy)?;
    // The model is told what its sandbox allows, so the tier has to be known.
    if policy.tier() == Tier::Auto {
        limits::check_room_to_probe_sandbox()?;
        if SandboxSpawner::new(state.directory()?).diagnose().await.sandbox == Sandbox::Landlock {
            policy = policy.with_tier(Tier::Landlock);
        }
    }
    let runner = setup::runner::builder(state, policy, args.service.workspace.as_deref())?.build();
    let tools = match args.wait {
        None => Tools::new(&runner),
        Some(Timeout::After(wait)) => Tools::new(&runner).with_patience(wait),
        Some(_) => Tools::new(&runner).with_patience(Duration::MAX),
    };

    let mut signals = Signals::catch().context("cannot catch signals")?;
    tokio::select! {
        served = tollrun_mcp::serve_stdio(tools) => served.context("the MCP session failed").map(|()| 0),
        signal = signals.next() => {
            runner.shutdown().await;
            Ok(exit_status::signalled(signal as i32))
        }
    }
}
