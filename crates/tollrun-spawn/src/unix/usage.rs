//! Turns the kernel's account of a process into a completion's.

use std::time::Duration;

use tollrun_completion::Usage;

/// Up to this size, a peak that may be the host's is still a useful upper bound.
const SMALL: u64 = 32 << 20;

/// What a command consumed, from the times and the peak resident size that `wait4` gives.
///
/// Linux counts the memory that a process had before its `exec`, and that was the host's. So a large
/// peak is left out unless it is clearly above the host's own.
pub fn usage(cpu: Duration, peak_bytes: u64) -> Usage {
    // The kernel's counters are approximate, so there is a margin of an eighth.
    let is_its_own =
        peak_bytes <= SMALL || host_peak().is_none_or(|host| peak_bytes > host + host / 8);
    Usage::new(cpu, is_its_own.then_some(peak_bytes))
}

fn host_peak() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(line.split_whitespace().next()?.parse::<u64>().ok()? * 1024)
}
