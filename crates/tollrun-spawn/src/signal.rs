//! Converts between a signal's name, which is the same everywhere, and its number on this system.

use std::fmt;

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

/// Reads a signal as people write it for `kill`: `INT`, `sigint` or `2`.
///
/// # Errors
/// This system has no such signal.
pub fn parse_signal(text: &str) -> Result<Signal, UnknownSignal> {
    let name = text.trim().to_ascii_uppercase();
    let signal = Signal::new(format!("SIG{}", name.strip_prefix("SIG").unwrap_or(&name))).ok();
    let number = signal.as_ref().and_then(signal_number).filter(|number| (1..=64).contains(number));
    number.map(signal_from_number).ok_or(UnknownSignal(()))
}

/// Text that names no signal of this system.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnknownSignal(());

impl fmt::Display for UnknownSignal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("this system has no such signal; name one such as INT, HUP or USR1")
    }
}

impl std::error::Error for UnknownSignal {}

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

    #[test]
    fn a_signal_reads_as_people_type_it() {
        for text in ["TERM", "term", " SIGterm ", "15"] {
            assert_eq!(parse_signal(text), Ok(Signal::TERM));
        }
        for text in ["", "SIG", "0", "65", "-9", "TERMINATE", "SIGSIGTERM"] {
            assert_eq!(parse_signal(text), Err(UnknownSignal(())), "{text}");
        }
    }
}
