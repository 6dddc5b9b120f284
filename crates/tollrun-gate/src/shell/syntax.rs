//! The shell's keywords, operators, word boundaries and variable names.

/// The keywords that can simply be skipped, since only a command or nothing can follow them.
pub(super) const PLAIN_KEYWORDS: [&str; 12] =
    ["if", "then", "elif", "else", "fi", "while", "until", "do", "done", "{", "}", "!"];

/// Each two characters that are neighbours in an operator.
const OPERATOR_PAIRS: [&str; 17] = [
    "((", "))", "&&", "||", "|&", ";;", ";&", "&>", "<<", "<-", "<&", "<>", "<(", ">>", ">&", ">|",
    ">(",
];

/// A shell removes this before it divides the text into words and operators, unless it is quoted.
pub(super) const LINE_CONTINUATION: &str = "\\\n";

/// Whether these two characters would belong to one word or one operator if nothing stood between them.
pub(super) fn form_one_token(first: char, second: char) -> bool {
    !ends_a_word(first) && !ends_a_word(second)
        || OPERATOR_PAIRS.iter().any(|pair| pair.chars().eq([first, second]))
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
