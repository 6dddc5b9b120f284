//! Output that no undamaged record names: a ledger has lost it, or it is another ledger's.

use std::collections::HashMap;
use std::time::SystemTime;

use futures_util::TryStreamExt;
use tollrun_completion::Reason;
use tollrun_ledger::Selection;
use tollrun_spool::SpoolKey;

use crate::config::Config;
use crate::history::read::Pages;
use crate::plugins::{STORE, containment};

/// The length of a key from [`SpoolKey::generate`].
const KEY_LENGTH: usize = 32;

/// One run's output, with all that is kept beside it.
pub(crate) struct Orphan {
    pub(crate) artifact_ref: String,
    pub(crate) bytes: u64,
    pub(crate) modified: SystemTime,
}

/// Lists them from the oldest. A store that cannot list its keys has none.
pub(crate) async fn find(config: &Config) -> Result<Vec<Orphan>, Reason> {
    let listing = containment::unwinding(STORE, async { config.store.list() }).await?;
    let Some(mut listing) = listing else { return Ok(Vec::new()) };
    let mut stored: HashMap<String, (u64, SystemTime)> = HashMap::new();
    while let Some(listed) = config.call_plugin(STORE, listing.try_next()).await? {
        if let Some(artifact_ref) = output_of(&listed.key) {
            let (bytes, modified) =
                stored.entry(artifact_ref.into()).or_insert((0, listed.modified));
            (*bytes, *modified) =
                (bytes.saturating_add(listed.bytes), listed.modified.max(*modified));
        }
    }
    // The ledger is read second. A run is claimed before its output is created, so none that was
    // listed can be missed here.
    let mut pages = Pages::new(Selection::WithOutput, 256);
    while let page = pages.next(config).await?
        && !page.is_empty()
    {
        for output in page.into_iter().filter(|it| it.damage.is_none()).filter_map(|it| it.output) {
            stored.remove(&output);
        }
    }
    let orphan = |(artifact_ref, (bytes, modified))| Orphan { artifact_ref, bytes, modified };
    let mut orphans: Vec<Orphan> = stored.into_iter().map(orphan).collect();
    orphans.sort_by_key(|orphan| orphan.modified);
    Ok(orphans)
}

/// The output that an artifact is, or is kept beside. `None` for a key that no runner generated,
/// since the store's owner may keep other things in it.
fn output_of(key: &SpoolKey) -> Option<&str> {
    let (stem, extension) = key.as_str().split_at_checked(KEY_LENGTH)?;
    let is_ours = ["", ".streams", ".index", ".checksums"].contains(&extension);
    (is_ours && stem.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(stem)
}
