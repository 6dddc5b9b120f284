//! The size of a command's terminal.

use std::fmt;
use std::num::NonZeroU16;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A screen's memory grows with its area, and no real window is larger.
const MAX_COLUMNS: u16 = 999;
const MAX_ROWS: u16 = 500;
/// A wide character takes two columns.
const LEAST: u16 = 2;

/// A terminal's columns and rows, written as `120x40`, which is the default.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct TerminalSize {
    columns: u16,
    rows: u16,
}

/// Text or numbers that cannot be a [`TerminalSize`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "a terminal has {LEAST} to {MAX_COLUMNS} columns and {LEAST} to {MAX_ROWS} rows; write it as 120x40"
)]
#[non_exhaustive]
pub struct InvalidTerminalSize;

impl TerminalSize {
    /// Takes a size.
    ///
    /// # Errors
    /// It is under 2x2, or over 999x500.
    pub fn new(columns: u16, rows: u16) -> Result<Self, InvalidTerminalSize> {
        let size = Self::nearest(columns, rows);
        (size == Self { columns, rows }).then_some(size).ok_or(InvalidTerminalSize)
    }

    /// The size that comes nearest to a window's.
    pub fn nearest(columns: u16, rows: u16) -> Self {
        Self { columns: columns.clamp(LEAST, MAX_COLUMNS), rows: rows.clamp(LEAST, MAX_ROWS) }
    }

    /// Its width.
    pub fn columns(self) -> NonZeroU16 {
        NonZeroU16::new(self.columns).unwrap_or(NonZeroU16::MIN)
    }

    /// Its height.
    pub fn rows(self) -> NonZeroU16 {
        NonZeroU16::new(self.rows).unwrap_or(NonZeroU16::MIN)
    }
}

impl Default for TerminalSize {
    fn default() -> Self {
        Self { columns: 120, rows: 40 }
    }
}

impl FromStr for TerminalSize {
    type Err = InvalidTerminalSize;

    fn from_str(text: &str) -> Result<Self, InvalidTerminalSize> {
        let (columns, rows) = text.split_once(['x', 'X']).ok_or(InvalidTerminalSize)?;
        let number = |text: &str| text.trim().parse().map_err(|_| InvalidTerminalSize);
        Self::new(number(columns)?, number(rows)?)
    }
}

impl TryFrom<String> for TerminalSize {
    type Error = InvalidTerminalSize;

    fn try_from(text: String) -> Result<Self, InvalidTerminalSize> {
        text.parse()
    }
}

impl From<TerminalSize> for String {
    fn from(size: TerminalSize) -> Self {
        size.to_string()
    }
}

impl fmt::Display for TerminalSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{}", self.columns, self.rows)
    }
}
