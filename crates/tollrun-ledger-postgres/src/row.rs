//! Reads one row of `tollrun_attempts`.

use std::num::NonZeroU32;

use tokio_postgres::{Error, Row};
use tollrun_completion::{RunId, Status};
use tollrun_ledger::Entry;

/// A row whose record cannot be used gives a damaged entry. Only a changed schema is an error.
pub(crate) fn entry(row: &Row) -> Result<Entry, Error> {
    let sequence = row.try_get::<_, i64>("sequence")?.unsigned_abs();
    let (id, attempt): (&str, i64) = (row.try_get("id")?, row.try_get("attempt")?);
    let (lost, record): (Option<bool>, &str) = (row.try_get("lost")?, row.try_get("record")?);
    // A settled row has no expiry, which makes `lost` NULL.
    let status = match lost {
        Some(_) => serde_json::from_str(record).map(Status::Running),
        None => serde_json::from_str(record).map(Status::Settled),
    };
    // A record that names another attempt is damage too. It would be replayed as this one's result.
    let is_this_rows = |status: &Status| {
        status.details().id.as_str() == id && i64::from(status.details().attempt.get()) == attempt
    };
    let mut entry = match status.ok().filter(is_this_rows) {
        Some(status) => {
            let mut entry = Entry::new(sequence, status, "");
            (entry.lost, entry.trace) = (lost == Some(true), row.try_get("trace")?);
            entry
        }
        None => damaged(sequence, id, attempt),
    };
    (entry.fingerprint, entry.workspace) = (row.try_get("fingerprint")?, row.try_get("workspace")?);
    entry.output = row.try_get("output")?;
    Ok(entry)
}

fn damaged(sequence: u64, id: &str, attempt: i64) -> Entry {
    let reason = format!(
        "the record of {id:?} is damaged, so that id will not run again; use a new id, or restore \
         the row of tollrun_attempts with sequence {sequence} from a backup"
    );
    let id = RunId::new(id).unwrap_or_else(|_| RunId::generate());
    let attempt = attempt.try_into().ok().and_then(NonZeroU32::new).unwrap_or(NonZeroU32::MIN);
    Entry::damaged(sequence, id, attempt, reason)
}
