//! Counts output as it passes, and keeps its tail, in bounded memory.

use std::{fmt, mem};

use crate::render::{ESCAPE, MAX_UTF8_BYTES, Renderer};
use crate::text;

/// Only the end of a batch is rendered, so a batch is many times as long as the tail.
const BATCH_BYTES_PER_CHARACTER: usize = 64;
const MOST_BATCH_BYTES: usize = 1 << 20;

/// Follows output of any size, and keeps its counts and its tail.
///
/// The tail is plain text. Escape sequences and control characters other than tab and line feed
/// are removed. Of a line that carriage returns rewrite, the last version stays. NUL and bytes
/// that are not UTF-8 become U+FFFD.
pub struct Summary {
    tail_characters: usize,
    /// The newest bytes, which have not been rendered.
    batch: Vec<u8>,
    ended_lines: String,
    open_line: LineEnd,
    bytes: u64,
    line_feeds: u64,
    ends_in_mid_line: bool,
}

impl Summary {
    /// Keeps a tail of this many characters (Unicode scalar values).
    pub fn new(tail_characters: usize) -> Self {
        Self {
            tail_characters,
            batch: Vec::new(),
            ended_lines: String::new(),
            open_line: LineEnd::new(tail_characters),
            bytes: 0,
            line_feeds: 0,
            ends_in_mid_line: false,
        }
    }

    /// Takes the next bytes. Where the output is cut into pieces makes no difference.
    pub fn push(&mut self, bytes: &[u8]) {
        self.bytes += bytes.len() as u64;
        self.line_feeds += memchr::memchr_iter(b'\n', bytes).count() as u64;
        self.ends_in_mid_line = bytes.last().map_or(self.ends_in_mid_line, |&last| last != b'\n');

        let full = self.tail_characters.saturating_mul(BATCH_BYTES_PER_CHARACTER);
        let full = full.min(MOST_BATCH_BYTES);
        if self.batch.len() + bytes.len() > full {
            self.render_batch();
        }
        if bytes.len() > full {
            self.render(bytes);
        } else {
            self.batch.extend_from_slice(bytes);
        }
    }

    /// How many bytes there were.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// How many lines there were. A last line without a line feed counts.
    pub fn lines(&self) -> u64 {
        self.line_feeds + u64::from(self.ends_in_mid_line)
    }

    /// The end of the output, as plain text.
    pub fn into_tail(mut self) -> String {
        self.render_batch();
        self.ended_lines += &self.open_line.renderer.finish();
        text::last(&self.ended_lines, self.tail_characters).to_owned()
    }

    fn render_batch(&mut self) {
        let mut batch = mem::take(&mut self.batch);
        self.render(&batch);
        batch.clear();
        self.batch = batch;
    }

    fn render(&mut self, bytes: &[u8]) {
        let Some(last_feed) = memchr::memrchr(b'\n', bytes) else {
            return self.open_line.push(bytes);
        };
        self.end_lines(&bytes[..last_feed]);
        self.open_line.push(&bytes[last_feed + 1..]);
    }

    /// Adds lines that are now complete. It renders from the last one backwards, and stops when the
    /// tail is full, so that most of a large output is never rendered.
    fn end_lines(&mut self, mut bytes: &[u8]) {
        let mut open_line =
            Some(mem::replace(&mut self.open_line, LineEnd::new(self.tail_characters)));
        let (mut rendered, mut characters) = (Vec::new(), 0);
        while characters < self.tail_characters {
            let (mut line, own_bytes) = match memchr::memrchr(b'\n', bytes) {
                Some(feed) => {
                    let own_bytes = &bytes[feed + 1..];
                    bytes = &bytes[..feed];
                    (LineEnd::new(self.tail_characters), own_bytes)
                }
                None => match open_line.take() {
                    Some(line) => (line, bytes),
                    None => break,
                },
            };
            line.push(own_bytes);
            let text = line.renderer.finish() + "\n";
            characters += text::length(&text);
            rendered.push(text);
        }
        self.ended_lines.extend(rendered.into_iter().rev());
        self.ended_lines.drain(..surplus(&self.ended_lines, self.tail_characters));
    }
}

/// A line that is still arriving, of which only the end is kept.
struct LineEnd {
    renderer: Renderer,
    characters: usize,
}

impl LineEnd {
    fn new(characters: usize) -> Self {
        Self { renderer: Renderer::default(), characters }
    }

    fn push(&mut self, bytes: &[u8]) {
        match self.rendered_from_the_end_of(bytes) {
            Some(renderer) => self.renderer = renderer,
            None => self.renderer.push(bytes),
        }
        if let surplus @ 1.. = surplus(self.renderer.text(), self.characters) {
            self.renderer.discard(surplus);
        }
    }

    /// Skips most of a long line, if its end alone fills what is kept, or erases what came before.
    fn rendered_from_the_end_of(&self, bytes: &[u8]) -> Option<Renderer> {
        // Starting inside a character yields a few replacement characters, which must drop out.
        let needed = self.characters.saturating_add(MAX_UTF8_BYTES);
        let mut length = needed.saturating_mul(MAX_UTF8_BYTES);
        loop {
            let latest = bytes.len().checked_sub(length)?;
            // What follows an ESC does not depend on what came before it.
            let start = match memchr::memrchr(ESCAPE, &bytes[..latest]) {
                Some(escape) => escape,
                None if self.renderer.may_be_in_a_sequence() => return None,
                None => latest,
            };
            let mut renderer = Renderer::default();
            renderer.push(&bytes[start..]);
            if renderer.rewrites() > 0 || text::length(renderer.text()) >= needed {
                return Some(renderer);
            }
            length = 2 * (bytes.len() - start);
        }
    }
}

/// How many bytes to drop from the start of `text` to leave `characters`. It is 0 until the text is
/// twice as long as needed, so that the cost of moving the rest is rarely paid.
fn surplus(text: &str, characters: usize) -> usize {
    let is_due = text.len() / 2 > characters.saturating_mul(MAX_UTF8_BYTES);
    if is_due { text.len() - text::last(text, characters).len() } else { 0 }
}

impl fmt::Debug for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Summary").field("bytes", &self.bytes).finish_non_exhaustive()
    }
}
