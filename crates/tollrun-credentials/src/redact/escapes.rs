//! How common libraries escape a text. They differ in which characters they escape, and in the case of hex digits.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

/// All but the characters that RFC 3986 calls unreserved.
const RESERVED: AsciiSet = NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// That, and what is escaped by Python's `quote`, JavaScript's `encodeURIComponent`, an HTML form and PHP's `urlencode`.
static ESCAPED_IN_A_URL: [AsciiSet; 5] = [
    RESERVED,
    RESERVED.remove(b'/'),
    RESERVED.remove(b'!').remove(b'*').remove(b'\'').remove(b'(').remove(b')'),
    RESERVED.remove(b'*').add(b'~'),
    RESERVED.add(b'~'),
];

/// The characters that are written as `\u00XX` by most libraries, by Go's, by Gson and by .NET's.
const ESCAPED_IN_JSON: [&str; 4] = ["", "<>&", "<>&='", "<>&'+`\""];

pub(super) fn in_a_url(text: &str) -> impl Iterator<Item = String> {
    ESCAPED_IN_A_URL.iter().flat_map(move |escaped| {
        let pieces = percent_encode(text.as_bytes(), escaped);
        let in_lower_case =
            |it: &str| if it.starts_with('%') { it.to_lowercase() } else { it.to_owned() };
        let forms: [String; 2] = [pieces.clone().collect(), pieces.map(in_lower_case).collect()];
        // A form has a plus for each space.
        forms.into_iter().flat_map(|form| [form.replace("%20", "+"), form])
    })
}

pub(super) fn in_json(text: &str) -> impl Iterator<Item = String> {
    let escape = move |escaped: &str, is_ascii_only: bool, in_hex: fn(&u16) -> String| {
        let write = |character: char| match character {
            _ if escaped.contains(character) || is_ascii_only && !character.is_ascii() => {
                character.encode_utf16(&mut [0; 2]).iter().map(in_hex).collect()
            }
            '"' | '\\' => format!("\\{character}"),
            _ => character.to_string(),
        };
        text.chars().map(write).collect::<String>()
    };
    let in_hex: [fn(&u16) -> String; 2] =
        [|it| format!("\\u{it:04x}"), |it| format!("\\u{it:04X}")];
    // Python, PHP and .NET write only ASCII.
    let styles = ESCAPED_IN_JSON.into_iter().flat_map(|it| [(it, false), (it, true)]);
    // That makes no difference to a text that is ASCII already.
    let styles = styles.filter(|&(_, is_ascii_only)| !(is_ascii_only && text.is_ascii()));
    let forms = styles.flat_map(move |(escaped, is_ascii_only)| {
        in_hex.map(|in_hex| escape(escaped, is_ascii_only, in_hex))
    });
    // PHP also escapes a slash.
    forms.flat_map(|form| [form.replace('/', "\\/"), form])
}
