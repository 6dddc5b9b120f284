//! The shell's keywords, word boundaries and variable names.

/// The keywords that can simply be skipped, since only a command or nothing can follow them.
pub(super) const PLAIN_KEYWORDS: [&str; 12] =
    ["if", "then", "elif", "else", "fi", "while", "until", "do", "done", "{", "}", "!"];

pub(super) fn ends_a_word(character: char) -> bool {
    matches!(character, ' ' | '\t' | '\n' | ';' | '&' | '|' | '(' | ')' | '<' | '>')
}

pub(super) fn is_keyword(text: &str) -> bool {
    PLAIN_KEYWORDS.contains(&text) || ["for", "case", "esac"].contains(&text)
}

/// The length of the variable's name that `text` starts with.
pub(super) fn name_length(text: &str) -> usize {
    let length = text.bytes().take_while(|it| it.is_ascii_alphanumeric() || *it == b'_').count();
    if text.starts_with(|it: char| it.is_ascii_digit()) { 0 } else { length }
}
