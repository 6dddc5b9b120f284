//! Skips the output in which no secret can start, at a few instructions for each byte.
//!
//! This is Shift-Or matching (also called bitap), on the first eight bytes of all forms at once. It
//! may report an offset where no secret starts, which the matcher then rejects. It never misses one.
//!
//! A library such as `aho-corasick` would not do, because it looks for fixed strings. Here each byte
//! may be escaped in several ways, colour codes may come between any two bytes, and a match that is
//! cut off by the end of the input must be reported too.
//!
//! # How it works
//!
//! The state is a `u64` made of eight lanes of eight bits. Each form is assigned one of the eight
//! bits, its bucket, which it shares with other forms. A bit in lane `n` is **zero** while the last
//! `n + 1` bytes of input match the first `n + 1` bytes of the forms in that bucket. For each byte of
//! input, the state is *shifted* up by one lane, which advances every partial match and starts a new
//! one in lane 0. It is then *or*-ed with a mask that has ones wherever that byte does not fit.
//!
//! With the form `hunter22`, the input `huh hunter22` goes like this:
//!
//! | input | lanes with a zero | why |
//! |---|---|---|
//! | `h` | 0 | `h` is the form's first byte. |
//! | `u` | 1 | The match moves up a lane, and `u` fits there. |
//! | `h` | 0 | `h` does not fit lane 2, but it starts a new match. |
//! | space | none | It fits no lane. |
//! | `hunter2` | 0, then 1, and so on to 6 | Each byte fits the next lane. |
//! | `2` | | It fits lane 7, so the offset 7 bytes back is a candidate. |
//!
//! A byte that may start an escape, such as `%` or ESC, makes a candidate of a partial match at once,
//! because the lanes cannot follow an escape of several bytes.

use crate::form::{Form, Spelling};
use crate::matcher::{ByteRole, role_of};

const LANES: usize = 8;
const BITS_PER_LANE: usize = 8;

/// Two masks for each value of a byte. As in the state, a zero bit means "yes".
pub(crate) struct Prefilter {
    /// Zero where the byte continues a partial match.
    continues: [u64; 256],
    /// Zero where the byte makes a partial match a candidate: it is the form's eighth byte, or it
    /// starts something that only the matcher can read.
    completes: [u64; 256],
}

impl Prefilter {
    pub(crate) fn new<'a>(forms: impl Iterator<Item = &'a Form>) -> Self {
        let mut filter = Self { continues: [u64::MAX; 256], completes: [u64::MAX; 256] };
        for (number, form) in forms.enumerate() {
            // The forms in a bucket accept each other's bytes. Line breaks and spaces are special in
            // base64 and hex, so those get buckets of their own, which keeps false candidates rare.
            let bucket = match form.spelling {
                Spelling::Base64 => number % 4,
                Spelling::Hex => 4 + usize::from(form.bytes[1] % 2),
                _ => 6 + usize::from(form.bytes[0] % 2),
            };
            for lane in 0..LANES {
                for byte in 0..=u8::MAX {
                    let masks = match role_of(form, lane, byte) {
                        ByteRole::None => continue,
                        ByteRole::Plain if lane + 1 < LANES => &mut filter.continues,
                        ByteRole::Plain | ByteRole::Special => &mut filter.completes,
                    };
                    masks[usize::from(byte)] &= !(1 << (lane * BITS_PER_LANE + bucket));
                }
            }
        }
        filter
    }

    /// The first offset at which a form may start, even if the input ends within that form.
    pub(crate) fn first_candidate(&self, input: &[u8]) -> Option<usize> {
        // The highest lane holds the match that started earliest.
        let highest_lane = |bits: u64| bits.checked_ilog2().map(|bit| bit as usize / BITS_PER_LANE);
        let (mut state, mut skipped) = (u64::MAX, 0);
        // Testing once for each 16 bytes is faster than testing after every byte. The chunk that has
        // a candidate is then read again below, byte by byte.
        for chunk in input.as_chunks::<16>().0 {
            let mut after = state;
            if chunk.iter().fold(0, |found, &byte| found | self.advance(&mut after, byte)) != 0 {
                break;
            }
            (state, skipped) = (after, skipped + chunk.len());
        }
        for (offset, &byte) in (skipped..).zip(&input[skipped..]) {
            if let candidates @ 1.. = self.advance(&mut state, byte) {
                // A partial match that started before the candidate must not be skipped either.
                return highest_lane(!state | candidates).map(|lane| offset - lane);
            }
        }
        highest_lane(!state).map(|lane| input.len() - 1 - lane)
    }

    /// Feeds one byte to the state. Returns a one bit for each match that is now a candidate.
    fn advance(&self, state: &mut u64, byte: u8) -> u64 {
        let shifted = *state << BITS_PER_LANE;
        *state = shifted | self.continues[usize::from(byte)];
        !(shifted | self.completes[usize::from(byte)])
    }
}
