//! Shows one line, clipped if it is long.

use std::ops::Range;

use tollrun_completion::Stream;

use crate::blocks::Blocks;
use crate::render::{Renderer, render, start_of_partial_character};
use crate::{ArtifactError, Query, text};

/// If a line is more than twice this long, only this many bytes at each end are read.
const END_BYTES: u64 = 64 << 10;

/// The line's text, with its line feed if it has one. If a search supplies `around_match`, that is
/// shown in place of the line's two ends.
pub(crate) async fn show(
    blocks: &mut Blocks,
    number: u64,
    width: usize,
    around_match: Option<String>,
) -> Result<String, ArtifactError> {
    let start = blocks.after_line_feeds(number - 1).await?;
    let has_feed = number <= blocks.end().line_feeds;
    let bytes = start..blocks.after_line_feeds(number).await? - u64::from(has_feed);
    let mut shown = match around_match {
        Some(text) => format!("{} {text}", marker(&bytes, blocks.stream())),
        None => clipped(blocks, bytes, width).await?,
    };
    shown.extend(has_feed.then_some('\n'));
    Ok(shown)
}

async fn clipped(
    blocks: &mut Blocks,
    bytes: Range<u64>,
    width: usize,
) -> Result<String, ArtifactError> {
    let marker = marker(&bytes, blocks.stream());
    let join = |start: &str, end: &str| {
        let (start, end) = (text::first(start, width - width / 4), text::last(end, width / 4));
        format!("{start} {marker} {end}")
    };
    let reach = END_BYTES.max((width as u64).saturating_mul(4));
    if bytes.end.saturating_sub(bytes.start) / 2 <= reach {
        let whole = render(&blocks.read(bytes.clone()).await?);
        return Ok(if text::length(&whole) > width { join(&whole, &whole) } else { whole });
    }

    let (mut renderer, from) =
        (Renderer::default(), character_start(blocks, bytes.end - reach).await?);
    renderer.push(&blocks.read(from..bytes.end).await?);
    let (is_rewritten, end) = (renderer.rewrites() > 0, renderer.finish());
    // A carriage return near the end has erased the line's start, so that need not be read.
    if is_rewritten {
        return Ok(if text::length(&end) > width { join(&end, &end) } else { end });
    }
    let start = blocks.read(bytes.start..bytes.start + reach).await?;
    Ok(join(&render(&start[..start_of_partial_character(&start)]), &end))
}

/// The first offset from this one on that is not inside a character.
pub(crate) async fn character_start(
    blocks: &mut Blocks,
    offset: u64,
) -> Result<u64, ArtifactError> {
    let from = offset.saturating_sub(3);
    let near = blocks.read(from..offset.saturating_add(3)).await?;
    let mut end = from;
    for chunk in near.utf8_chunks() {
        for length in chunk.valid().chars().map(char::len_utf8).chain([chunk.invalid().len()]) {
            if end >= offset {
                return Ok(end);
            }
            end += length as u64;
        }
    }
    Ok(end.min(blocks.end().bytes))
}

/// The note in a clipped line, which names the bytes to ask for to see all of it.
fn marker(bytes: &Range<u64>, stream: Option<Stream>) -> String {
    let of = stream.map_or("", |it| if it == Stream::Stdout { " of stdout" } else { " of stderr" });
    format!("[… clipped: the line is {}{of} …]", Query::Bytes(bytes.start + 1..=bytes.end))
}
