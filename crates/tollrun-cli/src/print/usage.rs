//! What clap has to say: help, the version, or what is wrong with the command line.

use clap::error::ContextValue;
use tollrun::Stream;

use super::text::visible;
use crate::process::{exit_status, stdio};

/// Prints clap's message, and returns the exit status. clap quotes arguments unescaped, so they are
/// escaped here.
pub(crate) fn print(mut error: clap::Error) -> u8 {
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
