//! Escaping of the characters that could mislead someone who reads text on a terminal.

/// Makes text that a user or a command chose safe to show, on one line: control characters, and
/// those that hide or reorder text, become escapes such as `\u{202e}`.
pub fn visible(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if is_unsafe_to_display(character) {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// Whether a character can control a terminal, reorder the text around it, or hide text. These are
/// the characters that [`visible`] escapes. Use this to escape them in another syntax, such as
/// JSON.
pub fn is_unsafe_to_display(character: char) -> bool {
    let reorders = matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let hides = matches!(character, '\u{ad}' | '\u{200b}' | '\u{2060}'..='\u{2064}' | '\u{feff}' | '\u{e0000}'..='\u{e007f}');
    character.is_control() || reorders || hides
}

/// The earlier name of [`is_unsafe_to_display`].
#[deprecated(note = "renamed to `is_unsafe_to_display`")]
pub fn steers(character: char) -> bool {
    is_unsafe_to_display(character)
}
