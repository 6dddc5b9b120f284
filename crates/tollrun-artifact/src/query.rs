//! The questions that can be asked about stored output.

use std::fmt;
use std::ops::RangeInclusive;

/// A part of a run's output. Lines and bytes count from 1, and a range is cut to what exists.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Query {
    /// This many lines from the start.
    Head(u64),
    /// This many lines from the end.
    Tail(u64),
    /// These lines.
    Lines(RangeInclusive<u64>),
    /// The characters that start in these bytes. It clips no line.
    Bytes(RangeInclusive<u64>),
    /// The lines that match, as `NUMBER:line`, and their context, as `NUMBER-line`.
    Grep(Search),
}

/// What to look for. It is matched against each line's plain text.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Search {
    pub(crate) pattern: String,
    pub(crate) is_literal: bool,
    pub(crate) ignore_case: bool,
    pub(crate) context: u64,
    pub(crate) max_matches: u64,
    pub(crate) first_line: u64,
}

impl Search {
    /// Looks for a regular expression, in ripgrep's syntax.
    pub fn regex(pattern: impl Into<String>) -> Self {
        Self {
            pattern: pattern.into(),
            is_literal: false,
            ignore_case: false,
            context: 0,
            max_matches: u64::MAX,
            first_line: 1,
        }
    }

    /// Looks for this very text.
    pub fn literal(text: impl Into<String>) -> Self {
        Self { is_literal: true, ..Self::regex(text) }
    }

    /// Whether upper and lower case match each other.
    pub fn with_ignore_case(self, ignore_case: bool) -> Self {
        Self { ignore_case, ..self }
    }

    /// Shows this many lines before and after each match.
    pub fn with_context(self, context: u64) -> Self {
        Self { context, ..self }
    }

    /// Stops after this many matching lines.
    pub fn with_max_matches(self, max_matches: u64) -> Self {
        Self { max_matches, ..self }
    }

    /// Skips the matches before this line.
    pub fn with_first_line(self, first_line: u64) -> Self {
        Self { first_line: first_line.max(1), ..self }
    }

    /// The line at which it starts.
    pub fn first_line(&self) -> u64 {
        self.first_line
    }
}

impl fmt::Display for Query {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Head(count) => write!(f, "the first {count} lines"),
            Self::Tail(count) => write!(f, "the last {count} lines"),
            Self::Lines(range) => write!(f, "lines {}:{}", range.start(), range.end()),
            Self::Bytes(range) => write!(f, "bytes {}:{}", range.start(), range.end()),
            Self::Grep(search) => write!(f, "the matches from line {} on", search.first_line),
        }
    }
}
