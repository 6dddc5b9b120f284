//! What a run's journal says so far.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::content::{Keeper, NotKept};
use crate::files::Files;
use crate::journal::{Content, Journal, Record, Start};
use crate::manifest::MovedTree;
use crate::node::{FileState, Inode, Kept, Node};
use crate::skip::SkipRules;

/// These two bound the host's memory, at about 150 MB, and the manifest's size. Skipped trees count as paths.
const MOST_PATHS: usize = 500_000;
const MOST_BYTES_OF_PATHS: usize = 64 << 20;

pub(crate) struct Recording {
    pub(crate) start: Start,
    pub(crate) journal: Journal,
    /// Where its content and its manifest go.
    pub(super) directory: PathBuf,
    pub(super) files: Files,
    pub(super) keeper: Keeper,
    pub(super) rules: SkipRules,
    /// What was at each path that the run has touched.
    pub(super) before: HashMap<Arc<Path>, Before>,
    /// The length of all those paths, and of those in `skipped` and `moved_trees`.
    bytes_of_paths: usize,
    pub(super) originals: Vec<Original>,
    /// Indexes into `originals`. Content is followed by inode, since a file can be reached by many names.
    pub(super) by_inode: HashMap<Inode, usize>,
    pub(super) skipped: BTreeSet<PathBuf>,
    pub(super) moved_trees: HashMap<Inode, MovedTree>,
    /// Why a change may be missing.
    pub(super) gap: Option<String>,
    pub(super) not_kept: Option<NotKept>,
}

/// A [`Node`] in little room.
pub(super) enum Before {
    Absent,
    /// An index into `originals`.
    File(usize),
    Other(Box<Node>),
}

/// A regular file that was there before the run.
pub(super) struct Original {
    pub(super) state: FileState,
    /// How many of its names the run has touched.
    pub(super) names: u64,
    /// Whether its content may have changed.
    pub(super) is_written: bool,
    pub(super) may_have_a_new_mode: bool,
    /// Whether it may have been deleted, so that a file with its [`Inode`] may be another one.
    pub(super) may_be_gone: bool,
}

impl Recording {
    pub(crate) fn new(start: Start, journal: Journal, store: &Path, keep: u64) -> io::Result<Self> {
        let directory = store.join(&start.key);
        Ok(Self {
            files: Files::new(start.scope.workspace())?,
            keeper: Keeper::new(directory.clone(), keep),
            rules: SkipRules::new(&start.skip, &start.scope),
            start,
            journal,
            directory,
            before: HashMap::new(),
            bytes_of_paths: 0,
            originals: Vec::new(),
            by_inode: HashMap::new(),
            skipped: BTreeSet::new(),
            moved_trees: HashMap::new(),
            gap: None,
            not_kept: None,
        })
    }

    /// Reads the recording of a run whose host has died. It can keep nothing more.
    pub(crate) fn replay(journal: &Journal, store: &Path, key: &str) -> io::Result<Self> {
        let mut recording = Err(io::Error::other("their journal is damaged"));
        journal.clone().replay(key, |record| match (record, &mut recording) {
            (Record::Start(start), _) => recording = Self::new(start, journal.clone(), store, 0),
            (record, Ok(recording)) => recording.apply(record),
            (_, Err(_)) => {}
        })?;
        recording
    }

    /// Takes in the new names that someone else has appended to the journal.
    pub(crate) fn catch_up(&mut self) {
        loop {
            match self.journal.read(true) {
                Ok(Some(records)) => records.into_iter().for_each(|record| self.apply(record)),
                Ok(None) => return,
                Err(error) => {
                    return self.note_gap(format!("their journal cannot be read: {error}"));
                }
            }
        }
    }

    pub(crate) fn record(&mut self, record: Record) {
        self.journal.append(&record);
        self.apply(record);
    }

    /// Only the first reason is kept.
    pub(crate) fn note_gap(&mut self, why: String) {
        if self.gap.is_none() {
            self.record(Record::Gap(why));
        }
    }

