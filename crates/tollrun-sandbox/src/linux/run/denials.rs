//! Turns what init has logged into a completion's denials.

use std::cell::LazyCell;
use std::ffi::OsStr;
use std::num::NonZeroU64;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use nix::errno::Errno;
use tollrun_completion::{Denial, Operation};
use tollrun_init::{LoggedCall, Observation, Results, Rule, Target};
use tollrun_spawn::Report;

use crate::linux::no_broker::NoBroker;
use crate::linux::sockets::{self, Servers};

/// The start of the note for a run whose calls could not be watched.
pub(crate) const NOT_REPORTED: &str = "[sandbox] denials are not reported";

/// The denials, with a note if there were too many to list. It may look at the host's sockets.
pub(super) fn collect(results: &Results, has_failed: bool) -> Report {
    let (servers, named) = (LazyCell::new(Servers::on_the_host), LazyCell::new(sockets::named));
    // Without a server on the host, a connection would have failed outside the sandbox too.
    let was_meant_for_the_host = |dialled: &LoggedCall<'_, Rule>| match dialled.target {
        Target::Address(address) => {
            !results.bound_ports.contains(address.port()) && servers.would_answer(address)
        }
        Target::Text(path) => named.contains(Path::new(OsStr::from_bytes(path))),
    };
    let refused: Vec<_> = results.dialled.entries().filter(was_meant_for_the_host).collect();
    // Connections that found no room in the list cannot be examined. They are counted if some that
    // were examined turned out to be denials.
    let unexamined = if refused.is_empty() { 0 } else { results.dialled.overflow() };

    let lookups =
        results.observed.entries().filter(|it| has_failed && it.kind == Observation::NameLookup);
    let lookups = lookups.map(|LoggedCall { operation, target, program, count, .. }| LoggedCall {
        operation,
        target,
        kind: Rule::AllowedDomains,
        program,
        count,
    });

    let mut report = Report::default();
    report.denials =
        results.denials.entries().chain(refused).chain(lookups).filter_map(denial).collect();
    if let count @ 1.. = results.denials.overflow() + unexamined {
        report.diagnostics.push(format!("[sandbox] {count} more denials are not listed"));
    }
    report
}

/// A note if the run's calls were to be watched, and could not be.
pub(super) fn note_if_not_reported(results: &Results) -> Option<String> {
    let why = NoBroker::Refused(Errno::from_raw(results.listener.get()?.err()?.into_raw()));
    Some(format!("{NOT_REPORTED}: {why}"))
}

fn denial(logged: LoggedCall<'_, Rule>) -> Option<Denial> {
    let operation = match logged.operation {
        tollrun_init::Operation::Read => Operation::Read,
        tollrun_init::Operation::Write => Operation::Write,
        tollrun_init::Operation::Connect => Operation::Connect,
    };
    let target = match logged.target {
        Target::Text(text) => String::from_utf8_lossy(text).into_owned(),
        Target::Address(address) => address.to_string(),
    };
    let mut denial = Denial::new(operation, target, logged.kind.key());
    denial.count = NonZeroU64::new(logged.count)?;
    Some(denial)
}
