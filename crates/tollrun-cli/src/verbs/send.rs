//! `tollrun send`: types into a running command.

use anyhow::Context;
use tokio::io::AsyncReadExt;
use tollrun::Input;

use crate::args::{SendArgs, StateArgs};
use crate::print::text;
use crate::process::stdio;

pub(crate) async fn run(state: &StateArgs, args: SendArgs) -> anyhow::Result<u8> {
    let (run, given) = args.run_and_text()?;
    let mut bytes = given.map(|text| text.as_encoded_bytes().to_vec()).unwrap_or_default();
    if args.stdin {
        // One byte more than the limit is enough to have it refused.
        let mut stdin = stdio::stdin().take(Input::MAX_BYTES as u64 + 1);
        stdin.read_to_end(&mut bytes).await.context("cannot read standard input")?;
    }
    let (runner, id) = run.find(state).await?;
    let input = args.keys.into_iter().fold(Input::text(bytes), Input::with_key);
    let record = runner.send(&id, input.with_eof(args.eof)).await?;
    if args.json {
        stdio::print(text::json_line(&record)?).await?;
    }
    Ok(0)
}
