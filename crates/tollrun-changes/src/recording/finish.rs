//! Looks at each touched path again, and writes the differences to the manifest.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io, mem};

use tollrun_scrub::Secrets;
use twox_hash::XxHash3_64;

use super::state::{Before, Recording};
use crate::concealment::Concealment;
use crate::content::{KeptContent, LARGEST_CHECKSUMMED, LARGEST_PACKED, checksum, read_whole};
use crate::diff::{LARGEST_SHOWN, is_text};
use crate::files::Handle;
use crate::git_index::{is_an_index, is_in_a_git_directory, what_is_staged};
use crate::manifest::{ConcealedTree, Entry, Footer, Header, ManifestWriter, MovedTree};
use crate::node::{FileState, Inode, Kept, Node, Time, now};
use crate::stored_path::StoredPath;
use crate::summary::{Recorded, Tally};

/// So much of what the run has written is kept too, so that its diff outlasts later edits.
const MOST_NEW_CONTENT: u64 = 16 << 20;

/// A path that the run has touched.
struct Touched {
    path: Arc<Path>,
    /// Whether nothing was there before the run.
    is_new: bool,
    /// Whether it is new, and lies in a skipped tree.
    is_skipped: bool,
}

struct Finishing<'a> {
    recording: Recording,
    /// What was at each path that the run has touched.
    before: &'a HashMap<Arc<Path>, Before>,
    concealment: &'a Concealment,
    header: Header,
    /// It is made for the first entry, so that a run which has changed nothing leaves nothing.
    writer: Option<io::Result<ManifestWriter>>,
    tally: Tally,
    /// The originals whose old content some entry needs.
    needed: HashSet<usize>,
    /// Nothing new is kept once the keeper's room has shrunk to this.
    least_room: u64,
}

impl Recording {
    /// `ended` is the time of the run's last change, if that was not just now.
    pub(crate) fn finish(
        mut self,
        concealment: &Concealment,
        ended: Option<Time>,
        is_recovered: bool,
    ) -> Recorded {
        if self.before.is_empty() && self.skipped.is_empty() && self.gap.is_none() {
            self.journal.remove();
            return Recorded::default();
        }
        if let Err(error) = self.find_other_names() {
            self.note_gap(format!("the other names of a hard link could not be found: {error}"));
        }
        let touched = self.touched_paths();
        let (scope, examined) = (self.start.scope.clone(), now());
        let before = mem::take(&mut self.before);
        let mut finishing = Finishing {
            header: Header::new(scope, self.start.started, ended.unwrap_or(examined), examined),
            least_room: self.keeper.room().saturating_sub(MOST_NEW_CONTENT),
            recording: self,
            before: &before,
            concealment,
            writer: None,
            tally: Tally::default(),
            needed: HashSet::new(),
        };
        finishing.compare_all(&touched);
        finishing.close(is_recovered)
    }

    /// A file that is changed under one name changes under all. Only then is the rest of the tree read.
    fn find_other_names(&mut self) -> io::Result<()> {
        let mut wanted: BTreeMap<PathBuf, HashSet<u64>> = BTreeMap::new();
        for (path, before) in &self.before {
            let Before::File(index) = before else { continue };
            let original = &self.originals[*index];
            let is_as_it_was = || {
                let found = self.files.get(path).map(|it| FileState::of(&it));
                let state = &original.state;
                found.is_ok_and(|it| (it.inode, it.access.mode) == (state.inode, state.access.mode))
            };
            if original.names < original.state.links
                && (original.is_written || original.may_have_a_new_mode && !is_as_it_was())
            {
                let top = self.start.scope.top_of(path).to_owned();
                wanted.entry(top).or_default().insert(original.state.inode.number);
            }
        }
        for (top, inodes) in wanted {
            let Self { files, rules, start, .. } = self;
            let may_enter = |it: &Path| {
                start.scope.contains(it) && !rules.names(it) && !rules.marks(it, files, |_| false)
            };
            for path in files.names_of(&inodes, &top, may_enter)? {
                let found = self.files.find(&path)?.filter(|it| {
                    self.start.scope.contains(&path) && self.by_inode.contains_key(&Inode::of(it))
                });
                found.map_or(Ok(()), |handle| self.note(&path, Some(&handle)))?;
            }
        }
        Ok(())
    }

