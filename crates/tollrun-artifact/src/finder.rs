//! Finds the lines that match a search, one block at a time.
//!
//! Patterns match the plain text, not the stored bytes. The lines that lie wholly within a block
//! are rendered together, if they need it, and searched in one call. A line that crosses blocks is
//! collected separately, as the open line. If that grows longer than a block, it is searched in
//! overlapping windows, so that memory stays bounded.

use std::mem;
use std::ops::Range;

use bytes::{Buf, Bytes};
use grep_matcher::{LineMatchKind, Match, Matcher};
use grep_regex::{RegexMatcher, RegexMatcherBuilder};

use crate::blocks::Blocks;
use crate::index::Position;
use crate::render::{MAX_UTF8_BYTES, Renderer, is_plain, is_printable_ascii, render};
use crate::{ArtifactError, Search, text};

const MAX_PATTERN_BYTES: usize = 16 << 10;
const MAX_COMPILED_BYTES: usize = 4 << 20;
/// Two windows of a very long line overlap by a block's size divided by this. A match that is
/// longer than the overlap can be missed.
const OVERLAP_DIVISOR: usize = 16;

pub(crate) struct Hit {
    pub(crate) line: u64,
    /// The text near the match, if the line is too long to show.
    pub(crate) around_match: Option<String>,
}

pub(crate) struct Finder {
    matcher: RegexMatcher,
    width: usize,
    /// The first byte that has not been read.
    offset: u64,
    /// The whole lines of the current block that are still to be searched, as plain text.
    lines: Bytes,
    /// How many lines come before `lines`.
    line_feeds: u64,
    /// The offset of `lines` in the output. It is only known if rendering left them unchanged.
    lines_offset: Option<u64>,
    /// The line that the last block ended in.
    open: OpenLine,
}

#[derive(Default)]
struct OpenLine {
    renderer: Renderer,
    has_bytes: bool,
    start: LineStart,
    around_match: Option<String>,
}

/// Whether the text of a line still has its beginning.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum LineStart {
    #[default]
    Present,
    /// The beginning was searched and dropped. One character of it is kept, but not searched again,
    /// so that `^` and `\b` see that something comes before.
    Dropped,
}

impl Finder {
    pub(crate) async fn new(
        blocks: &mut Blocks,
        search: &Search,
        width: usize,
    ) -> Result<Self, ArtifactError> {
        Ok(Self {
            matcher: compile(search)?,
            width,
            offset: blocks.after_line_feeds(search.first_line - 1).await?,
            lines: Bytes::new(),
            line_feeds: search.first_line - 1,
            lines_offset: None,
            open: OpenLine::default(),
        })
    }

    pub(crate) async fn next(&mut self, blocks: &mut Blocks) -> Result<Option<Hit>, ArtifactError> {
        loop {
            if let Some(hit) = self.next_among_lines(blocks) {
                return Ok(Some(hit));
            }
            if self.offset >= blocks.end().bytes {
                self.line_feeds = blocks.end().line_feeds;
                return Ok(self.open.has_bytes.then(|| self.close_line()).flatten());
            }
            let block = blocks.block_at(self.offset);
            if self.offset == blocks.start_of(block).bytes {
                self.line_feeds = blocks.start_of(block).line_feeds;
            }
            let bytes = blocks.rest_of_block(self.offset).await?;
            blocks.read_ahead(block + 1).await;
            if blocks.start_of(block).line_feeds == blocks.start_of(block + 1).line_feeds {
                self.offset += bytes.len() as u64;
                self.pass_a_block_of_the_line(&bytes, blocks.block_bytes);
            } else if let Some(hit) = self.consume_block(&bytes, blocks.block_bytes) {
                return Ok(Some(hit));
            }
        }
    }

    /// Splits a block into the end of the open line, whole lines, and the start of the next open
    /// line. Returns the hit in the line that this ends, if it has one.
    fn consume_block(&mut self, bytes: &Bytes, window: usize) -> Option<Hit> {
        let start = self.offset;
        self.offset += bytes.len() as u64;
        let Some(first) = memchr::memchr(b'\n', bytes) else {
            self.pass_a_block_of_the_line(bytes, window);
            return None;
        };
        let last = memchr::memrchr(b'\n', bytes).unwrap_or(first);
        self.extend_line(&bytes[..first], window);
        let hit = self.close_line();
        self.extend_line(&bytes[last + 1..], window);

        let lines = bytes.slice(first + 1..=last);
        self.lines_offset = is_plain(&lines).then_some(start + first as u64 + 1);
        self.lines = if self.lines_offset.is_some() { lines } else { render(&lines).into() };
        hit
    }

    fn next_among_lines(&mut self, blocks: &mut Blocks) -> Option<Hit> {
        let Some(Range { start, end }) = first_matching_line(&self.matcher, &self.lines) else {
            self.lines = Bytes::new();
            return None;
        };
        self.line_feeds += memchr::memchr_iter(b'\n', &self.lines[..start]).count() as u64;
        self.lines.advance(start);
        if let Some(offset) = &mut self.lines_offset {
            blocks.known_line_start =
                Position { bytes: *offset + start as u64, line_feeds: self.line_feeds };
            *offset += end as u64;
        }
        let length = end - start;
        let line = self.lines.split_to(length);
        let line = String::from_utf8_lossy(&line[..length - 1]);
        let found = (text::length(&line) > self.width)
            .then(|| self.find(&line, LineStart::Present))
            .flatten();
        Some(self.hit(found.map(|found| self.around(&line, found))))
    }

