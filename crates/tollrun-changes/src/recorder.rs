//! The handle on one run's recording.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::{fmt, io, mem};

use tollrun_scrub::Secrets;

use crate::concealment::{ConcealedNames, Concealment};
use crate::journal::{self, Content, Journal, Record, Start};
use crate::manifest::MovedTree;
use crate::node::{Inode, Kept, Time, now};
use crate::recording::{Advice, Operation, Recording};
use crate::scope::Scope;
use crate::summary::Recorded;

pub(crate) static BOOT: LazyLock<String> =
    LazyLock::new(|| fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default());

/// What a [`Recorder`] is to keep.
#[derive(Clone, Debug)]
#[must_use]
pub struct Limits {
    keep: u64,
    skip: Vec<String>,
}

impl Limits {
    /// Keeps at most this many bytes of content. Changes beyond that are listed, but cannot be undone.
    pub fn new(keep: u64) -> Self {
        Self { keep, skip: Vec::new() }
    }

    /// Only names these directories, and does not follow what happens in them. A pattern is a directory's
    /// name, its path in the workspace, or `*/NAME` for each directory that holds `NAME`.
    pub fn with_skipped(self, patterns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { skip: patterns.into_iter().map(Into::into).collect(), ..self }
    }
}

/// Records the changes of one run. Clones are the same recorder.
///
/// Whoever watches the command calls [`begin`](Self::begin), and then [`before`](Self::before) for each
/// operation. Neither a full disk nor a limit makes that fail: [`finish`](Self::finish) says what was missed.
#[derive(Clone)]
pub struct Recorder(Arc<Mutex<Inner>>);

struct Inner {
    store: PathBuf,
    key: String,
    limits: Limits,
    concealment: Concealment,
    phase: Phase,
    /// When a job took the rest of the recording over.
    ended: Option<Time>,
    /// It adds what it has kept to this.
    growth: Arc<AtomicU64>,
}

enum Phase {
    /// Nothing is recorded. If something went wrong, this says what.
    Idle(Option<String>),
    Prepared(Journal),
    Recording(Box<Recording>),
}

impl Recorder {
    pub(crate) fn new(store: PathBuf, key: &str, limits: Limits, growth: Arc<AtomicU64>) -> Self {
        let (key, concealment) = (key.to_owned(), Concealment::default());
        let inner = Inner {
            store,
            key,
            limits,
            concealment,
            phase: Phase::Idle(None),
            ended: None,
            growth,
        };
        Self(Arc::new(Mutex::new(inner)))
    }

    /// Keeps these secrets out of names and diffs. Call it before [`begin`](Self::begin).
    #[must_use]
    pub fn with_secrets(self, secrets: &Secrets) -> Self {
        self.lock().concealment = if secrets.is_empty() {
            Concealment::Nothing
        } else {
            Concealment::Secrets(secrets.clone())
        };
        self
    }

    /// The journal, which is open for appending.
    ///
    /// For a path at which nothing is, a watcher may do without [`before`](Self::before). It then appends a
    /// NUL, the path, `//` and a NUL, in one write.
    ///
    /// # Errors
    /// It cannot be made, so nothing will be recorded.
    #[doc(hidden)]
    pub fn journal(&self) -> io::Result<Arc<File>> {
        self.lock().journal().map(|journal| journal.file)
    }

    /// Starts to record changes in these places, in place of any earlier recording.
    ///
    /// # Errors
    /// The journal cannot be made, or the workspace cannot be opened. Nothing will be recorded.
    pub fn begin(&self, scope: Scope) -> io::Result<()> {
        let mut inner = self.lock();
        let journal = inner.journal()?;
        inner.begin(scope, &journal, now())
    }

    /// Adds a path to the scope.
    pub fn include(&self, path: &Path) {
        if let Phase::Recording(recording) = &mut self.lock().phase
            && !recording.start.scope.contains(path)
        {
            recording.record(Record::Included(path.to_owned()));
        }
    }

    /// Records what the operation is about to change. It may go on once this has returned.
    pub fn before(&self, operation: Operation<'_>) -> Advice {
        match &mut self.lock().phase {
            Phase::Recording(recording) => recording.before(operation),
            Phase::Idle(_) | Phase::Prepared(_) => Advice::Stop,
        }
    }

    /// Says that a change may have gone unseen. `why` follows the word "because".
    pub fn note_gap(&self, why: &str) {
        if let Phase::Recording(recording) = &mut self.lock().phase {
            recording.note_gap(why.to_owned());
        }
    }

