//! A set of secrets, and the checks that each value must pass.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;

use crate::Scrubber;
use crate::form::{self, FEWEST_CHARACTERS, Spelling};
use crate::table::{Pattern, Table, debug_markers};

const MOST_BYTES: usize = 64 << 10;
const MOST_SECRETS: usize = 256;
/// A value such as `aaaa…b` matches far into output that repeats in the same way, at every offset,
/// before it fails. Limiting the repeats at a value's start bounds that work for each byte.
const MOST_REPEATS: usize = 100;

/// Named values to remove. Clones are cheap, and `Debug` shows only the names.
#[derive(Clone, Default)]
pub struct Secrets {
    /// `None` if there are no secrets.
    table: Option<Arc<Table>>,
}

/// Why a value cannot be scrubbed. The message names it, and never shows it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the secret {name} {fault}")]
pub struct InvalidSecret {
    name: String,
    fault: String,
}

impl Secrets {
    /// Takes names and their values.
    ///
    /// # Errors
    /// A value has fewer than 8 characters or more than 64 KiB, or starts with over 100 repeats of
    /// one pattern. Or there are more than 256.
    pub fn new(
        secrets: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<[u8]>)>,
    ) -> Result<Self, InvalidSecret> {
        let (mut markers, mut patterns) = (Vec::new(), Vec::new());
        for (number, (name, value)) in secrets.into_iter().enumerate() {
            // White space around a value is often trimmed before it is printed, so it is not
            // required.
            let (name, value) = (name.as_ref(), value.as_ref().trim_ascii());
            if let Some(fault) = fault(number, value) {
                return Err(InvalidSecret { name: name.to_owned(), fault });
            }
            markers.push(format!("[secret:{name}]"));
            patterns.extend(
                form::all_of(value).into_iter().map(|form| Pattern { secret: number, form }),
            );
        }
        Ok(Self { table: (!patterns.is_empty()).then(|| Arc::new(Table::new(markers, patterns))) })
    }

    /// The same secrets for a terminal's output, where a pager or an editor may break one over rows.
    #[must_use]
    pub fn on_a_terminal(&self) -> Self {
        let with_wrapping = |table: &Table| {
            let exact = table.patterns.iter().filter(|it| it.form.spelling == Spelling::Exact);
            let wrapped = exact.cloned().map(|mut pattern| {
                pattern.form.spelling = Spelling::Wrapped;
                pattern
            });
            let patterns = table.patterns.iter().cloned().chain(wrapped).collect();
            Arc::new(Table::new(table.markers.clone(), patterns))
        };
        Self { table: self.table.as_deref().map(with_wrapping) }
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.table.is_none()
    }

    /// Makes a scrubber for one stream.
    pub fn scrubber(&self) -> Scrubber {
        Scrubber::new(self.table.clone())
    }

    /// Scrubs a whole text.
    pub fn scrub(&self, text: &str) -> String {
        let mut scrubber = self.scrubber();
        let pieces = [scrubber.push(Bytes::copy_from_slice(text.as_bytes())), scrubber.finish()];
        String::from_utf8_lossy(&pieces.concat()).into_owned()
    }
}

/// Why this value cannot be the secret with the index `number`, in words that follow its name.
fn fault(number: usize, value: &[u8]) -> Option<String> {
    if number >= MOST_SECRETS {
        Some(format!("is one more than the {MOST_SECRETS} that a run can have; pass fewer"))
    } else if value.len() > MOST_BYTES {
        Some(format!("is over {} KiB; pass a key to it instead", MOST_BYTES >> 10))
    } else if String::from_utf8_lossy(value).chars().count() < FEWEST_CHARACTERS {
        Some(format!(
            "has fewer than {FEWEST_CHARACTERS} characters, so removing it would mangle ordinary \
             output; use a longer one, or pass it as a plain variable"
        ))
    } else if value.split(|&byte| byte == b'\n').chain([value]).any(starts_with_repeats) {
        Some(format!("starts with over {MOST_REPEATS} repeats of one pattern; use a random one"))
    } else {
        None
    }
}

fn starts_with_repeats(value: &[u8]) -> bool {
    let value = value.trim_ascii();
    (1..=value.len() / (MOST_REPEATS + 1))
        .any(|period| value[period..].starts_with(&value[..period * MOST_REPEATS]))
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&debug_markers(self.table.as_deref()), f)
    }
}
