//! Turns the kernel's account of a process into a completion's.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tollrun_completion::Usage;

/// Up to this size, a peak that may be the host's is still a useful upper bound.
const SMALL: u64 = 32 << 20;

static KNOWN_HOST_PEAK: AtomicU64 = AtomicU64::new(0);

/// What a command consumed, from the times and the peak resident size that `wait4` gives.
///
/// Linux counts the memory that a process had before its `exec`, and that was the host's. So a large
/// peak is left out unless it is clearly above the host's own.
pub fn usage(cpu: Duration, peak_bytes: u64) -> Usage {
    // The kernel's counters are approximate, so there is a margin of an eighth.
    let is_above = |host: u64| peak_bytes > host + host / 8;
    // The host's peak never falls, so its last known value mostly spares reading it again.
    let is_its_own = peak_bytes <= SMALL
        || is_above(KNOWN_HOST_PEAK.load(Relaxed)) && host_peak().is_none_or(is_above);
    Usage::new(cpu, is_its_own.then_some(peak_bytes))
}

fn host_peak() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    let peak = line.split_whitespace().next()?.parse::<u64>().ok()? * 1024;
    KNOWN_HOST_PEAK.store(peak, Relaxed);
    Some(peak)
}
