//! Lists the artifacts in the store's directory, a page at a time.

use std::fs::{self, DirEntry, ReadDir};
use std::io;
use std::path::Path;
use std::sync::Arc;

use futures_util::{TryStreamExt, stream};

use super::blocking::{close_in_background, unblock};
use super::directory::is_initialized;
use super::error::with_remedy;
use crate::{Listed, Listing};

/// How many directory entries are read in one call on a blocking thread.
const ENTRIES_PER_PAGE: usize = 1024;

/// How far a listing has come.
struct Cursor {
    directory: Arc<Path>,
    /// `None` until the first page is read.
    entries: Option<ReadDir>,
}

pub(super) fn list(directory: Arc<Path>) -> Listing {
    let pages = stream::try_unfold(Cursor { directory, entries: None }, |mut cursor| async move {
        let directory = Arc::clone(&cursor.directory);
        let page = unblock(move || Ok(cursor.next_page()?.map(|page| (page, cursor)))).await;
        page.map_err(|error| with_remedy(&directory, error))
    });
    Box::pin(pages.map_ok(|page| stream::iter(page.into_iter().map(Ok))).try_flatten())
}

impl Cursor {
    /// Returns `None` at the end.
    fn next_page(&mut self) -> io::Result<Option<Vec<Listed>>> {
        let mut entries = match self.entries.take() {
            Some(entries) => entries,
            None if is_initialized(&self.directory)? || self.directory.exists() => {
                fs::read_dir(&self.directory)?
            }
            None => return Ok(None),
        };
        let page: Vec<DirEntry> =
            entries.by_ref().take(ENTRIES_PER_PAGE).collect::<Result<_, _>>()?;
        if page.is_empty() {
            return Ok(None);
        }
        self.entries = Some(entries);
        Ok(Some(page.iter().filter_map(describe).collect()))
    }
}

impl Drop for Cursor {
    fn drop(&mut self) {
        if let Some(entries) = self.entries.take() {
            close_in_background(entries);
        }
    }
}

/// Returns `None` for what is no artifact: a file whose name is no key, or that was just deleted.
fn describe(entry: &DirEntry) -> Option<Listed> {
    let key = entry.file_name().to_str()?.parse().ok()?;
    let file = entry.metadata().ok().filter(fs::Metadata::is_file)?;
    Some(Listed::new(key, file.len(), file.modified().ok()?))
}
