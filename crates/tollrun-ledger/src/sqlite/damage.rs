//! Finds damage by comparing the rows with their checksums and markers, and forgets it once it is old.

use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::time::SystemTime;

use rusqlite::Connection;
use tollrun_completion::Reason;

use super::database::Database;
use super::durability::Durability;
use super::error::SqliteError;
use super::lock::LockPath;
use super::markers::{Markers, Progress};
use super::row::{Row, SELECT, select};

/// How many damaged records a report names. The rest are only counted.
const MAX_REPORTED: usize = 20;
/// How many rows get their markers in one transaction, while other writers wait.
const BACKFILL_BATCH: u32 = 1000;

/// What a look at every row and marker found.
#[derive(Default)]
struct Findings {
    /// Each damaged row, with what is wrong with it.
    rows: Vec<(Row, String)>,
    /// The names of markers that are ahead of all their id's rows, if it has any.
    markers: Vec<String>,
    /// Every id that has a row.
    ids: Ids,
}

/// The ids in the database, by the names of their markers.
type Ids = HashMap<String, RecordedId>;

struct RecordedId {
    id: String,
    /// How far the id has come according to its rows. `None` if one of them is damaged.
    progress: Option<Progress>,
}

/// The highest sequence number that the database has given out.
pub(super) fn last_sequence(connection: &Connection) -> Result<i64, SqliteError> {
    const LAST: &str = "SELECT max(
        coalesce((SELECT seq FROM sqlite_sequence WHERE name = 'attempts'), 0),
        coalesce((SELECT max(sequence) FROM attempts), 0))";
    Ok(connection.prepare_cached(LAST)?.query_one([], |row| row.get(0))?)
}

/// Reports damage that was noted earlier, and rows that are missing at the end of the table.
pub(super) fn find_quickly(database: &mut Database) -> Result<Vec<Reason>, SqliteError> {
    let markers = database.markers();
    // Read the marker first. Another process may add a row and then advance the marker meanwhile,
    // and in the other order that would look like a lost row.
    let latest = markers.latest();
    let is_damaged = database.read(last_sequence)? < latest || markers.damage_found_at().is_some();
    let reason = || {
        format!(
            "the ledger in {:?} is damaged, and some runs' records are lost or unreadable; \
             `tollrun doctor` says more",
            database.directory
        )
    };
    Ok(Vec::from_iter(is_damaged.then(|| reason().into())))
}

/// Runs SQLite's own integrity check, and then checks every row and marker.
pub(super) fn find_thoroughly(database: &mut Database) -> Result<Vec<Reason>, SqliteError> {
    let (markers, directory) = (database.markers(), database.directory.clone());
    database.read(|connection| {
        match connection
            .query_one("PRAGMA integrity_check(1)", [], |row| row.get::<_, String>(0))?
        {
            verdict if verdict == "ok" => Ok(()),
            verdict => Err(SqliteError::Inconsistent(verdict.replace('\n', " "))),
        }
    })?;
    let findings = examine(database, &markers)?;
    let (damaged, lost) = (findings.rows.len(), findings.markers.len());
    // These two writes can fail on a read-only or full disk. The next check then repeats them.
    let _ = if damaged + lost > 0 { markers.note_damage() } else { markers.clear_damage() };
    let _ = backfill_all_markers(database, &markers);

    let named = findings.rows.into_iter().take(MAX_REPORTED);
    let mut reasons: Vec<Reason> =
        named.filter_map(|(row, why)| row.into_damaged(&why).damage).collect();
    if damaged > MAX_REPORTED {
        reasons.push(format!("{} more records are damaged", damaged - MAX_REPORTED).into());
    }
    if lost > 0 {
        let reason = format!(
            "the ledger in {directory:?} is damaged: the latest records of {lost} id(s) are lost. \
             Those ids will not run again; use new ones, or restore the whole state directory"
        );
        reasons.push(reason.into());
    }
    Ok(reasons)
}

/// Forgets damaged ids once they are old, and counts them. The times in their rows cannot be
/// trusted. So an id is old only if the damage was found before `cut_off`, and its marker has not
/// changed since then.
pub(super) fn forget(database: &mut Database, cut_off: SystemTime) -> Result<u64, SqliteError> {
    let (markers, directory) = (database.markers(), database.directory.clone());
    if markers.damage_found_at().is_none_or(|found| found >= cut_off) {
        return Ok(0);
    }
    database.write(Durability::ProcessCrash, |transaction| {
        let findings = examine_in(transaction, &markers)?;
        let is_old = |name: &str| -> io::Result<bool> {
            Ok(markers.read(name)?.is_none_or(|marker| marker.advanced_at < cut_off))
        };
        let (mut forgotten, mut kept) = (0, 0);
        let damaged = findings.rows.iter().map(|(row, _)| (Markers::name_of(&row.id), Some(row)));
        for (name, row) in damaged.chain(findings.markers.into_iter().map(|name| (name, None))) {
            if !is_old(&name)? || is_running(row, &directory)? {
                kept += 1;
                continue;
            }
            markers.remove(&name)?;
            let values = (row.map(|row| row.sequence), findings.ids.get(&name).map(|it| &it.id));
            transaction.execute("DELETE FROM attempts WHERE sequence = ? OR id = ?", values)?;
            forgotten += 1;
        }
        transaction.execute_batch(
            "UPDATE totals SET output_bytes = (SELECT coalesce(sum(output_bytes), 0) FROM attempts);
             UPDATE totals_copy SET output_bytes = (SELECT output_bytes FROM totals);",
        )?;
        skip_lost_sequences(transaction, markers.latest())?;
        // A new note restarts the wait for what is kept. With the old one, every later collection
        // would repeat this scan of all rows.
        markers.clear_damage()?;
        if kept > 0 {
            markers.note_damage()?;
        }
        Ok(forgotten)
    })
}

