//! Finds damage by holding the rows against their checksums, the indexes and the markers, and in the
//! end forgets it.

use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::time::SystemTime;

use rusqlite::Connection;
use tollrun_completion::Reason;

use super::database::{Database, Fault, Survives};
use super::lock::Name;
use super::markers::{Markers, Progress};
use super::row::{Row, SELECT};

/// Why a row that matches its checksum is still damaged.
pub(super) const BEHIND_ITS_MARKER: &str = "what was last recorded of it is lost";

/// So many damaged records are named, and the rest counted.
const MOST_NAMED: usize = 20;
/// So many rows get their markers under one hold of the write lock.
const MARKING_BATCH: u32 = 1000;

/// What a look at every row and marker found.
#[derive(Default)]
struct Findings {
    /// Each damaged row, with what is wrong with it.
    rows: Vec<(Row, String)>,
    /// The names of markers that are ahead of all their id's rows, if it has any.
    markers: Vec<String>,
}

/// The highest sequence number that the database has given out.
pub(super) fn last_sequence(connection: &Connection) -> Result<i64, Fault> {
    const LAST: &str = "SELECT max(
        coalesce((SELECT seq FROM sqlite_sequence WHERE name = 'attempts'), 0),
        coalesce((SELECT max(sequence) FROM attempts), 0))";
    Ok(connection.query_one(LAST, [], |row| row.get(0))?)
}