    /// Notes a gap if this path could not be examined. The journal outlives the secrets, so a run with any names no path.
    pub(super) fn note_if_failed(&mut self, path: &Path, result: io::Result<()>) {
        if let Err(error) = result {
            let path = self.start.scope.shown(path);
            let name = if self.start.has_secrets { "a path".into() } else { format!("{path:?}") };
            self.note_gap(format!("{name} could not be examined: {error}"));
        }
    }

    /// How many more bytes it may keep.
    pub(crate) fn room(&self) -> u64 {
        self.keeper.room()
    }

    pub(super) fn is_full(&self) -> bool {
        let paths = self.before.len() + self.skipped.len() + self.moved_trees.len();
        paths >= MOST_PATHS || self.bytes_of_paths >= MOST_BYTES_OF_PATHS
    }

    fn apply(&mut self, record: Record) {
        match record {
            Record::NewName(path) if !self.start.scope.contains(&path) => {}
            // Markers are left until the end, since looking for them takes system calls.
            Record::NewName(path) => match self.known_skipped_tree(&path).map(Path::to_owned) {
                Some(tree) => self.apply(Record::Skipped(tree)),
                None => self.apply(Record::Found(path, Node::Absent)),
            },
            Record::Found(path, _) if self.before.contains_key(&*path) => {}
            Record::Skipped(tree) if self.skipped.contains(&tree) => {}
            Record::Found(..) | Record::Skipped(_) | Record::MovedTree(_) if self.is_full() => {
                self.gap.get_or_insert_with(|| {
                    format!(
                        "the run touched over {MOST_PATHS} paths, or 64 MiB of them; add its output to changes.skip"
                    )
                });
            }
            Record::Found(path, node) => {
                let before = match node {
                    Node::Absent => Before::Absent,
                    Node::File(state) => Before::File(self.add_a_name(state)),
                    other => Before::Other(other.into()),
                };
                self.bytes_of_paths += path.as_os_str().len();
                self.before.insert(path.into(), before);
            }
            Record::Content(Content { inode, kept, checksum, is_written }) => {
                let Some(&index) = self.by_inode.get(&inode) else { return };
                let original = &mut self.originals[index];
                let still_has_a_name = matches!(kept, Ok(Kept::Linked(_) | Kept::Moved(_)));
                original.may_be_gone |=
                    !is_written && !still_has_a_name && inode.may_recur_after(self.start.started);
                (original.state.checksum, original.is_written) = (checksum, is_written);
                original.state.kept = kept.map_err(|why| self.not_kept.get_or_insert(why)).ok();
            }
            Record::ModeChange(inode) => {
                if let Some(&index) = self.by_inode.get(&inode) {
                    self.originals[index].may_have_a_new_mode = true;
                }
            }
            Record::Skipped(tree) => self.add_a_skipped_tree(tree),
            Record::MovedTree(tree) => {
                self.add_a_skipped_tree(tree.from.clone());
                self.add_a_skipped_tree(tree.to.clone());
                let is_the_runs_own = matches!(self.before.get(&*tree.from), Some(Before::Absent));
                let earlier = self.moved_trees.get_mut(&tree.inode);
                if let Some(earlier) = earlier.filter(|earlier| earlier.to == tree.from) {
                    earlier.to = tree.to;
                } else if !is_the_runs_own {
                    self.bytes_of_paths += tree.from.as_os_str().len() + tree.to.as_os_str().len();
                    self.moved_trees.insert(tree.inode, tree);
                }
            }
            Record::Included(path) => self.start.scope.include(path),
            Record::Gap(why) => drop(self.gap.get_or_insert(why)),
            Record::Start(_) => {}
        }
    }

    fn add_a_skipped_tree(&mut self, tree: PathBuf) {
        let length = tree.as_os_str().len();
        if self.skipped.insert(tree) {
            self.bytes_of_paths += length;
        }
    }