/// Creates markers for a batch of rows that may lack them, because the first release wrote none. It
/// starts at the newest row below `before`, and returns the `before` of the next batch, if there is
/// one. Call it under the write lock.
pub(super) fn backfill_markers(
    connection: &Connection,
    markers: &Markers,
    before: i64,
) -> Result<Option<i64>, SqliteError> {
    let rest = "WHERE sequence < ? AND lease IS NULL ORDER BY sequence DESC LIMIT ?";
    let rows = select(connection, rest, (before, BACKFILL_BATCH))?;
    // Only these rows are known to have been synced.
    for row in rows.iter().filter(|row| !row.may_be_unsynced()) {
        if let Some(progress) = row.progress() {
            markers.open(&row.id, Durability::PowerLoss)?.advance(progress)?;
            markers.raise_latest(row.sequence, Durability::PowerLoss)?;
        }
    }
    Ok(rows.get(BACKFILL_BATCH as usize - 1).map(|oldest| oldest.sequence))
}

fn backfill_all_markers(database: &mut Database, markers: &Markers) -> Result<(), SqliteError> {
    let mut next = (database.read(last_sequence)? > 0).then_some(i64::MAX);
    while let Some(before) = next {
        next =
            database.write(Durability::ProcessCrash, |it| backfill_markers(it, markers, before))?;
    }
    Ok(())
}

/// Makes sure that no lost record's number is given out again.
fn skip_lost_sequences(connection: &Connection, latest: i64) -> Result<(), SqliteError> {
    let last = last_sequence(connection)?.max(latest);
    connection.execute("DELETE FROM sqlite_sequence WHERE name = 'attempts'", [])?;
    Ok(connection
        .execute("INSERT INTO sqlite_sequence VALUES ('attempts', ?)", [last])
        .map(drop)?)
}

fn is_running(row: Option<&Row>, directory: &Path) -> io::Result<bool> {
    let lease = row.and_then(|row| row.lease.as_deref());
    lease.map_or(Ok(false), |token| LockPath::new(directory, token).is_held())
}

/// Looks at every row and marker, without holding up writers if it can.
///
/// Runs go on meanwhile, and can advance a marker after its row was read. So if a marker seems to be
/// ahead, this looks again under the write lock.
fn examine(database: &mut Database, markers: &Markers) -> Result<Findings, SqliteError> {
    match database.read(|connection| examine_in(connection, markers).map(Some))? {
        Some(findings) if findings.markers.is_empty() => Ok(findings),
        Some(_) => database.write(Durability::ProcessCrash, |it| examine_in(it, markers)),
        // There is no database, so any marker that shows progress has lost its rows.
        None => {
            Ok(Findings { markers: markers_ahead(&Ids::new(), markers)?, ..Findings::default() })
        }
    }
}

fn examine_in(connection: &Connection, markers: &Markers) -> Result<Findings, SqliteError> {
    let mut findings = Findings::default();
    let mut query = connection.prepare(SELECT)?;
    for row in query.query_map([], Row::read)? {
        let row = row?;
        let unseen = || RecordedId { id: row.id.clone(), progress: Some(Progress::default()) };
        let recorded = findings.ids.entry(Markers::name_of(&row.id)).or_insert_with(unseen);
        match row.status() {
            Ok(status) => {
                recorded.progress = recorded.progress.map(|it| it.max(Progress::of(&status)));
            }
            Err(why) => {
                recorded.progress = None;
                findings.rows.push((row, why));
            }
        }
    }
    findings.markers = markers_ahead(&findings.ids, markers)?;
    Ok(findings)
}

/// The names of the markers that show more than the rows of their id do.
fn markers_ahead(ids: &Ids, markers: &Markers) -> io::Result<Vec<String>> {
    let mut ahead = Vec::new();
    for name in markers.names()? {
        let recorded = ids.get(&name).map_or(Some(Progress::default()), |id| id.progress);
        if let (Some(recorded), Some(marker)) = (recorded, markers.read(&name)?)
            && marker.progress.is_ahead_of(recorded)
        {
            ahead.push(name);
        }
    }
    Ok(ahead)
}
