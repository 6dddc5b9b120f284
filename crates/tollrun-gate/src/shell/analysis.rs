//! The parts that have been found so far, and the ways in which an analysis can stop.

use super::known::Assignments;
use super::word::{SHOWN_CHARACTERS, Word};

pub(crate) const MAX_BYTES: usize = 256 << 10;
pub(crate) const MAX_NESTING: usize = 32;

/// One thing that a request would run or change. Each part is judged on its own.
pub(crate) struct Part {
    /// As written, and cut if it is long.
    pub(crate) text: String,
    pub(crate) kind: PartKind,
}

pub(crate) enum PartKind {
    /// A program whose name is known, and its arguments.
    Command(Vec<Word>),
    /// A program that only runs another part, such as `nice`. It needs no allow rule of its own.
    Wrapper(Vec<Word>),
    /// What seems to be a command, in text that was not understood. Only a deny rule counts for it.
    Guess(Vec<Word>),
    /// Something that is not a command, such as writing a file. The text describes it.
    Effect(&'static str),
    /// It may run anything. The words name what was not understood.
    Opaque(&'static str),
    /// Text that is over [`MAX_BYTES`] long or [`MAX_NESTING`] deep.
    OverLimit,
}

/// Why an analysis ended early.
#[derive(Clone, Copy)]
pub(super) enum Stop {
    Opaque(&'static str),
    OverLimit,
}

pub(super) type Parsed<T = ()> = Result<T, Stop>;

/// Whether a program needs a command rule for itself, beside those for what it runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// It only runs the parts that were found inside it, as `nice` and `bash -c` do.
    OnlyWraps,
    /// It does something of its own, as `sudo` and most programs do.
    Acts,
}

#[derive(Default)]
pub(super) struct Analysis {
    pub(super) parts: Vec<Part>,
    /// How deeply the current text is nested in other commands. Limiting it bounds the recursion.
    pub(super) depth: usize,
    pub(super) assignments: Assignments,
    /// How much text has been read again after something that was not understood.
    pub(super) bytes_read_again: usize,
}

impl Analysis {
    pub(super) fn add(&mut self, text: &str, kind: PartKind) {
        let text = match text.char_indices().nth(SHOWN_CHARACTERS) {
            // The cut falls between words, because half of a secret could no longer be scrubbed.
            Some((cut, _)) => format!("{}…", text[..cut].trim_end_matches(|it| it != ' ')),
            None => text.to_owned(),
        };
        self.parts.push(Part { text, kind });
    }

    /// Does `work` one level deeper. If it stops, `text` is added as a part that was not
    /// understood, and the parts that were found before the stop are kept.
    pub(super) fn attempt(&mut self, text: &str, work: impl FnOnce(&mut Self) -> Parsed) {
        let depth = self.depth;
        self.depth += 1;
        match if depth < MAX_NESTING { work(self) } else { Err(Stop::OverLimit) } {
            Ok(()) => {}
            Err(Stop::Opaque(what)) => self.add(text, PartKind::Opaque(what)),
            Err(Stop::OverLimit) => self.add(text, PartKind::OverLimit),
        }
        self.depth = depth;
    }
}