    /// Goes on under another key, and gives a recorder that has all up to now and is only to be finished.
    #[must_use]
    #[doc(hidden)]
    pub fn continue_as(&self, key: &str) -> Self {
        let (mut inner, time) = (self.lock(), now());
        let mut phase = mem::replace(&mut inner.phase, Phase::Idle(None));
        let old_key = mem::replace(&mut inner.key, key.to_owned());
        if let Phase::Recording(recording) = &mut phase {
            recording.catch_up();
            let journal = recording.journal.link_as(journal_of(&inner.store, key));
            // A failure is in the phase, and so in the completion.
            let _ = inner.begin(recording.start.scope.clone(), &journal, time);
        }
        Self(Arc::new(Mutex::new(Inner {
            store: inner.store.clone(),
            key: old_key,
            limits: inner.limits.clone(),
            concealment: inner.concealment.clone(),
            phase,
            ended: Some(time),
            growth: Arc::clone(&inner.growth),
        })))
    }

    /// What [`finish`](Self::finish) would give, if that is known without touching a file. It does not block.
    #[doc(hidden)]
    pub fn finish_if_idle(&self) -> Option<Recorded> {
        match &self.0.try_lock().ok()?.phase {
            Phase::Idle(why) => Some(Recorded::untracked(why.clone())),
            Phase::Prepared(_) | Phase::Recording(_) => None,
        }
    }

    /// Works out the net effect, and saves it in the store. If it has never begun, the changes are untracked.
    pub fn finish(&self) -> Recorded {
        let mut inner = self.lock();
        match mem::replace(&mut inner.phase, Phase::Idle(None)) {
            Phase::Idle(why) => Recorded::untracked(why),
            Phase::Prepared(journal) => {
                journal.remove();
                Recorded::untracked(None)
            }
            Phase::Recording(mut recording) => {
                if inner.ended.is_none() {
                    recording.catch_up();
                }
                inner.growth.fetch_add(inner.limits.keep.saturating_sub(recording.room()), Relaxed);
                recording.finish(&inner.concealment, inner.ended, false)
            }
        }
    }

    /// Says where the content of a file can be found while it has no name in the scope.
    pub(crate) fn note_in_transit(&self, inode: Inode, path: PathBuf) {
        if let Phase::Recording(recording) = &mut self.lock().phase {
            let kept = Ok(Kept::Moved(path));
            recording.record(Record::Content(Content {
                inode,
                kept,
                checksum: None,
                is_written: false,
            }));
        }
    }

    /// Says that a tree is about to be renamed whose content is not to be followed.
    pub(crate) fn before_moving(&self, tree: MovedTree) {
        if let Phase::Recording(recording) = &mut self.lock().phase {
            recording.note_a_moved_tree(tree);
        }
    }

    /// Has these paths shown under those names, and left out of the diff, unless it has the secrets themselves.
    pub(crate) fn inherit(&self, names: &ConcealedNames) {
        let concealment = &mut self.lock().concealment;
        if !names.is_empty() && !matches!(concealment, Concealment::Secrets(_)) {
            *concealment = Concealment::Inherited(names.clone());
        }
    }

    fn lock(&self) -> MutexGuard<'_, Inner> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Inner {
    fn journal(&mut self) -> io::Result<Journal> {
        match &self.phase {
            Phase::Prepared(journal) => Ok(journal.clone()),
            Phase::Recording(recording) => Ok(recording.journal.clone()),
            Phase::Idle(_) => {
                let created = Journal::create(journal_of(&self.store, &self.key));
                self.phase = match &created {
                    Ok(journal) => Phase::Prepared(journal.clone()),
                    Err(error) => {
                        Phase::Idle(Some(format!("{:?} cannot be written: {error}", self.store)))
                    }
                };
                created
            }
        }
    }

    fn begin(&mut self, scope: Scope, journal: &Journal, started: Time) -> io::Result<()> {
        let start = Start {
            version: journal::VERSION,
            key: self.key.clone(),
            started,
            boot: BOOT.clone(),
            scope,
            skip: self.limits.skip.clone(),
            has_secrets: !matches!(self.concealment, Concealment::Nothing),
        };
        journal.append(&Record::Start(start.clone()));
        match Recording::new(start, journal.clone(), &self.store, self.limits.keep) {
            Ok(recording) => self.phase = Phase::Recording(recording.into()),
            Err(error) => {
                journal.remove();
                self.phase = Phase::Idle(Some(format!("the workspace cannot be opened: {error}")));
                return Err(error);
            }
        }
        Ok(())
    }
}

impl fmt::Debug for Recorder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recorder").finish_non_exhaustive()
    }
}

pub(crate) fn journal_of(store: &Path, key: &str) -> PathBuf {
    store.join(format!("{key}.{}", journal::EXTENSION))
}
