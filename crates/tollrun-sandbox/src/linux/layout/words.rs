//! Finds the paths that a command names, roughly. A wrong guess only costs a look at a file.

use tollrun_request::Command;

/// The command's text, split wherever a path is likely to end.
pub(super) fn of(command: &Command) -> impl Iterator<Item = &str> {
    let texts: Vec<&str> = match command {
        Command::Shell(text) => vec![text],
        Command::Argv(words) => words.iter().filter_map(|word| word.to_str()).collect(),
        _ => Vec::new(),
    };
    let ends_a_path = |it: char| it.is_whitespace() || "\"'`=:;,&|<>()".contains(it);
    texts.into_iter().flat_map(move |text| text.split(ends_a_path)).filter(|word| !word.is_empty())
}
