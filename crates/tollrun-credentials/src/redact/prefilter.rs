//! Tells quickly that bytes have none of a set of long patterns, which is true of nearly all.
//!
//! A pattern of 40 bytes has 33 runs of 8 bytes in it. So it is enough to look at the run at every 33rd offset, and see whether
//! that is a part of any pattern. A general searcher has to look at every byte.

const RUN_BYTES: usize = size_of::<u64>();

pub(super) struct Prefilter {
    step: usize,
    /// Every run of every pattern, in order.
    runs: Vec<u64>,
    /// For each hash, whether one of those has it.
    hashes: Vec<bool>,
}

impl Prefilter {
    /// No pattern may be shorter than 8 bytes.
    pub(super) fn new<'a>(patterns: impl Iterator<Item = &'a [u8]> + Clone) -> Self {
        let shortest = patterns.clone().map(<[u8]>::len).min().unwrap_or(RUN_BYTES);
        let step = shortest.saturating_sub(RUN_BYTES) + 1;
        let mut runs: Vec<u64> = patterns.flat_map(|pattern| runs_of(pattern, 1)).collect();
        runs.sort_unstable();
        let mut hashes = vec![false; 1 << u16::BITS];
        for &run in &runs {
            hashes[hash(run)] = true;
        }
        Self { step, runs, hashes }
    }

    pub(super) fn may_match(&self, bytes: &[u8]) -> bool {
        runs_of(bytes, self.step)
            .any(|run| self.hashes[hash(run)] && self.runs.binary_search(&run).is_ok())
    }
}

fn runs_of(bytes: &[u8], step: usize) -> impl Iterator<Item = u64> {
    bytes.array_windows().step_by(step).map(|run| u64::from_le_bytes(*run))
}

/// This is Fibonacci hashing, to 16 bits.
fn hash(run: u64) -> usize {
    (run.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 48) as usize
}
