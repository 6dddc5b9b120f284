//! Escapes text that a user or a command chose, so that it cannot control the terminal that shows
//! it.

use std::fmt::Write;

use serde::Serialize;
use tollrun::completion::is_unsafe_to_display;
pub(crate) use tollrun::completion::visible;

/// One line of JSON. It escapes more than JSON has to, and reads back the same.
pub(crate) fn json_line(value: &impl Serialize) -> serde_json::Result<String> {
    let mut line = String::new();
    for character in serde_json::to_string(value)?.chars() {
        if !is_unsafe_to_display(character) {
            line.push(character);
            continue;
        }
        for unit in character.encode_utf16(&mut [0; 2]) {
            write!(line, "\\u{unit:04x}").unwrap_or_default();
        }
    }
    Ok(line + "\n")
}
