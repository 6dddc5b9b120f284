//! Reads one attempt's output back from the store.

use std::fmt;
use std::sync::Arc;

use futures_util::StreamExt;
use tokio::sync::Mutex;
use tollrun_artifact::{Artifact, ArtifactError, ArtifactReader};
use tollrun_completion::{Status, Stream};
use tollrun_ledger::Entry;
use tollrun_spawn::Chunk;
use tollrun_spool::{Appends, SpoolStore};

use super::wait::{Backoff, Pause};
use super::{LookupError, lost, read};
use crate::config::Config;
use crate::plugins::{STORE, containment};

/// One attempt's output, exactly as it is stored, from the first byte.
///
/// If the completion has an `output_checksum`, all that is read is checked against it.
#[derive(Debug)]
#[must_use]
pub struct StoredOutput {
    config: Arc<Config>,
    entry: Entry,
    reader: Option<ArtifactReader>,
    following: bool,
    only: Option<Stream>,
    merged: bool,
    bytes_read: u64,
    watch: Watch,
}

/// How a reader that follows the output learns of more.
enum Watch {
    NotAskedFor,
    /// The mutex is never locked. It only keeps the reader `Sync`, which a store's stream need not be.
    Announced(Mutex<Appends>),
    /// The store cannot tell.
    Polled,
}

impl fmt::Debug for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watch").finish_non_exhaustive()
    }
}

impl StoredOutput {
    pub(crate) fn new(config: Arc<Config>, entry: Entry) -> Self {
        Self {
            config,
            entry,
            reader: None,
            following: false,
            only: None,
            merged: false,
            bytes_read: 0,
            watch: Watch::NotAskedFor,
        }
    }

    /// Goes on until the run has settled, instead of ending at what is stored so far.
    pub fn following(self) -> Self {
        Self { following: true, ..self }
    }

    /// Gives one stream only. Reading it fails if the run was not split.
    pub fn only(self, stream: Stream) -> Self {
        Self { only: Some(stream), merged: false, ..self }
    }

    /// Gives all of the output as stdout. That works even if a split run's stream map is damaged.
    pub fn merged(self) -> Self {
        Self { only: None, merged: true, ..self }
    }

    /// Leaves out the first `offset` bytes. The rest is [merged](Self::merged).
    pub fn starting_at(self, offset: u64) -> Self {
        Self { bytes_read: offset, reader: None, ..self.merged() }
    }

    /// Where the attempt stood when this was last read from the ledger.
    pub fn status(&self) -> &Status {
        &self.entry.status
    }

    /// Opens what is stored so far for queries. `None` if the command has not started.
    ///
    /// # Errors
    /// As [`next_chunk`](Self::next_chunk).
    pub async fn artifact(&self) -> Result<Option<Artifact>, LookupError> {
        let Some(name) = self.artifact_ref()? else { return Ok(None) };
        let open = async {
            let artifact = Artifact::open(self.store(name).await?, name, self.only).await?;
            match self.entry.status {
                Status::Running(_) => artifact.unfinished().await,
                Status::Settled(_) => Ok(artifact),
            }
        };
        let artifact = self.config.bounded(STORE, open).await??;
        if self.only.is_none() {
            self.check_length(artifact.bytes())?;
        }
        Ok(Some(artifact))
    }

    /// The next chunk, or `None` after the last.
    ///
    /// # Errors
    /// The output has been removed or is damaged, or the store or the ledger failed.
    pub async fn next_chunk(&mut self) -> Result<Option<Chunk>, LookupError> {
        let (mut backoff, mut pause) = (Backoff::default(), Pause::default());
        loop {
            // The status was read before this chunk. If the run had settled then, `None` is the real end.
            let chunk = self.read().await?;
            if chunk.as_ref().zip(self.only).is_some_and(|(chunk, only)| chunk.stream != only) {
                continue;
            }
            if chunk.is_some() || !self.following || matches!(self.entry.status, Status::Settled(_))
            {
                return Ok(chunk);
            }
            match (&mut self.watch, &self.entry.status.details().artifact_ref) {
                (Watch::NotAskedFor, Some(name)) => {
                    let watch = async { self.config.store.watch(&name.parse().ok()?).await };
                    let appends = self.config.bounded(STORE, watch).await.ok().flatten();
                    self.watch = appends.map_or(Watch::Polled, |it| Watch::Announced(it.into()));
                    // What was appended since the last read is not announced, so it reads again.
                    continue;
                }
                (Watch::Announced(appends), _) => tokio::select! {
                    biased;
                    appended = containment::unwinding(STORE, appends.get_mut().next()) => match appended {
                        Ok(Some(())) => continue,
                        _ => self.watch = Watch::Polled,
                    },
                    () = pause.until_released(&self.config, &self.entry) => {}
                },
                _ => backoff.sleep().await,
            }
            let again = read::again(&self.config, &self.entry).await?;
            self.entry = read::undamaged(lost::current(&self.config, again).await?)?;
        }
    }

    async fn read(&mut self) -> Result<Option<Chunk>, LookupError> {
        if self.reader.is_none()
            && let Some(name) = self.artifact_ref()?
        {
            let open = async {
                let store = self.store(name).await?;
                if self.merged {
                    return ArtifactReader::open_at(store, name, self.bytes_read).await;
                }
                ArtifactReader::open_split(store, name).await
            };
            let reader = self.config.call_plugin(STORE, open).await?;
            if self.only.is_some() && !reader.is_split() {
                return Err(ArtifactError::NotSplit.into());
            }
            self.reader = Some(reader);
        }
        let Some(reader) = &mut self.reader else { return Ok(None) };
        let Some((stream, bytes)) =
            self.config.call_plugin(STORE, reader.next_with_stream()).await?
        else {
            return self.check_length(self.bytes_read).map(|()| None);
        };
        self.bytes_read += bytes.len() as u64;
        Ok(Some(Chunk::new(stream, bytes)))
    }

    async fn store(&self, artifact_ref: &str) -> Result<Arc<dyn SpoolStore>, ArtifactError> {
        let (store, details) = (Arc::clone(&self.config.store), self.entry.status.details());
        let Some(checksum) = &details.output_checksum else { return Ok(store) };
        tollrun_artifact::verified(store, artifact_ref, details.output_bytes, checksum).await
    }

    fn artifact_ref(&self) -> Result<Option<&str>, LookupError> {
        let details = self.entry.status.details();
        match (&details.artifact_ref, &self.entry.output) {
            (Some(_), None) => Err(LookupError::OutputRemoved(details.id.clone())),
            (name, _) => Ok(name.as_deref()),
        }
    }

    fn check_length(&self, stored: u64) -> Result<(), LookupError> {
        let written = self.entry.status.details().output_bytes;
        if stored >= written {
            return Ok(());
        }
        let reason = format!(
            "the stored output is damaged: the store has only {stored} of the {written} bytes that \
             the run wrote; the completion still has its tail"
        );
        Err(LookupError::Failed(reason.into()))
    }
}
