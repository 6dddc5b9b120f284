//! The parser's state, and the methods that move through the text.

use super::analysis::{Analysis, MAX_NESTING, Parsed, PartKind, Stop};
use super::known::{Scopes, Value};
use super::syntax::{LINE_CONTINUATION, ends_a_word, form_one_token};

pub(super) struct Parser<'text, 'analysis> {
    text: &'text str,
    /// The text that has not been read yet.
    pub(super) rest: &'text str,
    pub(super) analysis: &'analysis mut Analysis,
    /// The here-documents that were opened on this line. Their bodies start on the next.
    pub(super) here_documents: Vec<HereDocument<'text>>,
    /// How many of `$(…)`, `<(…)` and `>(…)` surround this place.
    pub(super) open_substitutions: usize,
    /// The text after a here-document's body, if those substitutions have held one.
    pub(super) after_a_body: Option<&'text str>,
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
            text,
            rest: text,
            analysis,
            here_documents: Vec::new(),
            open_substitutions: 0,
            after_a_body: None,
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
    ///
    /// A line continuation inside a token makes the text opaque, since a shell reads one token
    /// where this parser reads two.
    pub(super) fn skip_blanks(&mut self) {
        if self.is_at_a_split_token() {
            let why = "a line that goes on inside a word or an operator";
            self.analysis.add(self.command_start, PartKind::Opaque(why));
        }
        while self.eat(" ") || self.eat("\t") || self.eat(LINE_CONTINUATION) {}
        if self.rest.starts_with('#') {
            self.take(self.rest.find('\n').unwrap_or(self.rest.len()));
        }
    }

    fn is_at_a_split_token(&self) -> bool {
        let before = &self.text[..self.text.len() - self.rest.len()];
        let after = self.rest.trim_start_matches(LINE_CONTINUATION);
        let neighbours = before.chars().next_back().zip(after.chars().next());
        after.len() < self.rest.len()
            && neighbours.is_some_and(|(first, second)| form_one_token(first, second))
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
