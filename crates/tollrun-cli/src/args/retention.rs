//! How long output and records are kept: the flags of `tollrun gc`, and their variables.

use std::time::Duration;

use anyhow::anyhow;
use bytesize::ByteSize;
use clap::Parser;
use tollrun::{Retention, Timeout};

#[derive(Debug, Parser)]
pub(crate) struct KeepArgs {
    /// Remove output, unnamed runs and unused caches older than this [default: 7d]
    #[arg(long, value_name = "DURATION", env = "TOLLRUN_KEEP_OUTPUT", value_parser = age)]
    older_than: Option<Duration>,

    /// Remove caches, and then the oldest output, beyond this total [default: 10GiB]
    #[arg(long, value_name = "SIZE", env = "TOLLRUN_KEEP_SIZE", value_parser = size)]
    max_size: Option<u64>,

    /// Forget older ids whose output is gone, so that they can run again [default: 90d]
    #[arg(long, value_name = "DURATION", env = "TOLLRUN_KEEP_IDS", value_parser = age)]
    forget_ids: Option<Duration>,
}

impl KeepArgs {
    pub(crate) fn retention(&self) -> Retention {
        let mut retention = Retention::default();
        retention = self.older_than.map_or(retention, |age| retention.with_output_age(age));
        retention = self.max_size.map_or(retention, |bytes| retention.with_output_bytes(bytes));
        self.forget_ids.map_or(retention, |age| retention.with_id_age(age))
    }
}

/// The retention for verbs that have no such flags, from the `TOLLRUN_KEEP_*` variables alone.
pub(crate) fn retention_from_variables() -> anyhow::Result<Retention> {
    KeepArgs::try_parse_from(["tollrun"]).map(|keep| keep.retention()).map_err(|error| {
        let cause = std::error::Error::source(&error).map(ToString::to_string);
        anyhow!("a TOLLRUN_KEEP_ variable is wrong: {}", cause.unwrap_or(error.kind().to_string()))
    })
}

/// An age is written like a timeout, except that zero is allowed: it can only mean "keep nothing".
fn age(text: &str) -> Result<Duration, String> {
    let is_zero = text.trim().strip_prefix('0').is_some_and(|unit| {
        !unit.contains(|it: char| it.is_ascii_digit())
            && format!("1{unit}").parse::<Timeout>().is_ok()
    });
    match text.parse() {
        Ok(Timeout::After(age)) => Ok(age),
        Ok(Timeout::Never) => Ok(Duration::MAX),
        Err(_) if is_zero => Ok(Duration::ZERO),
        Err(_) => {
            Err(format!("{text:?} is not an age; write one such as 0, 12h or 30d, or `none`"))
        }
    }
}

fn size(text: &str) -> Result<u64, String> {
    match text.trim().parse() {
        Ok(ByteSize(bytes)) => Ok(bytes),
        Err(_) if text.trim().eq_ignore_ascii_case("none") => Ok(u64::MAX),
        Err(_) => {
            Err(format!("{text:?} is not a size; write one such as 500MB or 2GiB, or `none`"))
        }
    }
}
