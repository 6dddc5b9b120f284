//! Claims and reads attempts, and checks what it reads against the markers and the second copies.

use std::num::NonZeroU32;

use rusqlite::Connection;
use tollrun_completion::RunId;

use super::damage;
use super::database::{self, Database};
use super::durability::Durability;
use super::error::SqliteError;
use super::lock::{LockPath, durability_of_intent};
use super::markers::{Markers, Progress};
use super::row::{self, Row, saturating_i64, select};
use crate::{Claim, Entry, Query, Selection};

/// Why a row that matches its checksum is still damaged.
const BEHIND_ITS_MARKER: &str = "what was last recorded of it is lost";

/// Names the row of an attempt that has not settled.
#[derive(Clone)]
pub(super) struct UnsettledAttempt {
    pub(super) sequence: i64,
    /// The name of its lock file, which the row holds until the attempt settles.
    pub(super) token: String,
}

/// Adds the claimed attempt, and returns its sequence number. Returns `None` if the attempt exists
/// already, or is not the next one.
pub(super) fn insert(
    connection: &Connection,
    markers: &Markers,
    claim: &Claim,
    token: &str,
) -> Result<Option<i64>, SqliteError> {
    // A ledger from the first release has no markers yet.
    if markers.create_directory()? {
        damage::backfill_markers(connection, markers, i64::MAX)?;
    }
    let (last, latest) = (damage::last_sequence(connection)?, markers.latest());
    if last < latest {
        // Rows are missing at the end of the table. The new row will hide that gap, so note it now.
        markers.note_damage()?;
    }
    let row = Row::claimed(last.max(latest).saturating_add(1), claim, token)?;
    if !row.insert(connection)? {
        return Ok(None);
    }
    let attempt = claim.running.details().attempt.get();
    if markers.progress(&row.id)?.of_attempt(attempt).is_ahead_of(Progress::default()) {
        return Err(SqliteError::Inconsistent(format!("the record of {:?} is lost", row.id)));
    }
    // Create the marker now, so that a disk that fills up later cannot keep the run from settling.
    markers.open(&row.id, durability_of_intent(token))?;
    Ok(Some(row.sequence))
}

/// Reads one attempt at `id`, or its latest. If the id's marker shows more than its row, the entry
/// is a damaged one.
pub(super) fn read(
    database: &mut Database,
    id: &RunId,
    attempt: Option<NonZeroU32>,
) -> Result<Option<Entry>, SqliteError> {
    const WHERE: &str = "WHERE id = ? AND attempt BETWEEN ? AND ? ORDER BY attempt DESC LIMIT 1";
    let markers = database.markers();
    let marked = || -> Result<Progress, SqliteError> {
        let progress = markers.progress(id.as_str())?;
        Ok(attempt.map_or(progress, |attempt| progress.of_attempt(attempt.get())))
    };
    // Only a marker that is ahead of the row both before and after the row is read shows damage.
    // A later marker alone may come from a run that has moved on. An earlier one alone may belong to
    // an id that has been forgotten since.
    let before = marked()?;
    let (first, last) = attempt.map_or((1, u32::MAX), |attempt| (attempt.get(), attempt.get()));
    let row =
        database.read(|connection| select(connection, WHERE, (id.as_str(), first, last)))?.pop();
    let entry = row.map(|row| entry_of(database, row)).transpose()?;

    let recorded = entry.as_ref().map(|entry| Progress::of(&entry.status)).unwrap_or_default();
    let is_undamaged = entry.as_ref().is_none_or(|entry| entry.damage.is_none());
    if is_undamaged && before.is_ahead_of(recorded) && marked()?.is_ahead_of(recorded) {
        // With this note, listings report the damage too, and retention forgets it in time.
        let _ = markers.note_damage();
        let sequence = entry.map_or(0, |entry| entry.sequence);
        return Ok(Some(row::damaged(sequence, id.clone(), attempt, BEHIND_ITS_MARKER)));
    }
    Ok(entry)
}

