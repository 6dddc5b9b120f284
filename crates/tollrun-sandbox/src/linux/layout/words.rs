//! Finds the paths that a command or its output names, roughly. A wrong guess only costs a look at a file.

use std::path::{Component, Path, PathBuf};

use tollrun_request::Command;

/// The command's text, split wherever a path is likely to end.
pub(super) fn of(command: &Command) -> impl Iterator<Item = &str> {
    let texts: Vec<&str> = match command {
        Command::Shell(text) => vec![text],
        Command::Argv(words) => words.iter().filter_map(|word| word.to_str()).collect(),
        _ => Vec::new(),
    };
    texts.into_iter().flat_map(of_text)
}

pub(crate) fn of_text(text: &str) -> impl Iterator<Item = &str> {
    let ends_a_path =
        |it: char| it.is_whitespace() || it.is_control() || "\"'`‘’“”=:;,&|<>()".contains(it);
    text.split(ends_a_path).filter(|word| !word.is_empty())
}

/// The words that are paths in `/tmp`.
pub(crate) fn temporary_files<'a>(
    words: impl Iterator<Item = &'a str>,
) -> impl Iterator<Item = PathBuf> {
    let paths = words.filter(|word| word.starts_with("/tmp/")).map(Path::new);
    let plain = paths.filter(|path| !path.components().any(|it| it == Component::ParentDir));
    plain.map(|path| path.components().collect())
}