pub(super) fn find_quickly(database: &mut Database) -> Result<Vec<Reason>, Fault> {
    let markers = database.markers();
    // In this order, since another process may be advancing both.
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

pub(super) fn find_thoroughly(database: &mut Database) -> Result<Vec<Reason>, Fault> {
    let (markers, directory) = (database.markers(), database.directory.clone());
    database.read(|connection| {
        match connection
            .query_one("PRAGMA integrity_check(1)", [], |row| row.get::<_, String>(0))?
        {
            verdict if verdict == "ok" => Ok(()),
            verdict => Err(Fault::Inconsistent(verdict.replace('\n', " "))),
        }
    })?;
    let findings = examine(database, &markers)?;
    let (damaged, lost) = (findings.rows.len(), findings.markers.len());
    // On a read-only or full disk these two are left for next time.
    let _ = markers.set_damage_found(damaged + lost > 0);
    let _ = mark_all(database, &markers);

    let named = findings.rows.into_iter().take(MOST_NAMED);
    let mut reasons: Vec<Reason> =
        named.filter_map(|(row, why)| row.into_damaged(&why).damage).collect();
    if damaged > MOST_NAMED {
        reasons.push(format!("{} more records are damaged", damaged - MOST_NAMED).into());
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

/// Forgets damaged ids as sound ones are forgotten. Their own times cannot be trusted, so the
/// damage must have been known since `cut_off`, and their markers must be as old.
pub(super) fn forget(database: &mut Database, cut_off: SystemTime) -> Result<u64, Fault> {
    let (markers, directory) = (database.markers(), database.directory.clone());
    if markers.damage_found_at().is_none_or(|found| found >= cut_off) {
        return Ok(0);
    }
    database.write(Survives::ACrash, |transaction| {
        let (findings, ids) = examine_in(transaction, &markers)?;
        let is_old = |name: &str| -> io::Result<bool> {
            Ok(markers.read(name)?.is_none_or(|(_, advanced)| advanced < cut_off))
        };
        let (mut forgotten, mut kept) = (0, 0);
        let damaged = findings.rows.iter().map(|(row, _)| (Markers::name_of(&row.id), Some(row)));
        for (name, row) in damaged.chain(findings.markers.into_iter().map(|name| (name, None))) {
            if !is_old(&name)? || is_running(row, &directory)? {
                kept += 1;
                continue;
            }
            markers.remove(&name)?;
            let values = (row.map(|row| row.sequence), ids.get(&name).map(|(id, _)| id));
            transaction.execute("DELETE FROM attempts WHERE sequence = ? OR id = ?", values)?;
            forgotten += 1;
        }
        transaction.execute_batch(
            "UPDATE totals SET output_bytes = (SELECT coalesce(sum(output_bytes), 0) FROM attempts);
             UPDATE totals_copy SET output_bytes = (SELECT output_bytes FROM totals);",
        )?;
        catch_up_with(transaction, markers.latest())?;
        // What is kept waits for another whole period, so that no run has to look at it again.
        markers.set_damage_found(false).and_then(|()| markers.set_damage_found(kept > 0))?;
        Ok(forgotten)
    })
}

/// Gives markers to the rows of the first release, from the newest below `before`. Returns where to
/// go on, unless that was all. Call it under the write lock.
pub(super) fn mark_some(
    connection: &Connection,
    markers: &Markers,
    before: i64,
) -> Result<Option<i64>, Fault> {
    let rest = "WHERE sequence < ? AND lease IS NULL ORDER BY sequence DESC LIMIT ?";
    let rows = super::select(connection, rest, (before, MARKING_BATCH))?;
    for row in &rows {
        // A settled row is synced, which a marker must be able to rely on.
        if let Some(progress) = row.progress() {
            markers.open(&row.id)?.advance(progress)?;
        }
    }
    rows.first().map(|newest| markers.note_synced(newest.sequence)).transpose()?;
    Ok(rows.get(MARKING_BATCH as usize - 1).map(|oldest| oldest.sequence))
}

fn mark_all(database: &mut Database, markers: &Markers) -> Result<(), Fault> {
    let mut next = (database.read(last_sequence)? > 0).then_some(i64::MAX);
    while let Some(before) = next {
        next = database.write(Survives::ACrash, |it| mark_some(it, markers, before))?;
    }
    Ok(())
}

/// Makes sure that no lost record's number is given out again.
fn catch_up_with(connection: &Connection, latest: i64) -> Result<(), Fault> {
    let last = last_sequence(connection)?.max(latest);
    connection.execute("DELETE FROM sqlite_sequence WHERE name = 'attempts'", [])?;
    Ok(connection
        .execute("INSERT INTO sqlite_sequence VALUES ('attempts', ?)", [last])
        .map(drop)?)
}

fn is_running(row: Option<&Row>, directory: &Path) -> io::Result<bool> {
    let lease = row.and_then(|row| row.lease.as_deref());
    lease.map_or(Ok(false), |token| Name::new(directory, token).is_held())
}

/// Runs go on while it looks, and can put a marker ahead of the rows that were read before. So
/// whatever it finds among the markers is looked for again, under the write lock.
fn examine(database: &mut Database, markers: &Markers) -> Result<Findings, Fault> {
    let look = |connection: &Connection| Ok(examine_in(connection, markers)?.0);
    match database.read(|connection| look(connection).map(Some))? {
        Some(findings) if findings.markers.is_empty() => Ok(findings),
        Some(_) => database.write(Survives::ACrash, |transaction| look(transaction)),
        None => Ok(Findings { rows: Vec::new(), markers: ahead_of(&Ids::new(), markers)? }),
    }
}

/// By its marker's name: each id, and how far its rows show it. `None` if one of them is damaged.
type Ids = HashMap<String, (String, Option<Progress>)>;

fn examine_in(connection: &Connection, markers: &Markers) -> Result<(Findings, Ids), Fault> {
    let (mut findings, mut ids) = (Findings::default(), Ids::new());
    let mut query = connection.prepare(SELECT)?;
    for row in query.query_map([], Row::read)? {
        let row = row?;
        let status = row.status();
        let start = || (row.id.clone(), Some(Progress::default()));
        let (_, progress) = ids.entry(Markers::name_of(&row.id)).or_insert_with(start);
        *progress = progress.zip(status.as_ref().ok()).map(|(it, new)| it.max(Progress::of(new)));
        findings.rows.extend(status.err().map(|why| (row, why)));
    }
    findings.markers = ahead_of(&ids, markers)?;
    Ok((findings, ids))
}

fn ahead_of(ids: &Ids, markers: &Markers) -> io::Result<Vec<String>> {
    let mut ahead = Vec::new();
    for name in markers.names()? {
        let recorded = ids.get(&name).map_or(Some(Progress::default()), |(_, progress)| *progress);
        if let (Some(recorded), Some((marked, _))) = (recorded, markers.read(&name)?)
            && marked.is_ahead_of(recorded)
        {
            ahead.push(name);
        }
    }
    Ok(ahead)
}
