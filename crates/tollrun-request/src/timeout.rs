//! A timeout, and the text that it is read from and written as.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use jiff::{SignedDuration, Span, SpanRelativeTo};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// How a duration of zero is serialized. A plain `0` is refused, since people use it for "never".
const ZERO: &str = "zero";

/// How long a command may run. Any [`Timeout::After`] is less than [`Timeout::Never`].
///
/// Parses from `500ms`, `90` (seconds), `15m`, `1.5h`, `1h 30min` or `none`, in any letter case.
/// It serializes as such text, to the nanosecond, and a duration of zero as `zero`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Timeout {
    /// This long, counted from the moment that the command is spawned.
    After(Duration),
    /// Until it ends or is cancelled.
    Never,
}

/// Text that is not a [`Timeout`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "{0:?} is not a timeout; write a duration above zero, such as 500ms, 90 (seconds), 15m or \
     1.5h, or `none`"
)]
pub struct InvalidTimeout(String);

impl From<Duration> for Timeout {
    fn from(duration: Duration) -> Self {
        Self::After(duration)
    }
}

impl FromStr for Timeout {
    type Err = InvalidTimeout;

    fn from_str(text: &str) -> Result<Self, InvalidTimeout> {
        let clean = text.trim().to_ascii_lowercase();
        if clean == "none" {
            return Ok(Self::Never);
        }
        // Zero means "at once" to some tools and "never" to others, so it is refused.
        let duration = parse_duration(&clean).filter(|duration| !duration.is_zero());
        duration.map(Self::After).ok_or_else(|| InvalidTimeout(text.to_owned()))
    }
}

fn parse_duration(text: &str) -> Option<Duration> {
    if let Ok(seconds) = text.parse::<f64>() {
        return Duration::try_from_secs_f64(seconds).ok();
    }
    // `1,500ms` is a second and a half to some people, and a thousandth of that to others.
    if text.split(',').skip(1).any(|rest| !rest.starts_with(' ')) {
        return None;
    }
    let span: Span = text.parse().ok()?;
    span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok()
}

impl fmt::Display for Timeout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::After(duration) => {
                write!(f, "{:#}", SignedDuration::try_from(duration).unwrap_or(SignedDuration::MAX))
            }
            Self::Never => f.write_str("none"),
        }
    }
}

impl Serialize for Timeout {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let readable = self.to_string();
        match *self {
            Self::After(duration) if duration.is_zero() => serializer.serialize_str(ZERO),
            // The readable form has a limited range, so a huge duration is written in seconds.
            Self::After(duration) if parse_serialized(&readable) != Ok(*self) => {
                let (seconds, nanoseconds) = (duration.as_secs(), duration.subsec_nanos());
                serializer.serialize_str(&format!("{seconds}.{nanoseconds:09}"))
            }
            _ => serializer.serialize_str(&readable),
        }
    }
}

impl<'de> Deserialize<'de> for Timeout {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TimeoutVisitor)
    }
}

/// Accepts all that [`FromStr`] does, and the two further forms that serializing can produce.
fn parse_serialized(text: &str) -> Result<Timeout, InvalidTimeout> {
    if text.trim().eq_ignore_ascii_case(ZERO) {
        return Ok(Duration::ZERO.into());
    }
    // Seconds with nine decimals are read exactly, because a float would round a large number.
    let exact = text.split_once('.').and_then(|(seconds, decimals)| {
        let is_nanos = decimals.len() == 9 && decimals.bytes().all(|it| it.is_ascii_digit());
        let nanos = decimals.parse().ok().filter(|_| is_nanos)?;
        Some(Duration::new(seconds.parse().ok()?, nanos)).filter(|it| !it.is_zero())
    });
    exact.map_or_else(|| text.parse(), |duration| Ok(duration.into()))
}

/// Accepts text, or a bare number of seconds.
struct TimeoutVisitor;

impl de::Visitor<'_> for TimeoutVisitor {
    type Value = Timeout;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text in quotes")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Timeout, E> {
        parse_serialized(text).map_err(E::custom)
    }

    fn visit_i64<E: de::Error>(self, seconds: i64) -> Result<Timeout, E> {
        self.visit_str(&seconds.to_string())
    }

    fn visit_u64<E: de::Error>(self, seconds: u64) -> Result<Timeout, E> {
        self.visit_str(&seconds.to_string())
    }

    fn visit_f64<E: de::Error>(self, seconds: f64) -> Result<Timeout, E> {
        self.visit_str(&seconds.to_string())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn durations_read_as_people_type_them() {
        for (text, milliseconds) in [
            ("500ms", 500),
            ("90", 90_000),
            ("0.25", 250),
            ("15m", 900_000),
            ("15M", 900_000),
            (" 5 Min ", 300_000),
            ("1.5h", 5_400_000),
            ("1h, 30m", 5_400_000),
            ("2d", 172_800_000),
        ] {
            assert_eq!(text.parse(), Ok(Timeout::After(Duration::from_millis(milliseconds))));
        }
        assert_eq!("None".parse(), Ok(Timeout::Never));
    }

    #[test]
    fn anything_else_is_refused() {
        let texts = ["", "0", "0s", "-1", "-5m", "5m ago", "soon", "nan", "inf", "1e99", "1,500ms"];
        for text in texts.into_iter().chain(["1 month", "99999999999999999999h"]) {
            assert_eq!(text.parse::<Timeout>(), Err(InvalidTimeout(text.to_owned())));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn what_is_shown_reads_back(milliseconds in 1..u64::from(u32::MAX)) {
            let timeout = Timeout::After(Duration::from_millis(milliseconds));
            prop_assert_eq!(timeout.to_string().parse(), Ok(timeout));
        }
    }
}
