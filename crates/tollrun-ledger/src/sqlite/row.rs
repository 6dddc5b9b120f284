//! One row of `attempts`, and the checksums that show whether it is as it was written.
//!
//! SQLite does not notice a flipped byte in a value. So each write adds the key `rowChecksum` at the
//! end of the record's JSON, where readers of the first release pass over it. A row without that key
//! was written by that release, and can only be checked for making sense.
//!
//! The key has no version of its own, because it is a part of version 1 of the database. What it covers
//! and how it is computed are fixed for that version, since a reader takes any other value for damage.
//! A different checksum needs another key, or a higher `user_version`.

use std::num::NonZeroU32;
use std::time::SystemTime;

use rusqlite::{Connection, Params, params};
use serde_json::Value;
use tollrun_completion::{Completion, RunId, Running, Status};

use super::error::SqliteError;
use super::markers::Progress;
use crate::{Claim, Entry};

pub(super) const SELECT: &str = "SELECT sequence, id, attempt, named, lease, settled_ms, output, \
    output_bytes, fingerprint, workspace, trace, record FROM attempts";

const CHECKSUM_KEY: &str = ",\"rowChecksum\":\"";
/// Two checksums of eight hexadecimal digits, and the `"}` that ends the record.
const CHECKSUM_VALUE_BYTES: usize = 18;

/// The columns, as `schema.sql` describes them.
pub(super) struct Row {
    pub(super) sequence: i64,
    pub(super) id: String,
    attempt: i64,
    named: bool,
    pub(super) lease: Option<String>,
    settled_ms: Option<i64>,
    output: Option<String>,
    output_bytes: i64,
    fingerprint: String,
    workspace: String,
    trace: Option<String>,
    /// The JSON, without the checksums.
    record: String,
    /// The checksums as they were read, if the row had any.
    checksums: Option<String>,
}

/// A row's two CRC-32 values, in hexadecimal. Clearing the output changes two columns without
/// rewriting the record, so those two have a checksum of their own.
struct Checksums {
    of_the_output: String,
    of_the_rest: String,
}

/// Reads the rows that [`SELECT`] followed by `rest` finds.
pub(super) fn select(
    connection: &Connection,
    rest: &str,
    values: impl Params,
) -> Result<Vec<Row>, SqliteError> {
    let mut query = connection.prepare_cached(&format!("{SELECT} {rest}"))?;
    Ok(query.query_map(values, Row::read)?.collect::<Result<_, _>>()?)
}

impl Row {
    pub(super) fn claimed(sequence: i64, claim: &Claim, lease: &str) -> Result<Self, SqliteError> {
        let details = claim.running.details();
        Ok(Self {
            sequence,
            id: details.id.to_string(),
            attempt: details.attempt.get().into(),
            named: claim.named,
            lease: Some(lease.to_owned()),
            settled_ms: None,
            output: claim.output.clone(),
            output_bytes: 0,
            fingerprint: claim.fingerprint.clone(),
            workspace: claim.workspace.clone(),
            trace: None,
            record: serde_json::to_string(&claim.running)?,
            checksums: None,
        })
    }

    /// Takes a row of [`SELECT`]. A value of the wrong type is left for the checksum to find, so that
    /// it does not fail the whole query.
    pub(super) fn read(row: &rusqlite::Row<'_>) -> rusqlite::Result<Self> {
        let number = |column: &str| row.get::<_, i64>(column).ok();
        let text = |column: &str| {
            Some(String::from_utf8_lossy(row.get_ref(column).ok()?.as_bytes().ok()?).into_owned())
        };
        let mut record = text("record").unwrap_or_default();
        let start = record.len().saturating_sub(CHECKSUM_KEY.len() + CHECKSUM_VALUE_BYTES);
        let checksums = record.get(start..).and_then(|end| end.strip_prefix(CHECKSUM_KEY));
        let checksums = checksums.map(|value| value.trim_end_matches("\"}").to_owned());
        if checksums.is_some() {
            record.replace_range(start.., "}");
        }
        Ok(Self {
            sequence: row.get("sequence")?,
            id: text("id").unwrap_or_default(),
            attempt: number("attempt").unwrap_or(0),
            named: number("named") != Some(0),
            lease: text("lease"),
            settled_ms: number("settled_ms"),
            output: text("output"),
            output_bytes: number("output_bytes").unwrap_or(0),
            fingerprint: text("fingerprint").unwrap_or_default(),
            workspace: text("workspace").unwrap_or_default(),
            trace: text("trace"),
            record,
            checksums,
        })
    }

    /// Adds the row if it is the id's first attempt, or follows one that has settled. Says whether
    /// it did.
    pub(super) fn insert(&self, connection: &Connection) -> Result<bool, SqliteError> {
        const INSERT: &str = "
            INSERT INTO attempts
                (sequence, id, attempt, named, lease, output, fingerprint, workspace, record)
            SELECT ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9
            WHERE ?3 = 1 OR EXISTS (
                SELECT 1 FROM attempts WHERE id = ?2 AND attempt = ?3 - 1 AND lease IS NULL)
            ON CONFLICT (id, attempt) DO NOTHING";
        let Self { sequence, id, attempt, named, lease, output, fingerprint, workspace, .. } = self;
        let record = self.record_with_checksums();
        let values =
            params![sequence, id, attempt, named, lease, output, fingerprint, workspace, record];
        Ok(connection.prepare_cached(INSERT)?.execute(values)? == 1)
    }

