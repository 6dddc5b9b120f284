//! The forms of a secret: the byte strings to look for, one for each way that it may be encoded.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

/// The shortest value that can be a secret. A shorter one would also match ordinary output.
pub(crate) const FEWEST_CHARACTERS: usize = 8;
const HEX_DIGITS: &[u8; 16] = b"0123456789abcdef";

/// One byte string to look for, such as the value itself or its hexadecimal digits.
#[derive(Clone)]
pub(crate) struct Form {
    pub(crate) spelling: Spelling,
    pub(crate) bytes: Vec<u8>,
}

/// Which variations of a form's bytes also count as a match.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Spelling {
    /// No encoding.
    Exact,
    /// No encoding, but a program has broken it over the rows of a terminal.
    Wrapped,
    /// Any byte may be percent-encoded, as in `%2F`, and a space may be `+`. Each byte is optional
    /// on its own, because encoders differ in which bytes they leave alone.
    Percent,
    /// Any byte may be escaped as in JSON, or quoted as shells do.
    Backslash,
    /// The standard or the URL-safe alphabet, wrapped into lines of any length.
    Base64,
    /// Upper or lower case, wrapped into lines, and with or without spaces between bytes.
    Hex,
}

/// Every form of one value.
pub(crate) fn all_of(value: &[u8]) -> Vec<Form> {
    let texts =
        [Spelling::Exact, Spelling::Percent, Spelling::Backslash].map(|it| (it, value.to_vec()));
    let digits = (Spelling::Hex, value.iter().copied().flat_map(hex).collect());
    // `base64_within` leaves out the characters at the edges. The two most common inputs, the value
    // alone and the value with `echo`'s line feed, are therefore also matched whole.
    let whole = [&b""[..], b"\n"].map(|end| STANDARD.encode([value, end].concat()).into_bytes());
    let base64 = (0..3).map(|offset| base64_within(value, offset)).chain(whole);
    let all = texts.into_iter().chain([digits]).chain(base64.map(|it| (Spelling::Base64, it)));
    // The lines of a private key are often shown apart, joined or indented, so each is a form too.
    let lines = value.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
    let lines = lines.filter(|line| (FEWEST_CHARACTERS..value.len()).contains(&line.len()));
    let all = all.chain(lines.map(|line| (Spelling::Exact, line.to_vec())));
    all.map(|(spelling, bytes)| Form { spelling, bytes }).collect()
}

/// The base64 of a value that is embedded in longer data, `offset` bytes into a group of three.
///
/// Base64 turns three bytes into four characters, so a value has three encodings, depending on
/// where it starts. The characters at its edges also depend on the neighbouring bytes, and are left
/// out.
fn base64_within(value: &[u8], offset: usize) -> Vec<u8> {
    let encoded = STANDARD.encode([&vec![0; offset], value].concat());
    encoded.as_bytes()[(offset * 8).div_ceil(6)..(offset + value.len()) * 8 / 6].to_vec()
}

pub(crate) fn hex(byte: u8) -> [u8; 2] {
    [byte >> 4, byte & 15].map(|digit| HEX_DIGITS[usize::from(digit)])
}
