//! Answers that fit a budget.

use std::ops::RangeInclusive;

use crate::render::render;
use crate::{Answer, Artifact, ArtifactError, Query, Search, answer, line, text};

/// Room for a clipped line's marker and number.
const MARKER_CHARACTERS: usize = 100;
/// Enough for one clipped line that shows something.
const LEAST_BUDGET: usize = 2 * MARKER_CHARACTERS;

/// As much of an answer as fits a budget.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Excerpt {
    /// The plain text.
    pub text: String,
    /// The query for what was left out, if anything was.
    pub rest: Option<Query>,
}

impl Artifact {
    /// Answers in at most `budget` characters, or 200 if that is more. A tail keeps its end, and
    /// any other answer its start.
    ///
    /// # Errors
    /// As [`answer`](Self::answer).
    pub async fn excerpt(
        &mut self,
        query: &Query,
        budget: usize,
    ) -> Result<Excerpt, ArtifactError> {
        let budget = budget.max(LEAST_BUDGET);
        let width = self.width.min(budget - MARKER_CHARACTERS);
        match query {
            Query::Tail(count) => self.last_lines(*count, budget, width).await,
            Query::Bytes(range) => self.first_bytes(range, budget).await,
            Query::Grep(search) => self.first_matches(search, budget, width).await,
            _ => self.answer_at_width(query, width).await?.up_to(budget).await,
        }
    }

    /// Halves the context until the first match fits the budget. Otherwise the query for the rest
    /// would be the same as this one, and a caller that follows it would never get further.
    async fn first_matches(
        &mut self,
        search: &Search,
        budget: usize,
        width: usize,
    ) -> Result<Excerpt, ArtifactError> {
        let mut attempt = search.clone();
        loop {
            let mut answer = self.answer_at_width(&Query::Grep(attempt.clone()), width).await?;
            let (all, mut excerpt) = (answer.rest().await?, answer.up_to(budget).await?);
            match (&mut excerpt.rest, all) {
                (Some(Query::Grep(rest)), Some(Query::Grep(all)))
                    if *rest == all && all.context > 0 =>
                {
                    attempt = all.with_context(attempt.context.min(budget as u64) / 2);
                }
                (Some(Query::Grep(rest)), _) => {
                    rest.context = search.context;
                    return Ok(excerpt);
                }
                _ => return Ok(excerpt),
            }
        }
    }

    async fn last_lines(
        &mut self,
        count: u64,
        mut budget: usize,
        width: usize,
    ) -> Result<Excerpt, ArtifactError> {
        let (first, mut lines, mut rest) =
            (self.lines().saturating_sub(count) + 1, Vec::new(), None);
        for number in (first..=self.lines()).rev() {
            let line = line::show(&mut self.blocks, number, width, None).await?;
            let Some(left) = budget.checked_sub(text::length(&line)) else {
                rest = Some(Query::Lines(first..=number));
                break;
            };
            budget = left;
            lines.push(line);
        }
        Ok(Excerpt { text: lines.into_iter().rev().collect(), rest })
    }

    /// Reads as many bytes as the budget has characters. That always fits, because no byte renders
    /// as more than one character.
    async fn first_bytes(
        &mut self,
        range: &RangeInclusive<u64>,
        budget: usize,
    ) -> Result<Excerpt, ArtifactError> {
        let all = answer::offsets(&mut self.blocks, range).await?;
        let most = all.start.saturating_add(budget as u64).min(all.end);
        let end = line::character_start(&mut self.blocks, most).await?;
        let text = render(&self.blocks.read(all.start..end).await?);
        Ok(Excerpt { text, rest: (end < all.end).then(|| Query::Bytes(end + 1..=all.end)) })
    }
}

impl Answer<'_> {
    /// Collects whole lines for as long as they fit the budget.
    async fn up_to(mut self, mut budget: usize) -> Result<Excerpt, ArtifactError> {
        let mut text = String::new();
        loop {
            let (rest, line) = (self.rest().await?, self.next().await?);
            let fitting = line.and_then(|it| Some((budget.checked_sub(text::length(&it))?, it)));
            let Some((left, line)) = fitting else { return Ok(Excerpt { text, rest }) };
            budget = left;
            text += &line;
        }
    }
}
