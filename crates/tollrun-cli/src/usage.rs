//! What clap has to say: help, the version, or what is wrong with the command line.

use clap::error::ContextValue;
use tollrun::Stream;

use crate::text::visible;
use crate::{status, stdio};

/// Gives the exit status. clap quotes arguments as they are, so they are made visible here.
pub(crate) fn print(mut error: clap::Error) -> u8 {
    // Only here can a line break of the user's be told from one of clap's.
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
        _ => status::FAILED,
    }
}
