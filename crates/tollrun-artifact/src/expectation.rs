//! Looks for a pattern in output as it comes.

use std::fmt;

use grep_matcher::Matcher;
use grep_regex::RegexMatcher;

use crate::finder::compile;
use crate::render::Renderer;
use crate::{ArtifactError, Search};

/// A longer match can be missed.
const LONGEST_MATCH: usize = 64 << 10;

/// A pattern to wait for, in the plain text of a command's output.
///
/// It matches within one line. The last line counts before it has its line feed, since a prompt has none.
#[doc(hidden)]
pub struct Expectation {
    matcher: RegexMatcher,
    renderer: Renderer,
}

impl Expectation {
    /// Takes a regular expression, in ripgrep's syntax.
    ///
    /// # Errors
    /// The pattern is not valid, or is too large.
    pub fn new(pattern: &str) -> Result<Self, ArtifactError> {
        Ok(Self { matcher: compile(&Search::regex(pattern))?, renderer: Renderer::default() })
    }

    /// Takes the next bytes of output, and says whether there is a match now.
    pub fn is_met_by(&mut self, bytes: &[u8]) -> bool {
        // A carriage return may erase a line, so the line is looked at before that too.
        bytes.split_inclusive(|&byte| byte == b'\r').any(|part| self.push(part))
    }

    fn push(&mut self, bytes: &[u8]) -> bool {
        self.renderer.push(bytes);
        let text = self.renderer.text();
        if text.lines().any(|line| self.matcher.is_match(line.as_bytes()).unwrap_or(false)) {
            return true;
        }
        let too_old = text.floor_char_boundary(text.len().saturating_sub(LONGEST_MATCH));
        self.renderer.discard(too_old.max(self.renderer.line_start()));
        false
    }
}

impl fmt::Debug for Expectation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Expectation").finish_non_exhaustive()
    }
}
