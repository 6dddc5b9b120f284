//! Replaces secrets in a stream that arrives in pieces.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;
use std::{fmt, mem};

use bytes::Bytes;

use crate::matcher::{LOOK_BEHIND, Match, match_at};
use crate::table::{Pattern, Table, debug_markers};

/// Scrubs one stream. The result does not depend on where the stream is cut into pieces.
///
/// Bytes are held back only while they could still be the start of a secret. Where secrets overlap,
/// each is named, and no byte of either is left.
pub struct Scrubber {
    /// `None` if there are no secrets, and pieces pass through untouched.
    table: Option<Arc<Table>>,
    /// The end of the stream so far: the bytes that are held back, and a few before them that the
    /// matcher may look at.
    kept: Bytes,
    /// Where in `kept` the next search starts. Every secret that starts earlier has been replaced.
    decided: usize,
    /// The bytes of `kept` before this offset have been passed on or replaced.
    released: usize,
    /// The secret whose marker was written last. Overlapping matches of it share that marker.
    last_named: Option<usize>,
}

/// Whether more bytes may follow the input. A partial match at the stream's end is no match.
#[derive(Clone, Copy, PartialEq, Eq)]
enum StreamState {
    Open,
    Ended,
}

/// A full match of a secret.
struct Found {
    /// The bytes to replace.
    span: Range<usize>,
    secret: usize,
    /// Where the match began. That is before `span` if its first few bytes were released.
    start: usize,
}

impl Scrubber {
    pub(crate) fn new(table: Option<Arc<Table>>) -> Self {
        Self { table, kept: Bytes::new(), decided: 0, released: 0, last_named: None }
    }

    /// Takes the next piece, and gives what can now be passed on.
    pub fn push(&mut self, piece: Bytes) -> Bytes {
        match self.table.clone() {
            Some(table) => {
                self.scrub(&table, &[&self.kept[..], &piece].concat().into(), StreamState::Open)
            }
            None => piece,
        }
    }

    /// Gives what was held back, at the stream's end.
    pub fn finish(mut self) -> Bytes {
        let input = mem::take(&mut self.kept);
        self.table
            .clone()
            .map(|table| self.scrub(&table, &input, StreamState::Ended))
            .unwrap_or_default()
    }

    /// Scrubs `input`, which is `kept` followed by the new piece, and keeps what is still
    /// undecided.
    fn scrub(&mut self, table: &Table, input: &Bytes, stream: StreamState) -> Bytes {
        let (mut found, held_from) = self.search(table, input, stream);
        found.sort_unstable_by_key(|it| (it.span.start, Reverse(it.span.end), it.secret));
        let mut output = Vec::new();
        for Found { span, secret, start } in found {
            if span.start >= held_from {
                // This match lies in the bytes that are held back, so the next search must find it
                // again.
                self.decided = self.decided.min(start);
            } else if span.end > self.released {
                output.extend_from_slice(input.get(self.released..span.start).unwrap_or_default());
                if span.start >= self.released || self.last_named != Some(secret) {
                    output.extend_from_slice(table.markers[secret].as_bytes());
                }
                (self.released, self.last_named) = (span.end, Some(secret));
            }
        }
        let after_last_secret = input.slice(self.released..held_from.max(self.released));
        self.released += after_last_secret.len();

        let dropped = self.decided.saturating_sub(LOOK_BEHIND);
        self.kept = Bytes::copy_from_slice(&input[dropped..]);
        (self.decided, self.released) = (self.decided - dropped, self.released - dropped);
        if output.is_empty() {
            return after_last_secret;
        }
        output.extend_from_slice(&after_last_secret);
        output.into()
    }

    /// Returns the full matches, and the offset from which the input must be held back. It also
    /// moves `decided` to the start of the first partial match.
    fn search(&mut self, table: &Table, input: &[u8], stream: StreamState) -> (Vec<Found>, usize) {
        let (mut found, mut held_from) = (Vec::new(), input.len());
        let mut start = mem::replace(&mut self.decided, input.len());
        while start < held_from
            && let Some(skipped) = table.prefilter.first_candidate(&input[start..])
        {
            start += skipped;
            for Pattern { secret, form } in table.patterns_starting_with(input[start]) {
                match match_at(form, input, start) {
                    Match::Full(span) => found.push(Found { span, secret: *secret, start }),
                    Match::Partial(from) if stream == StreamState::Open => {
                        (self.decided, held_from) = (self.decided.min(start), held_from.min(from));
                    }
                    Match::Partial(_) | Match::None => {}
                }
            }
            start += 1;
        }
        (found, held_from)
    }
}

/// Leaves out the bytes that are held back, since they may be part of a secret.
impl fmt::Debug for Scrubber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scrubber")
            .field("secrets", &debug_markers(self.table.as_deref()))
            .finish_non_exhaustive()
    }
}
