//! The shell's keywords, operators, word boundaries and variable names.

/// The keywords that can simply be skipped, since only a command or nothing can follow them.
pub(super) const PLAIN_KEYWORDS: [&str; 12] =
    ["if", "then", "elif", "else", "fi", "while", "until", "do", "done", "{", "}", "!"];

/// Each two characters that are neighbours in an operator.
const OPERATOR_PAIRS: [&str; 17] = [
    "((", "))", "&&", "||", "|&", ";;", ";&", "&>", "<<", "<-", "<&", "<>", "<(", ">>", ">&", ">|",
    ">(",
];

/// Whether a backslash and a line feed stand inside an operator. A shell removes them first, and so reads one
/// operator where the parser would read two. Quotes are ignored, which can only make more text opaque.
pub(super) fn splits_an_operator(text: &str) -> bool {
    let lines = text.split("\\\n").filter(|it| !it.is_empty());
    lines.clone().zip(lines.skip(1)).any(|(line, next)| {
        OPERATOR_PAIRS.iter().any(|pair| line.ends_with(&pair[..1]) && next.starts_with(&pair[1..]))
    })
}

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
