//! Recognizes control characters and terminal escape sequences.
//!
//! They vanish when output is rendered as plain text. A secret with a colour code in its middle
//! would then be readable, so the matcher skips them.

const ESCAPE: u8 = 0x1b;
const BELL: u8 = 0x07;
const CANCEL: u8 = 0x18;
const SUBSTITUTE: u8 = 0x1a;

/// The length of the control character or escape sequence that `input` starts with, or 0 if it
/// starts with neither. If the input ends inside a sequence, the length is that of the whole input.
pub(crate) fn length(input: &[u8]) -> usize {
    match input {
        [ESCAPE, rest @ ..] => 1 + sequence(rest),
        // The C1 control characters, U+0080 to U+009F, in UTF-8.
        [0xc2, 0x80..=0x9f, ..] => 2,
        [0xc2] => 1,
        [byte, ..] if byte.is_ascii_control() && !b"\0\t\n".contains(byte) => 1,
        _ => 0,
    }
}

/// The length of an escape sequence after its ESC, by the rules of DEC's terminals, which others
/// copy.
fn sequence(input: &[u8]) -> usize {
    // The byte after ESC decides what kind of sequence this is, and so which byte ends it.
    let mut ends: Option<fn(u8) -> bool> = None;
    for (index, &byte) in input.iter().enumerate() {
        match (byte, ends) {
            (ESCAPE | b'\n', _) => return index,
            (CANCEL | SUBSTITUTE, _) => return index + 1,
            (_, Some(ends)) if ends(byte) => return index + 1,
            (b'[', None) => ends = Some(|byte| matches!(byte, b'@'..=b'~')),
            (b']', None) => ends = Some(|byte| byte == BELL),
            (b'P' | b'X' | b'^' | b'_', None) => ends = Some(|_| false),
            (b' '..=b'/', None) => ends = Some(|byte| matches!(byte, b'0'..=b'~')),
            (b'0'..=b'~', None) => return index + 1,
            _ => {}
        }
    }
    input.len()
}
