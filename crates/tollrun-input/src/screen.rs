//! What a terminal shows, and what it answers. The `vt100` crate does the emulation.

use std::{fmt, mem};

use tollrun_completion::TerminalSize;

/// The emulator does not follow these, so they are always undone: reports of focus, two ways of reporting
/// keys, not wrapping, line drawing, and a scrolling region. The last moves the cursor, which is put back.
const OTHER_MODES_OFF: &str = "\x1b[?1004l\x1b[>4m\x1b[=0u\x1b[?7h\x1b(B\x1b7\x1b[r\x1b8";

/// A terminal's screen. It keeps no lines that have scrolled off, so its memory depends only on its size.
pub struct Screen {
    parser: vt100::Parser<Answers>,
    numbers: NumberLimit,
}

impl Screen {
    /// An empty screen.
    pub fn new(size: TerminalSize) -> Self {
        let parser =
            vt100::Parser::new_with_callbacks(size.rows(), size.columns(), 0, Answers::default());
        Self { parser, numbers: NumberLimit::Outside }
    }

    /// Takes the next bytes of output, and gives the answers to the questions in them.
    pub fn push(&mut self, bytes: &[u8]) -> Vec<u8> {
        let passed: Vec<u8> = bytes.iter().copied().filter(|&it| self.numbers.passes(it)).collect();
        self.parser.process(&passed);
        mem::take(&mut self.parser.callbacks_mut().0).into()
    }

    /// Its rows as plain text, without the blanks at the end of each and the empty ones at the bottom.
    pub fn text(&self) -> String {
        let rows = self.parser.screen().rows(0, self.size().columns().get());
        let text = rows.map(|row| row.trim_end().to_owned() + "\n").collect::<String>();
        match text.trim_end() {
            "" => String::new(),
            text => format!("{text}\n"),
        }
    }

    /// Whether a program has taken the whole screen over, as editors and pagers do.
    pub fn is_full_screen(&self) -> bool {
        self.parser.screen().alternate_screen()
    }

    /// What makes a real terminal look and behave like this one.
    pub fn redraw_sequence(&self) -> String {
        let enter = if self.is_full_screen() { "\x1b[?1049h" } else { "" };
        enter.to_owned() + &self.parser.screen().state_formatted()
    }

    /// What brings a real terminal back to its usual modes, after it has had the same output as this one.
    pub fn reset_sequence(&self) -> String {
        let (now, usual) = (self.parser.screen(), vt100::Parser::default());
        let is_plain = now.attributes_formatted() == usual.screen().attributes_formatted();
        let undo = [
            (self.is_full_screen(), "\x1b[?1049l"),
            (now.hide_cursor(), "\x1b[?25h"),
            (!is_plain, "\x1b[m"),
        ];
        let undo = undo.into_iter().filter_map(|(is_needed, text)| is_needed.then_some(text));
        undo.collect::<String>() + &usual.screen().input_mode_diff(now) + OTHER_MODES_OFF
    }

    pub(crate) fn size(&self) -> TerminalSize {
        let (rows, columns) = self.parser.screen().size();
        TerminalSize::nearest(columns.get(), rows.get())
    }

    pub(crate) fn resize(&mut self, size: TerminalSize) {
        self.parser.set_size(size.rows(), size.columns());
    }

    pub(crate) fn is_application_mode(&self) -> bool {
        self.parser.screen().application_cursor()
    }
}

impl fmt::Debug for Screen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Screen").field("size", &self.size()).finish_non_exhaustive()
    }
}

/// Answers as xterm does. No answer repeats text that a program has supplied, such as a window's title.
#[derive(Default)]
struct Answers(String);

