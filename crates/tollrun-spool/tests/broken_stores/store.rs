//! A store in memory that can be given one flaw.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use bytes::Bytes;
use tollrun_spool::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Flaw {
    None,
    BuffersAndSaysSo,
    BuffersInSecret,
    BuffersOutOfOrder,
    ExistsOnlyOnceWritten,
    TreatsBytesAsText,
    CutsLongReadsShort,
    IncludesTheEndOfARange,
    FailsPastTheEnd,
    DiscardsWhenDropped,
    FailsASecondFinish,
    AppendsAfterFinish,
    OverwritesOnCreate,
    ReadsMissingAsEmpty,
    ForgetsToDelete,
    DeletesByPrefix,
    WritesToTheNewestKey,
    PanicsOnRead,
    HangsOnFinish,
    LooksThenCreates,
    LoserDeletesTheArtifact,
    KeepsTheStartOfAKey,
    KeepsTheEndOfAKey,
    FoldsPunctuation,
    GrowsThenFills,
    CountsThenStores,
    VanishesDuringFinish,
    AppendRevives,
    FinishRevives,
    DropRevives,
    TimerRevives,
    LooksThenAppends,
    WritesByKey,
    CutsOffsetsTo32Bits,
    CutsTheEndTo32Bits,
    BlocksIn(&'static str),
    ListsOnePage,
    ListsOnlyFinished,
    ListsTwice,
    ListsWithoutSizes,
    ListsWithoutTimes,
    SharesNothing,
    LocksOnlyItsOwnHandle,
    EmptiesTheStoreOnOpening,
}

const BUFFER: usize = 4096;

#[derive(Default)]
struct Content {
    readable: Vec<u8>,
    held_back: Vec<u8>,
    /// Bytes that count towards the length before they are stored.
    announced: usize,
    is_finished: bool,
}

type Artifact = Arc<Mutex<Content>>;

#[derive(Clone)]
pub(crate) struct Flawed {
    flaw: Flaw,
    latency: Duration,
    artifacts: Arc<Mutex<HashMap<String, Artifact>>>,
    newest: Arc<Mutex<Artifact>>,
    /// Not shared between handles.
    creating: Arc<tokio::sync::Mutex<()>>,
}

struct Writer {
    store: Flawed,
    name: String,
    artifact: Artifact,
    leader: Option<Artifact>,
    is_finished: bool,
}

impl Flawed {
    pub(crate) fn new(flaw: Flaw) -> Self {
        Self {
            flaw,
            latency: Duration::ZERO,
            artifacts: Arc::default(),
            newest: Arc::default(),
            creating: Arc::default(),
        }
    }

    pub(crate) fn with_latency(self, latency: Duration) -> Self {
        Self { latency, ..self }
    }

    pub(crate) fn another_handle(&self) -> Self {
        match self.flaw {
            Flaw::SharesNothing => return Self::new(self.flaw),
            Flaw::EmptiesTheStoreOnOpening => self.artifacts.lock().unwrap().clear(),
            _ => {}
        }
        Self { creating: Arc::default(), ..self.clone() }
    }

    /// The await in the middle of a call that is not atomic.
    async fn gap(&self) {
        if self.latency.is_zero() {
            tokio::task::yield_now().await;
        } else {
            tokio::time::sleep(self.latency).await;
        }
    }

    async fn begin(&self, call: &'static str) {
        self.block(call);
        if !self.latency.is_zero() {
            tokio::time::sleep(self.latency).await;
        }
    }

    fn block(&self, call: &'static str) {
        if self.flaw == Flaw::BlocksIn(call) {
            std::thread::sleep(Duration::from_millis(100));
        }
    }

    fn name(&self, key: &SpoolKey) -> String {
        let key = key.as_str();
        match self.flaw {
            Flaw::KeepsTheStartOfAKey => key[..key.len().min(64)].to_owned(),
            Flaw::KeepsTheEndOfAKey => key[key.len().saturating_sub(100)..].to_owned(),
            Flaw::FoldsPunctuation => key.replace('.', "_"),
            _ => key.to_owned(),
        }
    }

    fn get(&self, name: &str) -> Option<Artifact> {
        self.artifacts.lock().unwrap().get(name).cloned()
    }

    fn find(&self, key: &SpoolKey) -> Result<Artifact, SpoolError> {
        let empty = (self.flaw == Flaw::ReadsMissingAsEmpty).then(Artifact::default);
        self.get(&self.name(key)).or(empty).ok_or_else(|| SpoolError::NotFound(key.clone()))
    }

    fn put_back(&self, name: &str, artifact: &Artifact) {
        self.artifacts.lock().unwrap().entry(name.to_owned()).or_insert_with(|| artifact.clone());
    }

    fn buffers(&self) -> bool {
        use Flaw::{BuffersAndSaysSo, BuffersInSecret, BuffersOutOfOrder, TimerRevives};
        matches!(self.flaw, BuffersAndSaysSo | BuffersInSecret | BuffersOutOfOrder | TimerRevives)
    }
}

fn flush(artifact: &Artifact) {
    let content = &mut *artifact.lock().unwrap();
    content.readable.append(&mut content.held_back);
}

#[async_trait]
impl SpoolStore for Flawed {
    async fn create(
        &self,
        key: &SpoolKey,
        options: CreateOptions,
    ) -> Result<Box<dyn SpoolWriter>, SpoolError> {
        self.begin("create").await;
        let follows = options.follows.filter(|_| self.flaw != Flaw::BuffersOutOfOrder);
        let leader = follows.and_then(|leader| self.get(&self.name(&leader)));
        leader.iter().for_each(flush);
        let (name, artifact) = (self.name(key), Artifact::default());
        let _only_creator = match self.flaw {
            Flaw::LocksOnlyItsOwnHandle => Some(self.creating.lock().await),
            _ => None,
        };
        if self.get(&name).is_some() && self.flaw != Flaw::OverwritesOnCreate {
            return Err(SpoolError::AlreadyExists(key.clone()));
        }
        if let Flaw::LooksThenCreates
        | Flaw::LoserDeletesTheArtifact
        | Flaw::LocksOnlyItsOwnHandle = self.flaw
        {
            self.gap().await;
        }
        let mut artifacts = self.artifacts.lock().unwrap();
        if self.flaw == Flaw::LoserDeletesTheArtifact && artifacts.remove(&name).is_some() {
            return Err(SpoolError::AlreadyExists(key.clone()));
        }
        if self.flaw != Flaw::ExistsOnlyOnceWritten {
            artifacts.insert(name.clone(), artifact.clone());
        }
        *self.newest.lock().unwrap() = artifact.clone();
        Ok(Box::new(Writer { store: self.clone(), name, artifact, leader, is_finished: false }))
    }

    async fn read(&self, key: &SpoolKey, range: Range<u64>) -> Result<Bytes, SpoolError> {
        self.begin("read").await;
        assert_ne!(self.flaw, Flaw::PanicsOnRead, "broken on purpose");
        let artifact = self.find(key)?;
        let content = &artifact.lock().unwrap().readable;
        let (Range { start, end }, length) = (range, content.len() as u64);
        let low_bits = u64::from(u32::MAX);
        let range = match self.flaw {
            Flaw::FailsPastTheEnd if start > length => return Err(SpoolError::backend("416")),
            Flaw::IncludesTheEndOfARange => [start, end.saturating_add(1)],
            Flaw::CutsLongReadsShort => [start, end.min(start.saturating_add(8 << 20))],
            Flaw::CutsOffsetsTo32Bits => [start & low_bits, end & low_bits],
            Flaw::CutsTheEndTo32Bits => [start, end & low_bits],
            _ => [start, end],
        };
        let [start, end] = range.map(|at| usize::try_from(at.min(length)).unwrap());
        Ok(Bytes::copy_from_slice(content.get(start..end).unwrap_or_default()))
    }

    async fn length(&self, key: &SpoolKey) -> Result<u64, SpoolError> {
        self.begin("length").await;
        let artifact = self.find(key)?;
        let content = artifact.lock().unwrap();
        Ok((content.readable.len() + content.announced) as u64)
    }

    async fn delete(&self, key: &SpoolKey) -> Result<(), SpoolError> {
        self.begin("delete").await;
        let (name, mut artifacts) = (self.name(key), self.artifacts.lock().unwrap());
        match self.flaw {
            Flaw::ForgetsToDelete => {}
            Flaw::DeletesByPrefix => artifacts.retain(|other, _| !other.starts_with(&name)),
            _ => drop(artifacts.remove(&name)),
        }
        Ok(())
    }

    fn max_buffered(&self) -> u64 {
        if self.buffers() && self.flaw != Flaw::BuffersInSecret { BUFFER as u64 } else { 0 }
    }

    fn list(&self) -> Option<Listing> {
        self.block("list");
        let mut all = Vec::new();
        for (name, artifact) in self.artifacts.lock().unwrap().iter() {
            let content = artifact.lock().unwrap();
            let bytes = content.readable.len() as u64;
            let mut listed = Listed::new(name.parse().unwrap(), bytes, SystemTime::now());
            match self.flaw {
                Flaw::ListsOnePage if all.len() == 1000 => break,
                Flaw::ListsOnlyFinished if !content.is_finished => continue,
                Flaw::ListsTwice => all.push(Ok(listed.clone())),
                Flaw::ListsWithoutSizes => listed.bytes = 0,
                Flaw::ListsWithoutTimes => listed.modified = SystemTime::UNIX_EPOCH,
                _ => {}
            }
            all.push(Ok(listed));
        }
        Some(Box::pin(futures_util::stream::iter(all)))
    }
}

impl Writer {
    fn flush(&self) {
        self.leader.iter().chain([&self.artifact]).for_each(flush);
    }

    fn put_back(&self) {
        self.store.put_back(&self.name, &self.artifact);
    }
}

#[async_trait]
impl SpoolWriter for Writer {
    async fn append(&mut self, mut bytes: Bytes) -> Result<(), SpoolError> {
        let store = &self.store;
        store.begin("append").await;
        if self.is_finished && store.flaw != Flaw::AppendsAfterFinish {
            return Err(SpoolError::Finished);
        }
        match store.flaw {
            Flaw::TreatsBytesAsText => bytes = String::from_utf8_lossy(&bytes).into_owned().into(),
            Flaw::AppendRevives | Flaw::ExistsOnlyOnceWritten => self.put_back(),
            Flaw::WritesToTheNewestKey => self.artifact = store.newest.lock().unwrap().clone(),
            Flaw::WritesByKey => self.artifact = store.get(&self.name).unwrap_or_default(),
            Flaw::LooksThenAppends if store.get(&self.name).is_some() => {
                store.gap().await;
                self.put_back();
            }
            Flaw::GrowsThenFills => {
                let length = self.artifact.lock().unwrap().readable.len();
                self.artifact.lock().unwrap().readable.resize(length + bytes.len(), 0);
                store.gap().await;
                self.artifact.lock().unwrap().readable.truncate(length);
            }
            Flaw::CountsThenStores => {
                self.artifact.lock().unwrap().announced = bytes.len();
                store.gap().await;
                store.gap().await;
                self.artifact.lock().unwrap().announced = 0;
            }
            Flaw::TimerRevives => {
                let (store, name, artifact) =
                    (store.clone(), self.name.clone(), self.artifact.clone());
                tokio::spawn(async move {
                    tokio::time::sleep(Duration::from_secs(1)).await;
                    store.put_back(&name, &artifact);
                });
            }
            _ => {}
        }
        self.artifact.lock().unwrap().held_back.extend_from_slice(&bytes);
        if !store.buffers() || self.artifact.lock().unwrap().held_back.len() > BUFFER {
            self.flush();
        }
        Ok(())
    }

    async fn finish(&mut self) -> Result<(), SpoolError> {
        self.store.begin("finish").await;
        match self.store.flaw {
            Flaw::HangsOnFinish => std::future::pending().await,
            Flaw::FailsASecondFinish if self.is_finished => return Err(SpoolError::Finished),
            Flaw::FinishRevives | Flaw::ExistsOnlyOnceWritten => self.put_back(),
            Flaw::VanishesDuringFinish => {
                self.store.artifacts.lock().unwrap().remove(&self.name);
                self.store.gap().await;
                self.put_back();
            }
            _ => {}
        }
        self.flush();
        (self.is_finished, self.artifact.lock().unwrap().is_finished) = (true, true);
        Ok(())
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.store.block("dropping a writer");
        match self.store.flaw {
            _ if self.is_finished => {}
            Flaw::DiscardsWhenDropped => {
                drop(self.store.artifacts.lock().unwrap().remove(&self.name));
            }
            Flaw::DropRevives => self.put_back(),
            _ => {}
        }
    }
}
