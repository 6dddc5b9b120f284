//! The verbs that reach a run by its id: `show`, `wait`, `kill` and `list`.

use tollrun::ledger::Depth;
use tollrun::{Listing, Runner, Status, Stream};

use crate::args::IdArgs;
use crate::print::{notes, text, view};
use crate::process::{exit_status, stdio};

const TABLE_ROWS: u64 = 20;
const BYTES_PER_WRITE: usize = 64 << 10;

pub(crate) async fn show(runner: &Runner, args: &IdArgs) -> anyhow::Result<u8> {
    print(&runner.status(&args.id).await?, args).await.map(|()| 0)
}

pub(crate) async fn wait(runner: &Runner, args: &IdArgs) -> anyhow::Result<u8> {
    let completion = runner.wait(&args.id).await?;
    let status = exit_status::of(completion.outcome(), None);
    print(&Status::Settled(completion), args).await.map(|()| status)
}

pub(crate) async fn kill(runner: &Runner, args: &IdArgs) -> anyhow::Result<u8> {
    print(&Status::Settled(runner.kill(&args.id).await?), args).await.map(|()| 0)
}

async fn print(status: &Status, args: &IdArgs) -> anyhow::Result<()> {
    stdio::print(if args.json { text::json_line(status)? } else { view::page(status) }).await
}

pub(crate) async fn list_json(runner: &Runner, limit: Option<u64>) -> anyhow::Result<u8> {
    let (mut listing, mut lines) = (runner.list(), String::new());
    for _ in 0..limit.unwrap_or(u64::MAX) {
        let Some(status) = listing.next().await? else { break };
        lines += &text::json_line(&status)?;
        if lines.len() >= BYTES_PER_WRITE {
            stdio::print(std::mem::take(&mut lines)).await?;
        }
    }
    stdio::print(lines).await?;
    report_damage(runner, &listing).await.map(|()| 0)
}

pub(crate) async fn list(runner: &Runner, limit: Option<u64>) -> anyhow::Result<u8> {
    let (mut listing, mut statuses) = (runner.list(), Vec::new());
    for _ in 0..limit.unwrap_or(TABLE_ROWS) {
        let Some(status) = listing.next().await? else { break };
        statuses.push(status);
    }
    stdio::print(view::table(&statuses)).await?;
    report_damage(runner, &listing).await?;
    if limit.is_none() && listing.next().await?.is_some() {
        stdio::write(Stream::Stderr, notes::line("there are more; --limit shows them")).await?;
    }
    Ok(0)
}

/// Says on stderr what is damaged, so that a list with missing records is not taken to be complete.
async fn report_damage(runner: &Runner, listing: &Listing) -> anyhow::Result<()> {
    let damage = [listing.damage(), &runner.find_damage(Depth::Quick).await?].concat();
    Ok(stdio::write(Stream::Stderr, notes::lines(&damage)).await?)
}