    /// They are in order. A tree that the run has made shows only now whether it is to be skipped.
    fn touched_paths(&mut self) -> Vec<Touched> {
        self.rules.forget();
        let is_new = |(path, before): (&Arc<Path>, &Before)| {
            (Arc::clone(path), matches!(before, Before::Absent))
        };
        let mut paths: Vec<(Arc<Path>, bool)> = self.before.iter().map(is_new).collect();
        paths.sort_unstable();
        // The answer is the same for all the paths in a directory, and those mostly follow each other.
        let mut last: Option<(Option<&OsStr>, bool)> = None;
        let mut touched = Vec::with_capacity(paths.len());
        for (path, is_new) in &paths {
            let parent = path.parent().map(Path::as_os_str);
            let is_skipped = match last {
                _ if !is_new => false,
                Some((directory, is_skipped)) if directory == parent => is_skipped,
                _ => last.insert((parent, self.skipped_tree(path).is_some())).1,
            };
            touched.push(Touched { path: Arc::clone(path), is_new: *is_new, is_skipped });
        }
        touched
    }
}

impl Finishing<'_> {
    fn compare_all(&mut self, touched: &[Touched]) {
        let may_have_moved = self.recording.originals.iter().any(|it| is_unsettled(&it.state));
        // A file that was only moved has no copy, so its entry waits until its new place has been seen.
        let mut waiting = Vec::new();
        let mut gone: Option<&Path> = None;
        for &Touched { ref path, is_new, is_skipped } in touched {
            // A temporary tree takes one look, however many files the run has had in it.
            if is_new && gone.is_some_and(|tree| path.starts_with(tree)) {
                continue;
            }
            let before = &self.before[path];
            let compared = match before {
                _ if is_skipped && may_have_moved => self.look_for_a_moved_file(path),
                _ if is_skipped => Ok(()),
                Before::File(index) if is_unsettled(&self.recording.originals[*index].state) => {
                    waiting.push((path, before));
                    self.look_for_a_moved_file(path)
                }
                _ => self.recording.files.find(path).and_then(|found| {
                    gone = found.is_none().then_some(path);
                    self.compare(path, before, found.as_ref())
                }),
            };
            self.recording.note_if_failed(path, compared);
        }
        for (path, before) in waiting {
            let found = self.recording.files.find(path);
            let compared = found.and_then(|found| self.compare(path, before, found.as_ref()));
            self.recording.note_if_failed(path, compared);
        }
    }

    fn look_for_a_moved_file(&mut self, path: &Path) -> io::Result<()> {
        let found = self.recording.files.find(path)?;
        if let Some(handle) = &found {
            self.note_if_moved(path, handle);
        }
        Ok(())
    }

    /// If this is an original with no copy, its content is now known to be here.
    fn note_if_moved(&mut self, path: &Path, handle: &Handle) {
        let Recording { by_inode, originals, keeper, .. } = &mut self.recording;
        let found = FileState::of(handle);
        let Some(original) = by_inode.get(&found.inode).map(|&it| &mut originals[it]) else {
            return;
        };
        let state = &mut original.state;
        if original.is_written
            || !handle.metadata.is_file()
            || found.size != state.size
            || original.may_be_gone && found.modified != state.modified
            || !is_unsettled(state)
        {
            return;
        }
        let (checksum, content) = read_and_sum(handle);
        if original.may_be_gone && state.checksum.is_some() && state.checksum != checksum {
            return;
        }
        keeper.release(state);
        let content = content.filter(|_| keeper.room() > self.least_room);
        let packed = content.and_then(|content| keeper.pack(&content).ok());
        (state.checksum, state.modified) = (checksum, found.modified);
        state.kept = Some(packed.unwrap_or_else(|| Kept::Moved(path.to_owned())));
    }

    fn compare(&mut self, path: &Path, before: &Before, found: Option<&Handle>) -> io::Result<()> {
        if let Some(handle) = found {
            self.note_if_moved(path, handle);
        }
        let mut after = Node::of(found)?;
        let (old, index) = match before {
            Before::Absent if after.is_directory() && self.recording.skips(path) => return Ok(()),
            Before::Absent => (Node::Absent, None),
            Before::File(index) => {
                (Node::File(self.recording.originals[*index].state.clone()), Some(*index))
            }
            Before::Other(node) => ((**node).clone(), None),
        };
        let original = index.map(|it| &self.recording.originals[it]);
        let is_unwritten = original.is_some_and(|it| !it.is_written && !it.may_be_gone);
        if let (Node::File(old), Node::File(new), true) = (&old, &after, is_unwritten)
            && (old.inode, old.access.mode) == (new.inode, new.access.mode)
        {
            // If its content differs, someone else has written it.
            return Ok(());
        }
        let mut content = None;
        if let (Node::File(state), Some(handle)) = (&mut after, found) {
            (state.checksum, content) = read_and_sum(handle);
            state.binary = content.as_deref().is_some_and(|it| !is_text(it));
        }
        let kept = self.kept_content();
        if old.equals(&after, |old, new| found.is_some_and(|it| kept.matches(old, new, it))) {
            return Ok(());
        }

        self.needed.extend(index);
        let staged = found.filter(|_| is_an_index(path)).and_then(what_is_staged);
        let mut entry =
            Entry { path: path.to_owned(), before: old, after, staged, concealed: None };
        entry.concealed = self.conceal(&entry, found);
        let keeper = &mut self.recording.keeper;
        if let (Node::File(state), Some(content), None) =
            (&mut entry.after, content, &entry.concealed)
            && keeper.room() > self.least_room
            && !state.binary
            && !is_in_a_git_directory(self.header.scope.shown(path))
        {
            state.kept = keeper.pack(&content).ok();
        }
        self.tally.add(&entry, &self.header.scope);
        self.write(|writer| writer.write(&entry));
        Ok(())
    }

    fn kept_content(&self) -> KeptContent<'_> {
        KeptContent { directory: &self.recording.directory, files: Some(&self.recording.files) }
    }

    fn was_absent(&self, path: &Path) -> bool {
        matches!(self.before.get(path), Some(Before::Absent))
    }

    /// A path with no record was a skipped tree.
    fn was_a_directory(&self, path: &Path) -> bool {
        self.before
            .get(path)
            .is_none_or(|it| matches!(it, Before::Other(node) if node.is_directory()))
    }

    fn concealed_name(&self, path: &Path) -> Option<PathBuf> {
        self.concealment.name_for(path, &self.header.scope, |it| self.was_absent(it))
    }

    /// The name to show for an entry whose name or content may hold a secret.
    fn conceal(&self, entry: &Entry, found: Option<&Handle>) -> Option<String> {
        let hides_its_content = || match self.concealment {
            Concealment::Secrets(secrets) => self.content_holds(secrets, entry, found),
            Concealment::Unknown => true,
            Concealment::Nothing | Concealment::Inherited(_) => false,
        };
        let own_name = || self.header.scope.shown(&entry.path).to_owned();
        let name = self.concealed_name(&entry.path).or_else(|| hides_its_content().then(own_name));
        name.map(|it| it.to_string_lossy().into_owned())
    }

    fn content_holds(&self, secrets: &Secrets, entry: &Entry, found: Option<&Handle>) -> bool {
        let holds_one = |node: &Node, read: &dyn Fn(&FileState) -> io::Result<Vec<u8>>| match node {
            Node::Symlink(target) => holds_a_secret(secrets, target.as_os_str().as_encoded_bytes()),
            Node::File(state) if state.size <= LARGEST_SHOWN => {
                read(state).map_or(true, |content| holds_a_secret(secrets, &content))
            }
            _ => false,
        };
        let read_new = |state: &FileState| {
            read_whole(found.ok_or(io::ErrorKind::NotFound)?.open()?, state.size)
        };
        holds_one(&entry.before, &|state| self.kept_content().read(state))
            || holds_one(&entry.after, &read_new)
    }

    fn write(&mut self, write: impl FnOnce(&mut ManifestWriter) -> io::Result<()>) {
        let create = || ManifestWriter::create(&self.recording.directory, &self.header);
        if let Ok(writer) = self.writer.get_or_insert_with(create)
            && let Err(error) = write(writer)
        {
            self.writer = Some(Err(error));
        }
    }

    fn footer(&self, is_recovered: bool) -> Footer {
        let Recording { skipped, moved_trees, files, gap, not_kept, .. } = &self.recording;
        let came_and_went =
            |tree: &Path| self.was_absent(tree) && matches!(files.find(tree), Ok(None));
        let skipped = skipped.iter().filter(|tree| !came_and_went(tree));
        let with_its_name = |tree: &PathBuf| {
            let name = self.concealed_name(tree)?.to_string_lossy().into_owned();
            Some(ConcealedTree { path: tree.clone(), name })
        };
        // A tree that took a directory's place stays, since an undo puts that directory's files back into it.
        let can_go_back =
            |tree: &&MovedTree| tree.from != tree.to && !self.was_a_directory(&tree.to);
        Footer {
            concealed_trees: skipped.clone().filter_map(with_its_name).collect(),
            skipped: skipped.cloned().map(StoredPath).collect(),
            moved_trees: moved_trees.values().filter(can_go_back).cloned().collect(),
            gap: match self.concealment {
                Concealment::Secrets(secrets) => gap.as_deref().map(|why| secrets.scrub(why)),
                _ => gap.clone(),
            },
            not_kept: not_kept.clone(),
            is_recovered,
        }
    }

    fn close(mut self, is_recovered: bool) -> Recorded {
        let Recording { originals, keeper, .. } = &mut self.recording;
        for (index, original) in originals.iter_mut().enumerate() {
            if self.needed.contains(&index) {
                keeper.make_readable(&original.state);
            } else {
                keeper.release(&mut original.state);
            }
        }
        let footer = self.footer(is_recovered);
        let mut recorded = mem::take(&mut self.tally).finish(&footer, &self.header.scope);
        let mut is_saved = false;
        if let Some(changes) = &mut recorded.changes {
            self.write(|_| Ok(()));
            match self.writer.take().map_or(Ok(()), |writer| writer?.finish(&footer)) {
                Ok(()) => is_saved = true,
                Err(error) => {
                    changes.undoable = false;
                    recorded.notes.push(format!("[changes] they could not be saved: {error}"));
                }
            }
        }
        if !is_saved {
            // Most runs have made no directory.
            let _ = fs::remove_dir_all(&self.recording.directory);
        }
        self.recording.journal.remove();
        recorded
    }
}

/// Whether the content has no copy, so that it matters where the file itself has gone.
fn is_unsettled(state: &FileState) -> bool {
    matches!(state.kept, None | Some(Kept::Linked(_) | Kept::Moved(_)))
}

/// A file's checksum unless it is too large for one, and its content if that is small enough for the pack.
fn read_and_sum(file: &Handle) -> (Option<u64>, Option<Vec<u8>>) {
    match file.metadata.len() {
        size @ ..=LARGEST_PACKED => {
            let content = file.open().and_then(|file| read_whole(file, size)).ok();
            (content.as_deref().map(XxHash3_64::oneshot), content)
        }
        size if size <= LARGEST_CHECKSUMMED => (file.open().and_then(checksum).ok(), None),
        _ => (None, None),
    }
}

fn holds_a_secret(secrets: &Secrets, content: &[u8]) -> bool {
    let mut scrubber = secrets.scrubber();
    [scrubber.push(content.to_vec().into()), scrubber.finish()].concat() != content
}
