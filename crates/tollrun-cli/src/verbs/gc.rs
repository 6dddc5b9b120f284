//! `tollrun gc`: removes old output and records.

use bytesize::ByteSize;

use tollrun::ledger::Depth;
use tollrun::{Freed, Runner, Stream};

use crate::args::KeepArgs;
use crate::print::notes;
use crate::process::stdio;

pub(crate) async fn run(runner: &Runner, keep: &KeepArgs) -> anyhow::Result<u8> {
    // Damage is looked for first, for two reasons. A damaged record can be removed only once it has
    // been found. And if the whole ledger is unusable, it must not decide what is removed.
    let mut damage = runner.find_damage(Depth::Thorough).await?;
    let Freed { outputs, bytes, ids, caches, cache_bytes, old_content_bytes, .. } =
        runner.gc(keep.retention()).await?;
    let mut lines = vec![format!("outputs removed: {outputs} ({})", ByteSize(bytes))];
    lines.push(format!("ids forgotten: {ids}"));
    if caches > 0 {
        lines.push(format!(
            "caches and quarantined files removed: {caches} ({})",
            ByteSize(cache_bytes)
        ));
    }
    if old_content_bytes > 0 {
        lines.push(format!("old content removed: {}", ByteSize(old_content_bytes)));
    }
    stdio::print(lines.join("\n") + "\n").await?;
    if !damage.is_empty() && ids > 0 {
        damage = runner.find_damage(Depth::Thorough).await?;
    }
    stdio::write(Stream::Stderr, notes::lines(&damage)).await?;
    Ok(0)
}
