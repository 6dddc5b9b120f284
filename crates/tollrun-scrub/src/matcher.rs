//! Tests whether one form of a secret starts at one offset of the input.

use std::ops::Range;

use crate::form::{Form, Spelling, hex};
use crate::invisible;

/// The most bytes that may be skipped between two bytes of a secret. Without a limit, an endless
/// escape sequence would make the scrubber hold back output for ever.
const LONGEST_GAP: usize = 512;

/// Base64 and hex may continue on the next line, and nearly every line ends in a character that
/// starts some encoded form. Holding that line back until the next one arrives would stall live
/// output. So a match of fewer bytes than this before a line break is released, unless the line
/// [looks encoded](looks_encoded). The rest of the secret is still replaced.
const SIGNIFICANT_PREFIX: usize = 4;
/// How many characters at the end of a line must look encoded for a short match there to be held
/// back.
pub(crate) const LOOK_BEHIND: usize = 16;

pub(crate) enum Match {
    /// The form does not start here.
    None,
    /// The input ends in what may be the start of the form. It must be held back from this offset.
    Partial(usize),
    /// The form is here, and these bytes must be replaced.
    Full(Range<usize>),
}

/// How the start of the input compares with the next byte or character of a form.
enum Unit {
    /// It matches. For example, `%2F` is three bytes of input for one byte of the form.
    Fits {
        input_bytes: usize,
        form_bytes: usize,
    },
    /// The input ends too early to tell.
    Unfinished,
    Differs,
}

/// What a byte of input can be at one position of a form. The prefilter is built from this.
pub(crate) enum ByteRole {
    /// It cannot be part of a match here.
    None,
    /// The form's own byte.
    Plain,
    /// The start of an escape, or of something that is skipped. Only [`match_at`] can tell more.
    Special,
}

/// Whether a line break has been skipped since the last matching byte. Indentation may follow one.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Spacing {
    WithinLine,
    AfterBreak,
}

/// What `byte` could be if it came after the first `matched` bytes of the form.
pub(crate) fn role_of(form: &Form, matched: usize, byte: u8) -> ByteRole {
    let is_skipped = || {
        break_length(form, &[byte], matched, Spacing::WithinLine) + invisible::length(&[byte]) > 0
    };
    match next_unit(form.spelling, &[byte], &form.bytes[matched..]) {
        Unit::Fits { .. } => ByteRole::Plain,
        Unit::Differs if matched == 0 || !is_skipped() => ByteRole::None,
        Unit::Differs | Unit::Unfinished => ByteRole::Special,
    }
}

/// Compares the input from `start` on with the form, skipping line breaks and invisible bytes.
pub(crate) fn match_at(form: &Form, input: &[u8], start: usize) -> Match {
    let (mut span_start, mut at, mut matched) = (start, start, 0);
    let (mut gap, mut spacing) = (0, Spacing::WithinLine);
    while matched < form.bytes.len() {
        let rest = &input[at..];
        match next_unit(form.spelling, rest, &form.bytes[matched..]) {
            Unit::Fits { input_bytes, form_bytes } => {
                at += input_bytes;
                matched += form_bytes;
                (gap, spacing) = (0, Spacing::WithinLine);
                continue;
            }
            Unit::Unfinished => return Match::Partial(span_start),
            Unit::Differs if matched == 0 => return Match::None,
            Unit::Differs => {}
        }
        // The next byte does not continue the form, so the match goes on only if it can be skipped.
        let line_break = break_length(form, rest, matched, spacing);
        let (is_break, within_reach) = (line_break > 0, &rest[..rest.len().min(LONGEST_GAP + 1)]);
        if line_break > rest.len() {
            return Match::Partial(span_start);
        }
        let skipped = if is_break { line_break } else { invisible::length(within_reach) };
        at += skipped;
        gap += skipped;
        if is_break {
            spacing = Spacing::AfterBreak;
        }
        if skipped == 0 || gap > LONGEST_GAP {
            return Match::None;
        }
        let has_released_a_prefix = span_start > start;
        if is_break
            && matched < SIGNIFICANT_PREFIX
            && (has_released_a_prefix || !looks_encoded(input, start, matched))
        {
            span_start = at;
        }
    }
    Match::Full(span_start..at)
}

/// The length of the white space that an encoder may have inserted here, or 0. It exceeds the
/// input's length if the input ends in what may begin a break, such as the backslash of `\n`.
fn break_length(form: &Form, input: &[u8], matched: usize, spacing: Spacing) -> usize {
    let is_indenting = spacing == Spacing::AfterBreak;
    match (form.spelling, input) {
        (Spelling::Wrapped, [b'\n', ..])
        | (Spelling::Base64 | Spelling::Hex, [b'\r' | b'\n', ..]) => 1,
        // To make a terminal wrap, less and readline print a space and go back. vim prints the next
        // character twice.
        (Spelling::Wrapped, [b' '] | [b' ', b'\r' | 0x08, ..])
        | (Spelling::Base64, [b'\\'] | [b'\\', b'r' | b'n', ..]) => 2,
        (Spelling::Wrapped, [byte, ..]) => (matched > 1 && *byte == form.bytes[matched - 1]).into(),
        (Spelling::Base64, [b' ' | b'\t', ..]) => is_indenting.into(),
        (Spelling::Hex, [b' ' | b'\t', ..]) => (is_indenting || matched.is_multiple_of(2)).into(),
        _ => 0,
    }
}

