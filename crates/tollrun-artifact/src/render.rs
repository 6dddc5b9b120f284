//! Turns output into plain text.
//!
//! No state passes from line to line. So a stray escape byte in binary output hides at most the
//! rest of its line, and any line can be rendered without those before it.

use std::mem;

pub(crate) const ESCAPE: u8 = 0x1b;
pub(crate) const MAX_UTF8_BYTES: usize = 4;

/// Renders output that arrives in pieces.
#[derive(Default)]
pub(crate) struct Renderer {
    /// The parser for escape sequences. It is only there after one that [`after_control_sequence`]
    /// cannot skip.
    parser: Option<Box<vte::Parser>>,
    screen: Screen,
    /// The start of a character whose other bytes have not arrived.
    partial: Vec<u8>,
}

pub(crate) fn render(bytes: &[u8]) -> String {
    let mut renderer = Renderer::default();
    renderer.push(bytes);
    renderer.finish()
}

impl Renderer {
    pub(crate) fn push(&mut self, mut bytes: &[u8]) {
        while let Some(feed) = memchr::memchr(b'\n', bytes) {
            self.push_within_line(&bytes[..feed]);
            self.end_character();
            self.screen.end_line();
            self.parser = None;
            bytes = &bytes[feed + 1..];
        }
        self.push_within_line(bytes);
    }

    pub(crate) fn finish(mut self) -> String {
        self.end_character();
        self.screen.text
    }

    /// What has been rendered and not taken.
    pub(crate) fn text(&self) -> &str {
        &self.screen.text
    }

    /// Where the current line starts in [`text`](Self::text). A carriage return could still erase
    /// it.
    pub(crate) fn line_start(&self) -> usize {
        self.screen.line_start
    }

    /// Removes and returns the text before `end`, which must be a character boundary.
    pub(crate) fn take(&mut self, end: usize) -> String {
        self.screen.line_start = self.screen.line_start.saturating_sub(end);
        let rest = self.screen.text.split_off(end);
        mem::replace(&mut self.screen.text, rest)
    }

    /// Like [`take`](Self::take), but drops the text, which saves an allocation.
    pub(crate) fn discard(&mut self, end: usize) {
        self.screen.line_start = self.screen.line_start.saturating_sub(end);
        self.screen.text.drain(..end);
    }

    /// How often a carriage return has erased a line.
    pub(crate) fn rewrites(&self) -> u64 {
        self.screen.rewrites
    }

    /// Whether the next bytes may belong to an escape sequence that has started.
    pub(crate) fn may_be_in_a_sequence(&self) -> bool {
        self.parser.is_some()
    }

    /// Whether plain bytes that came now could neither belong to a sequence nor erase the line.
    pub(crate) fn would_just_add_plain_text(&self) -> bool {
        !self.may_be_in_a_sequence() && !self.screen.after_carriage_return
    }

    /// Holds back an incomplete character, because vte loses text after one that arrives in pieces.
    fn push_within_line(&mut self, bytes: &[u8]) {
        let joined: Vec<u8>;
        let mut bytes = bytes;
        if !self.partial.is_empty() {
            joined = [&self.partial, bytes].concat();
            bytes = &joined;
        }
        let (whole, partial) = bytes.split_at(start_of_partial_character(bytes));
        partial.clone_into(&mut self.partial);
        self.show(whole);
    }

    fn end_character(&mut self) {
        let partial = mem::take(&mut self.partial);
        self.show(&partial);
    }

    /// An ESC ends any sequence before it, so what lies between two can be read by itself.
    fn show(&mut self, bytes: &[u8]) {
        let mut start = 0;
        for escape in memchr::memchr_iter(ESCAPE, bytes) {
            self.show_up_to_next_escape(&bytes[start..escape]);
            start = escape;
        }
        self.show_up_to_next_escape(&bytes[start..]);
    }

    fn show_up_to_next_escape(&mut self, mut bytes: &[u8]) {
        use vte::Perform;

        if let Some(rest) = after_control_sequence(bytes) {
            (self.parser, bytes) = (None, rest);
        } else if bytes.first() == Some(&ESCAPE) {
            self.parser.get_or_insert_default();
        }
        if self.parser.is_none()
            && is_plain(bytes)
            && let Ok(text) = str::from_utf8(bytes)
        {
            return self.screen.show(text);
        }
        let text = String::from_utf8_lossy(bytes);
        match &mut self.parser {
            Some(parser) => parser.advance(&mut self.screen, text.as_bytes()),
            None => text.chars().for_each(|character| self.screen.print(character)),
        }
    }
}

/// What follows the control sequence, such as a colour code, that these bytes start with. Nearly
/// all escape sequences are of this kind, and skipping one is much faster than parsing it.
fn after_control_sequence(bytes: &[u8]) -> Option<&[u8]> {
    let sequence = bytes.strip_prefix(&[ESCAPE, b'['])?;
    let last = sequence.iter().position(|byte| !(b' '..=b'?').contains(byte))?;
    (b'@'..=b'~').contains(&sequence[last]).then(|| &sequence[last + 1..])
}

