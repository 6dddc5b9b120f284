//! A workflow's step that routes on its outcome, and has its effect at most once.
//!
//! Run it twice, and the second time replays. Kill it in the middle, and the next time says so.

use tollrun::{CommandRules, Outcome, Request, RunId};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let order = std::env::args().nth(1).unwrap_or_default();
    let runner = tollrun::builder(CommandRules)?.build();
    let request = Request::shell("echo charged >>payments; sleep 3")
        .with_id(RunId::new(format!("charge-{order}"))?);

    let completion = runner.run(request).await;
    let next = match completion.outcome() {
        Outcome::Exited { code: 0 } => "ship",
        outcome if !outcome.spawned() => "read the reason, mend it, and try again",
        Outcome::Unknown { .. } | Outcome::Error { .. } => "check the payments",
        _ => "cancel the order",
    };
    println!("{next}{}", if completion.details().replayed { " (replayed)" } else { "" });
    Ok(())
}
