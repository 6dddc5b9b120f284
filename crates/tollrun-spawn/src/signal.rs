//! Converts between a signal's name, which is the same everywhere, and its number on this system.

use nix::sys::signal::Signal as Named;
use tollrun_completion::Signal;

/// The number that `signal` has on this system, if it has one.
pub fn signal_number(signal: &Signal) -> Option<i32> {
    match signal.as_str().parse::<Named>() {
        Ok(named) => Some(named as i32),
        Err(_) => signal.as_str().strip_prefix("SIG")?.parse().ok(),
    }
}

/// The signal that has this number on this system.
pub fn signal_from_number(number: i32) -> Signal {
    let named = Named::try_from(number).ok().and_then(|named| Signal::new(named.as_str()).ok());
    named.unwrap_or_else(|| Signal::unnamed(number.unsigned_abs()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_signal_has_a_name_that_leads_back_to_it() {
        assert_eq!(signal_from_number(9), Signal::KILL);
        assert_eq!(signal_from_number(40).as_str(), "SIG40");
        for number in 1..=64 {
            assert_eq!(signal_number(&signal_from_number(number)), Some(number));
        }
    }
}
