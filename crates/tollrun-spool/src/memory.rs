//! A store that keeps artifacts in memory.

use std::collections::hash_map::{Entry, HashMap};
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use async_trait::async_trait;
use bytes::Bytes;
use tokio::sync::watch;

use crate::{
    Appends, CreateOptions, Listed, Listing, SpoolError, SpoolKey, SpoolStore, SpoolWriter,
};

/// A writer keeps its own reference, so it cannot reach a later artifact with the same key.
type SharedArtifact = Arc<Mutex<Artifact>>;

struct Artifact {
    bytes: Vec<u8>,
    modified: SystemTime,
    appended: watch::Sender<()>,
}

/// Keeps artifacts in memory until they are deleted: for tests, and for small output. Clones share
/// their artifacts.
#[derive(Clone, Default)]
pub struct MemoryStore {
    artifacts: Arc<Mutex<HashMap<SpoolKey, SharedArtifact>>>,
}

impl MemoryStore {
    /// An empty store.
    pub fn new() -> Self {
        Self::default()
    }

    fn artifact(&self, key: &SpoolKey) -> Result<SharedArtifact, SpoolError> {
        lock(&self.artifacts).get(key).cloned().ok_or_else(|| SpoolError::NotFound(key.clone()))
    }
}

impl fmt::Debug for MemoryStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryStore").field("artifacts", &lock(&self.artifacts).len()).finish()
    }
}

#[async_trait]
impl SpoolStore for MemoryStore {
    async fn create(
        &self,
        key: &SpoolKey,
        _: CreateOptions,
    ) -> Result<Box<dyn SpoolWriter>, SpoolError> {
        match lock(&self.artifacts).entry(key.clone()) {
            Entry::Occupied(_) => Err(SpoolError::AlreadyExists(key.clone())),
            Entry::Vacant(entry) => {
                let (modified, appended) = (SystemTime::now(), watch::Sender::new(()));
                let empty = Artifact { bytes: Vec::new(), modified, appended };
                let content = Arc::clone(entry.insert(Arc::new(empty.into())));
                Ok(Box::new(MemoryWriter { unfinished: Some(content) }))
            }
        }
    }

    async fn read(&self, key: &SpoolKey, range: Range<u64>) -> Result<Bytes, SpoolError> {
        let content = self.artifact(key)?;
        let content = &lock(&content).bytes;
        let clamp = |offset: u64| usize::try_from(offset).unwrap_or(usize::MAX).min(content.len());
        let part = content.get(clamp(range.start)..clamp(range.end)).unwrap_or_default();
        Ok(Bytes::copy_from_slice(part))
    }

    async fn length(&self, key: &SpoolKey) -> Result<u64, SpoolError> {
        Ok(lock(&*self.artifact(key)?).bytes.len() as u64)
    }

    async fn delete(&self, key: &SpoolKey) -> Result<(), SpoolError> {
        lock(&self.artifacts).remove(key);
        Ok(())
    }

    fn list(&self) -> Option<Listing> {
        let describe = |(key, content): (&SpoolKey, &SharedArtifact)| {
            let artifact = lock(content);
            Ok(Listed::new(key.clone(), artifact.bytes.len() as u64, artifact.modified))
        };
        let all: Vec<_> = lock(&self.artifacts).iter().map(describe).collect();
        Some(Box::pin(futures_util::stream::iter(all)))
    }

    async fn watch(&self, key: &SpoolKey) -> Option<Appends> {
        let appended = lock(&*self.artifact(key).ok()?).appended.subscribe();
        Some(Box::pin(futures_util::stream::unfold(appended, |mut appended| async {
            appended.changed().await.ok().map(|()| ((), appended))
        })))
    }
}

struct MemoryWriter {
    unfinished: Option<SharedArtifact>,
}

#[async_trait]
impl SpoolWriter for MemoryWriter {
    async fn append(&mut self, bytes: Bytes) -> Result<(), SpoolError> {
        let mut content = lock(self.unfinished.as_ref().ok_or(SpoolError::Finished)?);
        content.bytes.try_reserve(bytes.len()).map_err(SpoolError::backend)?;
        content.bytes.extend_from_slice(&bytes);
        content.modified = SystemTime::now();
        content.appended.send_replace(());
        Ok(())
    }

    async fn finish(&mut self) -> Result<(), SpoolError> {
        self.unfinished = None;
        Ok(())
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
