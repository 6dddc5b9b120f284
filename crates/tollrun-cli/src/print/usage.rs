//! What clap has to say: help, the version, or what is wrong with the command line.

use std::env;

use clap::Parser;
use clap::error::{ContextKind, ContextValue, ErrorKind};
use tollrun::Stream;

use super::text::visible;
use crate::process::{exit_status, stdio};

/// Prints clap's message, and returns the exit status. clap quotes arguments unescaped, so they are
/// escaped here.
pub(crate) fn print<Cli: Parser>(mut error: clap::Error) -> u8 {
    let arguments: Vec<String> =
        env::args_os().map(|it| it.to_string_lossy().into_owned()).collect();
    if let Some(line) = line_that_was_meant::<Cli>(&error, &arguments) {
        let tip = format!("to run that, write: {line}");
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    }
    // The arguments are escaped before rendering. Afterwards, a line break in one could not be told
    // from clap's own.
    let quoted: Vec<_> = error.context().map(|(kind, value)| (kind, value.clone())).collect();
    for (kind, value) in quoted {
        let shown = match value {
            ContextValue::String(text) => ContextValue::String(visible(&text)),
            ContextValue::StyledStrs(tips) => ContextValue::StyledStrs(
                tips.iter().map(|tip| visible(&tip.to_string()).into()).collect(),
            ),
            _ => continue,
        };
        error.insert(kind, shown);
    }
    let lines: Vec<String> = error.render().to_string().split('\n').map(visible).collect();
    let stream = if error.use_stderr() { Stream::Stderr } else { Stream::Stdout };
    match stdio::write_now(stream, lines.join("\n").as_bytes()) {
        Ok(()) if !error.use_stderr() => 0,
        _ => exit_status::FAILED,
    }
}

/// Mends a line such as `tollrun run ls -l`, whose command lacks the `--` or `-c` before it.
fn line_that_was_meant<Cli: Parser>(error: &clap::Error, arguments: &[String]) -> Option<String> {
    let Some(ContextValue::String(stray)) = error.get(ContextKind::InvalidArg) else { return None };
    let verb = arguments.iter().position(|it| it == "run" || it == "check")?;
    // The same word may come earlier as a flag's value, so the place is the first that mends the line.
    let start = (verb + 1..arguments.len()).find(|&at| {
        let mended = [&arguments[..at], &["--".to_owned()], &arguments[at..]].concat();
        arguments[at] == *stray && Cli::try_parse_from(mended).is_ok()
    })?;
    let (flags, command) = (&arguments[1..start], &arguments[start..]);
    if error.kind() != ErrorKind::UnknownArgument || stray.starts_with('-') {
        return None;
    }
    let separator = if command.len() == 1 && stray.contains(' ') { "-c" } else { "--" };
    let words = flags.iter().map(|it| quoted(it)).chain([separator.to_owned()]);
    Some(format!(
        "tollrun {}",
        words.chain(command.iter().map(|it| quoted(it))).collect::<Vec<_>>().join(" ")
    ))
}

fn quoted(word: &str) -> String {
    let is_plain = |it: char| it.is_ascii_alphanumeric() || "-_./=:,@+".contains(it);
    if !word.is_empty() && word.chars().all(is_plain) {
        return word.to_owned();
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}
