//! Produces the answer to a query, one piece at a time.

use std::fmt;
use std::ops::{Range, RangeInclusive};

use crate::blocks::{Blocks, narrow};
use crate::grep::Grep;
use crate::render::Renderer;
use crate::{ArtifactError, Query, line};

/// A query's text, a piece at a time, in bounded memory.
pub struct Answer<'a> {
    blocks: &'a mut Blocks,
    width: usize,
    state: State,
}

/// What is still to be given.
enum State {
    Lines(RangeInclusive<u64>),
    /// The renderer is gone once its last text has been given.
    Bytes(Range<u64>, Option<Renderer>),
    Grep(Box<Grep>),
}

impl<'a> Answer<'a> {
    pub(crate) async fn new(
        blocks: &'a mut Blocks,
        total_lines: u64,
        query: &Query,
        width: usize,
    ) -> Result<Self, ArtifactError> {
        let state = match query {
            Query::Head(count) => State::Lines(1..=total_lines.min(*count)),
            Query::Tail(count) => {
                State::Lines(total_lines.saturating_sub(*count) + 1..=total_lines)
            }
            Query::Lines(range) => {
                State::Lines(1.max(*range.start())..=total_lines.min(*range.end()))
            }
            Query::Bytes(range) => {
                State::Bytes(offsets(blocks, range).await?, Some(Renderer::default()))
            }
            Query::Grep(search) => {
                State::Grep(Grep::new(blocks, search.clone(), total_lines, width).await?.into())
            }
        };
        Ok(Self { blocks, width, state })
    }

    /// The next piece, or `None` after the last. It is a line, unless the query is for bytes.
    ///
    /// # Errors
    /// The store failed.
    pub async fn next(&mut self) -> Result<Option<String>, ArtifactError> {
        match &mut self.state {
            State::Lines(numbers) => match numbers.next() {
                Some(number) => line::show(self.blocks, number, self.width, None).await.map(Some),
                None => Ok(None),
            },
            State::Grep(grep) => grep.next(self.blocks).await,
            State::Bytes(offsets, renderer) => {
                let Some(renderer) = renderer.as_mut().filter(|_| !offsets.is_empty()) else {
                    return Ok(renderer.take().map(Renderer::finish));
                };
                let mut bytes = self.blocks.rest_of_block(offsets.start).await?;
                bytes.truncate(narrow(offsets.end - offsets.start));
                offsets.start += bytes.len() as u64;
                renderer.push(&bytes);
                // An unfinished line is held back, as a carriage return may still erase it. One
                // that is longer than a block is given anyway, to bound the memory.
                let (ended, all) = (renderer.line_start(), renderer.text().len());
                Ok(Some(renderer.take(if all - ended > self.blocks.block_bytes {
                    all
                } else {
                    ended
                })))
            }
        }
    }

    /// The query for what this answer has not given yet. After the last piece, that is the matches
    /// beyond a search's `max_matches`, if there are any.
    ///
    /// # Errors
    /// The store failed.
    pub async fn rest(&mut self) -> Result<Option<Query>, ArtifactError> {
        Ok(match &mut self.state {
            State::Lines(numbers) => (!numbers.is_empty()).then(|| Query::Lines(numbers.clone())),
            State::Bytes(offsets, _) => {
                (!offsets.is_empty()).then(|| Query::Bytes(offsets.start + 1..=offsets.end))
            }
            State::Grep(grep) => grep.rest(self.blocks).await?,
        })
    }
}

/// Converts a query's bytes, which count from 1, to offsets that do not cut a character in two.
pub(crate) async fn offsets(
    blocks: &mut Blocks,
    bytes: &RangeInclusive<u64>,
) -> Result<Range<u64>, ArtifactError> {
    let start = line::character_start(blocks, bytes.start().saturating_sub(1)).await?;
    Ok(start..line::character_start(blocks, *bytes.end()).await?.max(start))
}

impl fmt::Debug for Answer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Answer").field("key", &self.blocks.key).finish_non_exhaustive()
    }
}