impl vt100::Callbacks for Answers {
    fn unhandled_csi(
        &mut self,
        screen: &mut vt100::Screen,
        marker: Option<u8>,
        _: Option<u8>,
        parameters: &[&[u16]],
        function: char,
    ) {
        let ((rows, columns), (row, column)) = (screen.size(), screen.cursor_position());
        let first = parameters.first().and_then(|it| it.first()).copied().unwrap_or(0);
        let answer = match (marker, first, function) {
            // The terminal's status, and the cursor's position.
            (None, 5, 'n') => "\x1b[0n".to_owned(),
            (None, 6, 'n') => format!("\x1b[{};{}R", row + 1, (column + 1).min(columns.get())),
            // The terminal's model, and its version.
            (None, 0, 'c') => "\x1b[?1;2c".to_owned(),
            (Some(b'>'), 0, 'c') => "\x1b[>0;0;0c".to_owned(),
            // The size in characters.
            (None, 18, 't') => format!("\x1b[8;{rows};{columns}t"),
            _ => return,
        };
        self.0 += &answer;
    }

    fn unhandled_osc(&mut self, _: &mut vt100::Screen, parameters: &[&[u8]]) {
        // The colours of the text and of the background.
        self.0 += match parameters {
            [b"10", b"?"] => "\x1b]10;rgb:ffff/ffff/ffff\x1b\\",
            [b"11", b"?"] => "\x1b]11;rgb:0000/0000/0000\x1b\\",
            _ => "",
        };
    }
}

/// Drops the digits of a count past the third. No screen is that wide, and the eight bytes `ESC [ 65535 b`
/// would have the emulator print as many characters.
#[derive(Clone, Copy)]
enum NumberLimit {
    Outside,
    AfterEscape,
    /// In a control sequence, after so many digits.
    Inside(u8),
}

impl NumberLimit {
    fn passes(&mut self, byte: u8) -> bool {
        *self = match (*self, byte) {
            (_, 0x1b) => Self::AfterEscape,
            // A control character does not end a sequence.
            (state, ..0x20 | 0x7f..) => state,
            (Self::AfterEscape, b'[') | (Self::Inside(_), b';' | b':') => Self::Inside(0),
            (Self::Inside(3), b'0'..=b'9') => return false,
            (Self::Inside(digits), b'0'..=b'9') => Self::Inside(digits + 1),
            _ => Self::Outside,
        };
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_huge_count_is_cut_and_a_private_mode_is_not() {
        let mut screen = Screen::new(TerminalSize::default());
        screen.push(b"\x1b[?1049hx\x1b[655");
        screen.push(b"35b 12345");
        assert!(screen.is_full_screen() && screen.text().ends_with(" 12345\n"));
        assert_eq!(screen.text().matches('x').count(), 1 + 655);
    }

    #[test]
    fn a_reset_undoes_what_was_set() {
        let mut screen = Screen::new(TerminalSize::default());
        screen.push(b"\x1b[1mbold\x1b[m");
        assert_eq!(screen.reset_sequence(), OTHER_MODES_OFF);
        screen.push(b"\x1b[?1049h\x1b[?25l\x1b[?1h\x1b[?2004h\x1b[?1000h\x1b[31m");
        screen.push(screen.reset_sequence().as_bytes());
        assert_eq!(
            (screen.reset_sequence().as_str(), screen.text().as_str()),
            (OTHER_MODES_OFF, "bold\n")
        );
    }

    #[test]
    fn no_output_at_any_size_causes_a_panic() {
        const PIECES: [&str; 20] = [
            "\x1b[", "\x1b[", "\x1b", "2", "999", ";", "@", "P", "L", "r", "H", "X", "b", "7", "8",
            "字", "\u{301}", "\r\n", "\t\x08", "?1049h",
        ];
        let (mut screen, mut state) = (Screen::new(TerminalSize::nearest(2, 2)), 1_u32);
        for round in 0..100_000_u32 {
            state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            let [a, b, ..] = state.to_be_bytes();
            screen.push(PIECES[usize::from(a) % PIECES.len()].as_bytes());
            if round % 100 == 0 {
                screen.resize(TerminalSize::nearest((a % 7).into(), (b % 5).into()));
                assert!(screen.text().lines().count() <= screen.size().rows().get().into());
                screen.redraw_sequence();
            }
        }
    }
}