    pub(super) fn update(&mut self, connection: &Connection) -> Result<(), SqliteError> {
        const UPDATE: &str = "UPDATE attempts
            SET lease = ?, settled_ms = ?, output_bytes = ?, trace = ?, record = ? WHERE sequence = ?";
        // The checksums that were read describe the row before this change.
        self.checksums = None;
        let Self { lease, settled_ms, output_bytes, trace, sequence, .. } = &*self;
        let record = self.record_with_checksums();
        let values = params![lease, settled_ms, output_bytes, trace, record, sequence];
        Ok(connection.prepare_cached(UPDATE)?.execute(values).map(drop)?)
    }

    pub(super) fn set_running(
        &mut self,
        running: &Running,
        trace: Option<&str>,
    ) -> Result<(), SqliteError> {
        (self.record, self.trace) = (serde_json::to_string(running)?, trace.map(str::to_owned));
        Ok(())
    }

    pub(super) fn set_settled(&mut self, completion: &Completion) -> Result<(), SqliteError> {
        let details = completion.details();
        let settled_at = details.started_at.checked_add(details.duration);
        (self.lease, self.settled_ms) = (None, Some(settled_at.map_or(i64::MAX, milliseconds)));
        self.output_bytes =
            self.output.as_ref().map_or(0, |_| saturating_i64(details.output_bytes));
        self.record = serde_json::to_string(completion)?;
        Ok(())
    }

    /// What the row records. If the row is damaged, the error says how.
    pub(super) fn status(&self) -> Result<Status, String> {
        if let Some(stored) = &self.checksums {
            let Checksums { of_the_output, of_the_rest } = self.compute_checksums();
            let output_fits = match self.output {
                Some(_) => stored.ends_with(&of_the_output),
                None => self.output_bytes == 0,
            };
            if !stored.starts_with(&of_the_rest) || !output_fits {
                return Err("it does not match its checksum".to_owned());
            }
        }
        let status = match self.lease {
            Some(_) => serde_json::from_str(&self.record).map(Status::Running),
            None => serde_json::from_str(&self.record).map(Status::Settled),
        };
        let status = status.map_err(|error| format!("{error}, unless a newer release wrote it"))?;
        let details = status.details();
        if details.id.as_str() != self.id || i64::from(details.attempt.get()) != self.attempt {
            return Err("it is filed under another id or attempt".to_owned());
        }
        Ok(status)
    }

    /// Whether a settled row may have been written without a sync. The first release synced all.
    pub(super) fn may_be_unsynced(&self) -> bool {
        !self.named && self.checksums.is_some()
    }

    /// How far the id has come by this row. `None` if the row is damaged.
    pub(super) fn progress(&self) -> Option<Progress> {
        self.status().ok().map(|status| Progress::of(&status))
    }

    /// A row cannot tell whether its attempt is lost, so the entry never says so.
    pub(super) fn into_entry(self) -> Entry {
        let status = match self.status() {
            Ok(status) => status,
            Err(why) => return self.into_damaged(&why),
        };
        let entry = Entry::new(self.sequence.unsigned_abs(), status, self.fingerprint);
        Entry { workspace: self.workspace, output: self.output, trace: self.trace, ..entry }
    }

    /// Takes the id from whichever of its column and the JSON is still readable.
    pub(super) fn into_damaged(self, why: &str) -> Entry {
        let in_the_record = serde_json::from_str::<Value>(&self.record).ok();
        let in_the_record = in_the_record.and_then(|it| RunId::new(it["id"].as_str()?).ok());
        let id = RunId::new(&self.id).ok().or(in_the_record).unwrap_or_else(RunId::generate);
        let attempt = u32::try_from(self.attempt).ok().and_then(NonZeroU32::new);
        let entry = damaged(self.sequence.unsigned_abs(), id, attempt, why);
        Entry { workspace: self.workspace, ..entry }
    }

    fn record_with_checksums(&self) -> String {
        let Checksums { of_the_output, of_the_rest } = self.compute_checksums();
        let open = self.record.strip_suffix('}').unwrap_or(&self.record);
        format!("{open}{CHECKSUM_KEY}{of_the_rest}{of_the_output}\"}}")
    }

    fn compute_checksums(&self) -> Checksums {
        let numbers =
            [self.sequence, self.attempt, self.named.into(), self.settled_ms.unwrap_or(-1)];
        let optional = [&self.lease, &self.trace].map(|text| text.as_deref().unwrap_or("\0"));
        let texts = [&*self.id, &self.fingerprint, &self.workspace, &self.record];
        let output = self.output.as_deref().unwrap_or_default();
        Checksums {
            of_the_output: checksum(&[self.output_bytes], &[output]),
            of_the_rest: checksum(&numbers, &[&optional[..], &texts].concat()),
        }
    }
}

/// The result is stored in rows, so this function must never change.
fn checksum(numbers: &[i64], texts: &[&str]) -> String {
    let mut crc = crc32fast::Hasher::new();
    for number in numbers {
        crc.update(&number.to_le_bytes());
    }
    for text in texts {
        crc.update(&saturating_i64(text.len()).to_le_bytes());
        crc.update(text.as_bytes());
    }
    format!("{:08x}", crc.finalize())
}

/// The entry that stands for a record that is damaged in the way that `why` says.
pub(super) fn damaged(sequence: u64, id: RunId, attempt: Option<NonZeroU32>, why: &str) -> Entry {
    let reason = format!(
        "the ledger's record of {:?} is damaged: {why}. The id may have run, so it will not run \
         again; use a new id, or restore the whole state directory",
        id.as_str()
    );
    Entry::damaged(sequence, id, attempt.unwrap_or(NonZeroU32::MIN), reason)
}

pub(super) fn milliseconds(time: SystemTime) -> i64 {
    saturating_i64(time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis())
}

pub(super) fn saturating_i64(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}