/// Whether rendering would leave these bytes as they are.
pub(crate) fn is_plain(bytes: &[u8]) -> bool {
    if is_printable_ascii(bytes) {
        return true;
    }
    // The C1 control characters are 0xc2 followed by 0x80 to 0x9f.
    let is_c1 = |at: usize| bytes.get(at + 1).is_some_and(|&next| next < 0xa0);
    !any(bytes, |byte| byte.is_ascii_control() & !is_layout(byte))
        && str::from_utf8(bytes).is_ok()
        && !memchr::memchr_iter(0xc2, bytes).any(is_c1)
}

/// Tabs and line feeds count as printable.
pub(crate) fn is_printable_ascii(bytes: &[u8]) -> bool {
    // Subtraction wraps around. So counted from the tab, the bytes below it and those above `~` are the highest, and
    // counted from the byte after the line feed, the other control characters are the lowest. One vector instruction
    // takes a maximum or a minimum, which makes this about twice as fast as a test of each byte.
    const AFTER_LINE_FEED: u8 = b'\n' + 1;
    let (highest, lowest) = bytes.iter().fold((0, u8::MAX), |(highest, lowest), byte| {
        (byte.wrapping_sub(b'\t').max(highest), byte.wrapping_sub(AFTER_LINE_FEED).min(lowest))
    });
    highest <= b'~' - b'\t' && lowest >= b' ' - AFTER_LINE_FEED
}

fn is_layout(byte: u8) -> bool {
    byte.wrapping_sub(b'\t') < 2
}

/// Like `Iterator::any`, but without an early exit, so that the compiler can use vector
/// instructions.
fn any(bytes: &[u8], test: impl Fn(u8) -> bool) -> bool {
    bytes.iter().fold(0, |found, &byte| found | u8::from(test(byte))) != 0
}

/// Where an incomplete UTF-8 character at the end starts, or the length if there is none.
pub(crate) fn start_of_partial_character(bytes: &[u8]) -> usize {
    let is_partial = |&start: &usize| {
        str::from_utf8(&bytes[start..])
            .is_err_and(|error| error.valid_up_to() == 0 && error.error_len().is_none())
    };
    (bytes.len().saturating_sub(MAX_UTF8_BYTES - 1)..bytes.len())
        .find(is_partial)
        .unwrap_or(bytes.len())
}

/// What is left once escape sequences are gone.
#[derive(Default)]
struct Screen {
    text: String,
    line_start: usize,
    /// A carriage return erases the line only if text follows it, so CRLF loses nothing.
    after_carriage_return: bool,
    rewrites: u64,
}

impl Screen {
    fn show(&mut self, text: &str) {
        if !text.is_empty() {
            self.erase_line_if_rewritten();
            self.text.push_str(text);
        }
    }

    fn erase_line_if_rewritten(&mut self) {
        if mem::take(&mut self.after_carriage_return) {
            self.text.truncate(self.line_start);
            self.rewrites += 1;
        }
    }

    fn end_line(&mut self) {
        self.text.push('\n');
        (self.line_start, self.after_carriage_return) = (self.text.len(), false);
    }
}

impl vte::Perform for Screen {
    fn print(&mut self, character: char) {
        match character {
            '\r' => self.after_carriage_return = true,
            // NUL separates names in `find -print0`, so it must leave a mark.
            '\0' => self.show("\u{fffd}"),
            _ if character.is_control() && character != '\t' => {}
            _ => {
                self.erase_line_if_rewritten();
                self.text.push(character);
            }
        }
    }

    fn execute(&mut self, control: u8) {
        self.print(control.into());
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// The parts of each kind of sequence, and what can break one off.
    const PARTS: &[u8] =
        b"\x1b \x1b[ \x1b[ \x1b] \x1bP \x1b_ \x1b( \\ 1 ; : ? ! m m K ~ \x07 \x18 \x7f \
        \r \n \t \xc3\xa9 \xe2\x82 \xc2\x9c \xe2\x9c\x93 text";

    #[test]
    fn each_byte_is_printable_or_not_wherever_it_stands() {
        for (byte, place) in (0..=u8::MAX).flat_map(|byte| [0, 70, 199].map(|place| (byte, place)))
        {
            let mut bytes = [b'a'; 200];
            bytes[place] = byte;
            let expected = matches!(byte, b'\t' | b'\n' | b' '..=b'~');
            assert_eq!(is_printable_ascii(&bytes), expected, "{byte} at {place}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::with_cases(5000)
        })]

        #[test]
        fn no_short_cut_differs_from_the_parser(
            parts in prop::collection::vec(prop::sample::select(PARTS.split(|&it| it == b' ').collect::<Vec<_>>()), 0..30),
            piece in prop_oneof![1..8_usize, Just(usize::MAX)],
        ) {
            let (bytes, mut expected) = (parts.concat(), Screen::default());
            for line in String::from_utf8_lossy(&bytes).split('\n') {
                vte::Parser::new().advance(&mut expected, line.as_bytes());
                expected.end_line();
            }
            let mut renderer = Renderer::default();
            bytes.chunks(piece).for_each(|piece| renderer.push(piece));
            prop_assert_eq!(renderer.finish() + "\n", expected.text);
        }
    }
}
