//! Why a file cannot be read.

/// A larger file is refused as [`Unparsable`].
pub const MAX_BYTES: usize = 1 << 20;

/// A file is not in its format. The message never quotes the file, which may hold secrets.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Unparsable(String);

impl Unparsable {
    pub(crate) fn new(why: impl Into<String>) -> Self {
        Self(why.into())
    }

    pub(crate) fn at_line(line: usize) -> Self {
        Self(format!("line {line} cannot be parsed"))
    }
}

/// Refuses what no format allows.
pub(crate) fn check_is_text(content: &[u8]) -> Result<(), Unparsable> {
    if content.len() > MAX_BYTES {
        return Err(Unparsable::new(format!("it is over {} MiB long", MAX_BYTES >> 20)));
    }
    if content.contains(&0) {
        return Err(Unparsable::new("it has NUL bytes, as a file in UTF-16 does"));
    }
    Ok(())
}