/// Whether the match and the bytes before it are [`LOOK_BEHIND`] characters of the base64
/// alphabets.
fn looks_encoded(input: &[u8], start: usize, matched: usize) -> bool {
    let before = (start + matched).checked_sub(LOOK_BEHIND).map(|first| &input[first..start]);
    before.is_some_and(|before| {
        before.iter().all(|it| it.is_ascii_alphanumeric() || b"+/-_".contains(it))
    })
}

/// Compares the start of the input with the start of `wanted`, which is what remains of a form.
fn next_unit(spelling: Spelling, input: &[u8], wanted: &[u8]) -> Unit {
    let Some(&byte) = input.first() else { return Unit::Unfinished };
    let escaped = match (spelling, byte) {
        (Spelling::Percent, b'%') => {
            let [high, low] = hex(wanted[0]);
            starts_with_escape(input, &[b'%', high, low], 1)
        }
        (Spelling::Backslash, b'\\') => after_backslash(input, wanted),
        // Inside single quotes, a shell writes a quote as `'\''` or as `'"'"'`.
        (Spelling::Backslash, b'\'') if wanted[0] == byte && wanted.len() > 1 => {
            match starts_with_escape(input, br"'\''", 1) {
                Unit::Differs => starts_with_escape(input, br#"'"'"'"#, 1),
                quoted => quoted,
            }
        }
        _ => Unit::Differs,
    };
    let decoded = match (spelling, byte) {
        (Spelling::Percent, b'+') if wanted[0] == b' ' => b' ',
        (Spelling::Base64, b'-') => b'+',
        (Spelling::Base64, b'_') => b'/',
        (Spelling::Hex, _) => byte.to_ascii_lowercase(),
        _ => byte,
    };
    match escaped {
        Unit::Differs if decoded == wanted[0] => Unit::Fits { input_bytes: 1, form_bytes: 1 },
        escaped => escaped,
    }
}

/// Compares a backslash escape, such as `\n`, `\x2f`, `\057` or `\u002f`, with the start of
/// `wanted`.
fn after_backslash(input: &[u8], wanted: &[u8]) -> Unit {
    let letter = match wanted[0] {
        b'\n' => Some(b'n'),
        b'\r' => Some(b'r'),
        b'\t' => Some(b't'),
        0x08 => Some(b'b'),
        0x0c => Some(b'f'),
        byte => (byte == b' ' || byte.is_ascii_punctuation()).then_some(byte),
    };
    match input.get(1) {
        None => return Unit::Unfinished,
        Some(b'u') => {}
        Some(b'x') => {
            return starts_with_escape(input, [*br"\x", hex(wanted[0])].as_flattened(), 1);
        }
        Some(b'0'..=b'3') => {
            let [high, middle, low] = [6, 3, 0].map(|shift| b'0' + (wanted[0] >> shift & 7));
            return starts_with_escape(input, &[b'\\', high, middle, low], 1);
        }
        next => {
            return if next.copied() == letter {
                Unit::Fits { input_bytes: 2, form_bytes: 1 }
            } else {
                Unit::Differs
            };
        }
    }
    // JSON's `\u` escapes stand for UTF-16 units, so one character takes one or two of them.
    let valid = wanted[..wanted.len().min(4)].utf8_chunks().next().map(|chunk| chunk.valid());
    let Some(character) = valid.and_then(|text| text.chars().next()) else { return Unit::Differs };
    let mut spelling = [0; 12];
    let mut length = 0;
    for unit in character.encode_utf16(&mut [0; 2]) {
        let [[a, b], [c, d]] = unit.to_be_bytes().map(hex);
        spelling[length..][..6].copy_from_slice(&[b'\\', b'u', a, b, c, d]);
        length += 6;
    }
    starts_with_escape(input, &spelling[..length], character.len_utf8())
}

/// Whether the input starts with `spelling`, in either case, which stands for `form_bytes` bytes.
fn starts_with_escape(input: &[u8], spelling: &[u8], form_bytes: usize) -> Unit {
    let common = spelling.len().min(input.len());
    if !input[..common].eq_ignore_ascii_case(&spelling[..common]) {
        Unit::Differs
    } else if common < spelling.len() {
        Unit::Unfinished
    } else {
        Unit::Fits { input_bytes: common, form_bytes }
    }
}