pub(super) fn page(connection: &Connection, query: &Query) -> Result<Vec<Row>, SqliteError> {
    let after = |start: i64| query.after.map_or(start, saturating_i64);
    let oldest_first = |which: &str| {
        let rest = format!("{which} AND sequence > ? ORDER BY sequence LIMIT ?");
        select(connection, &rest, (after(0), query.limit))
    };
    match &query.selection {
        Selection::All => newest_first(connection, after(i64::MAX), query.limit),
        Selection::InWorkspace(root) => {
            let rest = "WHERE workspace = ? AND sequence < ? ORDER BY sequence DESC LIMIT ?";
            select(connection, rest, (root, after(i64::MAX), query.limit))
        }
        Selection::Unsettled => oldest_first("INDEXED BY unsettled WHERE lease IS NOT NULL"),
        Selection::WithOutput => oldest_first("INDEXED BY with_output WHERE output IS NOT NULL"),
    }
}

/// A damaged page of the table can drop rows without an error, so this reads the same range from an
/// index, and compares.
fn newest_first(connection: &Connection, before: i64, limit: u32) -> Result<Vec<Row>, SqliteError> {
    const WHERE: &str = "WHERE sequence < ? ORDER BY sequence DESC LIMIT ?";
    let snapshot = connection.unchecked_transaction()?;
    let rows = select(&snapshot, &format!("NOT INDEXED {WHERE}"), (before, limit))?;
    if database::has_redundancy(&snapshot)? {
        let query = format!("SELECT sequence FROM attempts INDEXED BY by_sequence {WHERE}");
        let mut query = snapshot.prepare(&query)?;
        let indexed = query.query_map((before, limit), |row| row.get::<_, i64>(0))?;
        if !indexed.map(Result::ok).eq(rows.iter().map(|row| Some(row.sequence))) {
            return Err(SqliteError::Inconsistent("its table and an index differ".to_owned()));
        }
    }
    Ok(rows)
}

/// A wrong total would make retention remove output that should be kept. So the total counts only
/// if its copy agrees, and is otherwise added up afresh.
pub(super) fn output_bytes(connection: &Connection) -> Result<i64, SqliteError> {
    const AGREED: &str = "SELECT coalesce(
        (SELECT output_bytes FROM totals JOIN totals_copy USING (output_bytes)),
        (SELECT sum(output_bytes) FROM attempts),
        0)";
    let query = if database::has_redundancy(connection)? {
        AGREED
    } else {
        "SELECT output_bytes FROM totals"
    };
    Ok(connection.query_one(query, [], |row| row.get(0))?)
}

/// Returns `None` if the attempt does not exist, has settled or is damaged.
pub(super) fn unsettled_attempt(
    database: &mut Database,
    id: &RunId,
    attempt: NonZeroU32,
) -> Result<Option<UnsettledAttempt>, SqliteError> {
    if read(database, id, Some(attempt))?.is_none_or(|entry| entry.damage.is_some()) {
        return Ok(None);
    }
    let values = (id.as_str(), attempt.get());
    let row = database.read(|it| select(it, "WHERE id = ? AND attempt = ?", values))?.pop();
    Ok(row.and_then(|row| Some(UnsettledAttempt { sequence: row.sequence, token: row.lease? })))
}

/// Turns a row into an entry, and finds out from its lock whether the attempt is lost.
pub(super) fn entry_of(database: &mut Database, row: Row) -> Result<Entry, SqliteError> {
    let (sequence, token) = (row.sequence, row.lease.clone());
    let may_be_unsynced = match &token {
        Some(token) => durability_of_intent(token) == Durability::ProcessCrash,
        None => row.may_be_unsynced(),
    };
    // Each claim makes a marker, and only a restart takes an unsynced one's away.
    let may_have_lost_writes =
        may_be_unsynced && database.markers().read(&Markers::name_of(&row.id))?.is_none();
    let mut entry = Entry { may_have_lost_writes, ..row.into_entry() };
    if let Some(token) = token
        && entry.damage.is_none()
        && !LockPath::new(&database.directory, &token).is_held()?
    {
        // The owner may have settled, and given up its lock, since the row was read.
        let settled = "WHERE sequence = ? AND lease IS NULL";
        entry.lost =
            database.read(|connection| select(connection, settled, [sequence]))?.is_empty();
    }
    Ok(entry)
}