    /// A file that was met under another name keeps the state that it had then.
    fn add_a_name(&mut self, state: FileState) -> usize {
        let known = self.by_inode.get(&state.inode).copied();
        // If all of its names have been met, this is a new file that has got a deleted one's number.
        let index = known
            .filter(|&it| self.originals[it].names < self.originals[it].state.links)
            .unwrap_or_else(|| {
                self.by_inode.insert(state.inode, self.originals.len());
                self.originals.push(Original {
                    state,
                    names: 0,
                    is_written: false,
                    may_have_a_new_mode: false,
                    may_be_gone: false,
                });
                self.originals.len() - 1
            });
        self.originals[index].names += 1;
        index
    }

    /// The directories that hold `path` and could be skipped, from the outermost. A workspace never is.
    fn directories_above<'a>(&self, path: &'a Path) -> impl Iterator<Item = &'a Path> + use<'a> {
        let top = self.start.scope.top_of(path).as_os_str().len();
        let above = path.ancestors().skip(1).take_while(|it| it.as_os_str().len() > top);
        above.collect::<Vec<&Path>>().into_iter().rev()
    }

    fn known_skipped_tree<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        self.directories_above(path).find(|it| self.skipped.contains(*it) || self.rules.names(it))
    }

    /// The skipped tree that holds `path`.
    pub(super) fn skipped_tree<'a>(&mut self, path: &'a Path) -> Option<&'a Path> {
        self.directories_above(path).find(|directory| self.skips(directory))
    }

    /// Whether a directory at this path is the top of a skipped tree. If so, the tree counts as touched.
    pub(super) fn skips(&mut self, directory: &Path) -> bool {
        if self.skipped.contains(directory) {
            return true;
        }
        let is_new = |path: &Path| matches!(self.before.get(path), Some(Before::Absent));
        let is_skipped = directory != self.start.scope.top_of(directory)
            && (self.rules.names(directory) || self.rules.marks(directory, &self.files, is_new));
        if is_skipped {
            self.record(Record::Skipped(directory.to_owned()));
        }
        is_skipped
    }
}

#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests {
    use std::fs;
    use std::io::Write;

    use super::*;
    use crate::concealment::Concealment;
    use crate::journal::VERSION;
    use crate::node::now;
    use crate::recording::Operation;
    use crate::scope::Scope;

    /// Calls `touch` with each of ten skipped trees, when there is room for the paths of only four.
    fn check_is_bounded(touch: impl Fn(&mut Recording, &Path)) {
        let root = tempfile::tempdir().unwrap();
        let root = root.path().canonicalize().unwrap();
        let (workspace, store) = (root.join("workspace"), root.join("store"));
        let trees: Vec<PathBuf> =
            (0..10).map(|it| workspace.join(format!("{it}/node_modules"))).collect();
        for tree in &trees {
            fs::create_dir_all(tree).unwrap();
        }
        let start = Start {
            version: VERSION,
            key: "run".into(),
            started: now(),
            boot: String::new(),
            scope: Scope::new(&workspace).with(&workspace),
            skip: vec!["node_modules".into()],
            has_secrets: false,
        };
        let journal = Journal::create(store.join("run.journal")).unwrap();
        let mut recording = Recording::new(start, journal, &store, 0).unwrap();
        recording.bytes_of_paths = MOST_BYTES_OF_PATHS - 4 * trees[0].as_os_str().len();

        for tree in &trees {
            touch(&mut recording, tree);
        }
        recording.catch_up();
        let changes = recording.finish(&Concealment::default(), None, false).changes.unwrap();
        assert_eq!((changes.skipped.len(), changes.tracked), (4, false));
    }

    #[test]
    fn skipped_trees_count_towards_the_limit_on_paths() {
        check_is_bounded(|recording, tree| {
            recording.before(Operation::Write(&tree.join("new")));
        });
    }

    #[test]
    fn skipped_trees_that_a_watcher_appends_count_too() {
        check_is_bounded(|recording, tree| {
            let record = format!("\0{}/new//\0", tree.display());
            (&*recording.journal.file).write_all(record.as_bytes()).unwrap();
        });
    }
}
