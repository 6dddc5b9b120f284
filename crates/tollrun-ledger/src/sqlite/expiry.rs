//! Forgets the ids that have expired.

use rusqlite::Connection;

use super::database::Database;
use super::durability::Durability;
use super::error::SqliteError;
use super::markers::Markers;
use super::row::{Row, SELECT, milliseconds};
use crate::Expiry;

/// Returns how many ids it forgot.
pub(super) fn forget(database: &mut Database, expiry: &Expiry) -> Result<u64, SqliteError> {
    let markers = database.markers();
    // Usually nothing has expired. Looking first avoids taking the write lock for that.
    if database.read(|connection| expired(connection, &markers, expiry))?.is_empty() {
        return Ok(0);
    }
    database.write(Durability::ProcessCrash, |transaction| {
        let ids = expired(transaction, &markers, expiry)?;
        for id in &ids {
            // Remove the marker first. After a crash, a marker without its rows would look like damage.
            markers.remove(&Markers::name_of(id))?;
            transaction.execute("DELETE FROM attempts WHERE id = ?", [id])?;
        }
        Ok(ids.len() as u64)
    })
}

/// The ids whose last attempt settled before its cut-off, and that have no output. A damaged row's
/// age cannot be trusted, so its id is left for [`damage::forget`](super::damage::forget).
fn expired(
    connection: &Connection,
    markers: &Markers,
    expiry: &Expiry,
) -> Result<Vec<String>, SqliteError> {
    const EXPIRED: &str = "AS last INDEXED BY without_output
        WHERE output IS NULL AND named = ? AND settled_ms < ? AND NOT EXISTS (
            SELECT 1 FROM attempts
            WHERE id = last.id AND (attempt > last.attempt OR output IS NOT NULL))";
    let (mut query, mut ids) = (connection.prepare(&format!("{SELECT} {EXPIRED}"))?, Vec::new());
    for (named, before) in [(false, expiry.generated_before), (true, expiry.named_before)] {
        let mut rows = query.query_map((named, milliseconds(before)), Row::read)?;
        while ids.len() < expiry.limit as usize
            && let Some(row) = rows.next().transpose()?
        {
            match row.progress() {
                Some(it) if !markers.progress(&row.id)?.is_ahead_of(it) => ids.push(row.id),
                _ => markers.note_damage()?,
            }
        }
    }
    Ok(ids)
}