    /// Most blocks of a very long line are plain and have no match. Such a block is searched where it lies, and only
    /// its two ends go through the open line, for a match that crosses into a neighbour. That is done only once the line
    /// has outgrown a window, since a shorter one is searched exactly.
    fn pass_a_block_of_the_line(&mut self, bytes: &[u8], window: usize) {
        let end = window / OVERLAP_DIVISOR + MAX_UTF8_BYTES;
        let can_skip_the_middle = self.open.start == LineStart::Dropped
            && bytes.len() > 4 * end
            && self.open.around_match.is_none()
            && self.open.renderer.would_just_add_plain_text()
            && is_printable_ascii(bytes)
            && matches!(self.matcher.find_candidate_line(bytes), Ok(None));
        if !can_skip_the_middle {
            return self.extend_line(bytes, window);
        }
        self.add_to_line(&bytes[..end]);
        self.search_line_up_to(self.open.renderer.text().len() - end);
        self.open.renderer.discard(self.open.renderer.text().len());
        self.add_to_line(&bytes[bytes.len() - end..]);
    }

    fn extend_line(&mut self, bytes: &[u8], window: usize) {
        self.add_to_line(bytes);
        let text = self.open.renderer.text();
        if text.len() > window {
            self.search_line_up_to(text.floor_char_boundary(text.len() - window / OVERLAP_DIVISOR));
        }
    }

    fn add_to_line(&mut self, bytes: &[u8]) {
        self.open.has_bytes |= !bytes.is_empty();
        if self.open.around_match.is_some() {
            return;
        }
        let before = self.open.renderer.rewrites();
        self.open.renderer.push(bytes);
        if self.open.renderer.rewrites() != before {
            // A carriage return has erased the line, so the text is again a line from its start.
            self.open.start = LineStart::Present;
        }
    }

    /// Searches the open line's text, and drops what comes before `cut`.
    fn search_line_up_to(&mut self, cut: usize) {
        let text = self.open.renderer.text();
        // A match at the window's end may depend on what follows, so the next window decides.
        let is_certain = |found: &Match| found.end() < text.len() || found.start() < cut;
        let found = self.find(text, self.open.start).filter(is_certain);
        self.open.around_match = found.map(|found| self.around(text, found));
        self.open.renderer.discard(text.floor_char_boundary(cut.saturating_sub(1)));
        self.open.start = LineStart::Dropped;
    }

    fn close_line(&mut self) -> Option<Hit> {
        let OpenLine { renderer, start, around_match, .. } = mem::take(&mut self.open);
        if around_match.is_some() {
            return Some(self.hit(around_match));
        }
        let line = renderer.finish();
        let Some(found) = self.find(&line, start) else {
            self.line_feeds += 1;
            return None;
        };
        let is_long = start == LineStart::Dropped || text::length(&line) > self.width;
        Some(self.hit(is_long.then(|| self.around(&line, found))))
    }

    fn hit(&mut self, around_match: Option<String>) -> Hit {
        self.line_feeds += 1;
        Hit { line: self.line_feeds, around_match }
    }

    fn find(&self, line: &str, start: LineStart) -> Option<Match> {
        // Only this way of searching looks for the pattern's literal parts first, which is several times faster.
        self.matcher.find_candidate_line(line.as_bytes()).ok()??;
        let from = if start == LineStart::Dropped { line.ceil_char_boundary(1) } else { 0 };
        self.matcher.find_at(line.as_bytes(), from).ok()?
    }

    /// The text to show for a line that is too long: the match, with a little of what precedes it.
    fn around(&self, line: &str, found: Match) -> String {
        let (before, from_match) = line.split_at(line.floor_char_boundary(found.start()));
        let before = text::last(before, self.width / 4);
        [before, text::first(from_match, self.width - text::length(before))].concat()
    }
}

pub(crate) fn compile(search: &Search) -> Result<RegexMatcher, ArtifactError> {
    if search.pattern.len() > MAX_PATTERN_BYTES {
        return Err(ArtifactError::BadPattern(format!("it is over {MAX_PATTERN_BYTES} bytes")));
    }
    let built = RegexMatcherBuilder::new()
        .fixed_strings(search.is_literal)
        .case_insensitive(search.ignore_case)
        .multi_line(true)
        .line_terminator(Some(b'\n'))
        .size_limit(MAX_COMPILED_BYTES)
        .dfa_size_limit(MAX_COMPILED_BYTES)
        .build(&search.pattern);
    built.map_err(|error| {
        // The message draws the pattern as the library has rewritten it, which would confuse. Only
        // its last line has the cause.
        let error = error.to_string();
        let cause = error.lines().last().unwrap_or_default();
        ArtifactError::BadPattern(cause.trim_start_matches("error: ").to_owned())
    })
}

/// Where the first line with a match lies, with its line feed. `lines` ends in a line feed.
fn first_matching_line(matcher: &RegexMatcher, lines: &[u8]) -> Option<Range<usize>> {
    let mut from = 0;
    loop {
        // The matcher can skip to a likely line quickly. It has no line terminator if the pattern has
        // `\A` or `\z`, and then each line has to be tried by itself.
        if matcher.line_terminator().is_some() {
            let (LineMatchKind::Confirmed(skipped) | LineMatchKind::Candidate(skipped)) =
                matcher.find_candidate_line(&lines[from..]).ok()??;
            from += skipped;
        }
        let start = memchr::memrchr(b'\n', &lines[..from]).map_or(0, |line_feed| line_feed + 1);
        let line_feed = from + memchr::memchr(b'\n', &lines[from..])?;
        from = line_feed + 1;
        if matcher.is_match(&lines[start..line_feed]).ok()? {
            return Some(start..from);
        }
    }
}
