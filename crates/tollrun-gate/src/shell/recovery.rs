//! Goes on after text that cannot be analysed, so that a denied command behind it is still found.
//!
//! The request is opaque whatever is found here. So a wrong guess can cost a denial in place of a question,
//! but can never allow anything.

use std::mem;

use super::analysis::{MAX_BYTES, Part, PartKind};
use super::parser::{ListEnd, Parser};

/// Each new start may read all the rest again, so together they may read only this much.
const MAX_BYTES_READ_AGAIN: usize = 8 * MAX_BYTES;

impl Parser<'_, '_> {
    /// `depth` is the analysis's depth at the top of this text.
    pub(super) fn guess_at_the_rest(&mut self, depth: usize) {
        let certain = mem::take(&mut self.analysis.parts);
        self.scopes.give_up();
        while let Some(rest) = after_a_separator(self.command_start)
            && self.analysis.bytes_read_again < MAX_BYTES_READ_AGAIN
        {
            self.analysis.bytes_read_again += rest.len();
            (self.rest, self.command_start, self.analysis.depth) = (rest, rest, depth);
            (self.open_substitutions, self.after_a_body) = (0, None);
            if self.list(ListEnd::EndOfText).is_ok() {
                break;
            }
        }
        let guessed = mem::replace(&mut self.analysis.parts, certain);
        self.analysis.parts.extend(guessed.into_iter().filter_map(
            |Part { text, kind }| match kind {
                PartKind::Command(words) | PartKind::Wrapper(words) | PartKind::Guess(words) => {
                    Some(Part { text, kind: PartKind::Guess(words) })
                }
                _ => None,
            },
        ));
    }
}

/// The text from the next place, past its first character, where a command may start.
fn after_a_separator(text: &str) -> Option<&str> {
    let (mut quote, mut previous, mut characters) = (None, None, text.char_indices());
    while let Some((at, character)) = characters.next() {
        match (quote, character) {
            (Some(closer), _) if closer == character => quote = None,
            (None | Some('"'), '\\') => drop(characters.next()),
            (None, '\'' | '"') => quote = Some(character),
            // An array's items are no commands.
            (None, '(') if previous == Some('=') => quote = Some(')'),
            // The line feed is left to the parser, which reads a here-document's body after it.
            (None, '\n') if at > 0 => return Some(&text[at..]),
            (None, ';' | '&' | '|' | '(' | ')') => return Some(&text[at + 1..]),
            _ => {}
        }
        previous = Some(character);
    }
    None
}
