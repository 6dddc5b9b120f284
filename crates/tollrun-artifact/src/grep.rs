//! Lays out a search's matches and their context, as grep does.

use crate::blocks::Blocks;
use crate::finder::{Finder, Hit};
use crate::{ArtifactError, Query, Search, line};

pub(crate) struct Grep {
    search: Search,
    finder: Finder,
    /// The next match, which has not been shown.
    ahead: Option<Hit>,
    matches: u64,
    /// The last line that was shown, or 0.
    shown: u64,
    /// The last line of the last match's context.
    context_ends: u64,
    lines: u64,
    width: usize,
}

impl Grep {
    pub(crate) async fn new(
        blocks: &mut Blocks,
        search: Search,
        lines: u64,
        width: usize,
    ) -> Result<Self, ArtifactError> {
        let finder = Finder::new(blocks, &search, width).await?;
        Ok(Self {
            search,
            finder,
            ahead: None,
            matches: 0,
            shown: 0,
            context_ends: 0,
            lines,
            width,
        })
    }

    /// The next line to show, which is a match or context, or `None` after the last.
    pub(crate) async fn next(
        &mut self,
        blocks: &mut Blocks,
    ) -> Result<Option<String>, ArtifactError> {
        if self.ahead.is_none() {
            self.ahead = self.finder.next(blocks).await?;
        }
        let (ahead, context) = (self.ahead.as_ref().map(|hit| hit.line), self.search.context);
        let is_full = self.matches >= self.search.max_matches;
        let number = match ahead {
            _ if self.shown < self.context_ends => self.shown + 1,
            Some(line) if !is_full => line.saturating_sub(context).max(self.shown + 1),
            _ => return Ok(None),
        };
        // The context after the last allowed match stops short of the next match.
        if is_full && ahead == Some(number) {
            return Ok(None);
        }
        let gap =
            if context > 0 && self.shown > 0 && number > self.shown + 1 { "--\n" } else { "" };
        self.shown = number;
        let hit = self.ahead.take_if(|hit| hit.line == number);
        if hit.is_some() {
            self.matches += 1;
            self.context_ends = number.saturating_add(context).min(self.lines);
        }
        let sign = if hit.is_some() { ':' } else { '-' };
        let text =
            line::show(blocks, number, self.width, hit.and_then(|it| it.around_match)).await?;
        Ok(Some(format!("{gap}{number}{sign}{}\n", text.trim_end_matches('\n'))))
    }

    /// The search for the matches that have not been shown, if there are any.
    pub(crate) async fn rest(
        &mut self,
        blocks: &mut Blocks,
    ) -> Result<Option<Query>, ArtifactError> {
        if self.ahead.is_none() {
            self.ahead = self.finder.next(blocks).await?;
        }
        let rest = |hit: &Hit| Query::Grep(self.search.clone().with_first_line(hit.line));
        Ok(self.ahead.as_ref().map(rest))
    }
}
