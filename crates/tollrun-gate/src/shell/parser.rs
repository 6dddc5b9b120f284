//! The parser's state, and the methods that move through the text.

use super::analysis::{Analysis, MAX_NESTING, Parsed, Stop};
use super::known::{Scopes, Value};
use super::syntax::ends_a_word;

pub(super) struct Parser<'text, 'analysis> {
    /// The text that has not been read yet.
    pub(super) rest: &'text str,
    pub(super) analysis: &'analysis mut Analysis,
    /// The here-documents that were opened on this line. Their bodies start on the next.
    pub(super) here_documents: Vec<HereDocument<'text>>,
    pub(super) scopes: Scopes,
    /// The text from the start of the outermost command that is being read.
    pub(super) command_start: &'text str,
}

pub(super) struct HereDocument<'text> {
    pub(super) delimiter: &'text str,
    /// Whether it was opened with `<<-`.
    pub(super) strips_tabs: bool,
    /// Whether the delimiter was unquoted, so that substitutions in the body run.
    pub(super) expands: bool,
}

/// Where a list of commands ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ListEnd {
    EndOfText,
    ClosingParenthesis,
}

/// The quoting that surrounds a piece of text.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Quoting {
    Unquoted,
    DoubleQuotes,
    /// The same as double quotes, except that `"` is an ordinary character.
    HereDocument,
}

impl<'text, 'analysis> Parser<'text, 'analysis> {
    pub(super) fn new(text: &'text str, analysis: &'analysis mut Analysis) -> Self {
        Self {
            rest: text,
            analysis,
            here_documents: Vec::new(),
            scopes: Scopes::default(),
            command_start: text,
        }
    }

    /// What the variable is known to hold at this place.
    pub(super) fn value_of(&mut self, name: &str) -> Value {
        let defined = self.scopes.value_of(name);
        defined.map_or(Value::Unknown, |value| self.analysis.assignments.rely_on(name, value))
    }

    pub(super) fn is_at_a_word(&self) -> bool {
        self.rest.starts_with(|it| !ends_a_word(it)) || self.is_at_process_substitution()
    }

    pub(super) fn is_at_process_substitution(&self) -> bool {
        self.rest.starts_with("<(") || self.rest.starts_with(">(")
    }

    /// Does `work` one level deeper, and stops at [`MAX_NESTING`].
    pub(super) fn nested(&mut self, work: impl FnOnce(&mut Self) -> Parsed) -> Parsed {
        if self.analysis.depth >= MAX_NESTING {
            return Err(Stop::OverLimit);
        }
        self.analysis.depth += 1;
        work(self)?;
        self.analysis.depth -= 1;
        Ok(())
    }

    /// Skips blanks, and a comment up to its line feed. Call it only between words, where `#`
    /// starts a comment.
    pub(super) fn skip_blanks(&mut self) {
        while self.eat(" ") || self.eat("\t") || self.eat("\\\n") {}
        if self.rest.starts_with('#') {
            self.take(self.rest.find('\n').unwrap_or(self.rest.len()));
        }
    }

    pub(super) fn is_at_keyword(&self, keyword: &str) -> bool {
        let after = self.rest.strip_prefix(keyword);
        // A process substitution would continue the word, which would then be no keyword.
        after.is_some_and(|it| {
            it.chars().next().is_none_or(ends_a_word)
                && !it.starts_with("<(")
                && !it.starts_with(">(")
        })
    }

    /// Consumes the keyword if it comes next as a whole word, and says whether it did.
    pub(super) fn keyword(&mut self, keyword: &str) -> bool {
        self.is_at_keyword(keyword) && self.eat(keyword)
    }

    /// Consumes `start` if the text starts with it, and says whether it did.
    pub(super) fn eat(&mut self, start: &str) -> bool {
        self.rest.strip_prefix(start).map(|rest| self.rest = rest).is_some()
    }

    pub(super) fn take(&mut self, bytes: usize) -> &'text str {
        let taken;
        (taken, self.rest) = self.rest.split_at(bytes);
        taken
    }

    /// Consumes the text through `closer`, and returns what came before `closer`.
    pub(super) fn take_through(&mut self, closer: &str) -> Parsed<&'text str> {
        let (taken, rest) = self
            .rest
            .split_once(closer)
            .ok_or(Stop::Opaque("a quote or brace that is not closed"))?;
        self.rest = rest;
        Ok(taken)
    }
}
