//! Decides what an undo is to do at each path, or why it must not go ahead.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use super::moved_trees::{can_go_back, is_back, notes_on_trees};
use super::options::UndoOptions;
use super::overlap;
use super::refusal::{Obstacle, Obstacles};
use crate::concealment::ConcealedNames;
use crate::content::KeptContent;
use crate::error::ChangesError;
use crate::files::{Files, Handle};
use crate::git_index::{is_in_a_git_directory, what_is_staged};
use crate::manifest::{Entry, Manifest, MovedTree};
use crate::node::{Access, FileState, Inode, Kept, Node, modified};
use crate::scope::Scope;

pub(super) struct Plan<'a> {
    directory: &'a Path,
    manifest: &'a Manifest,
    pub(super) files: Files,
    /// The undo's own changes, sorted by path: `before` is what is there now, and `after` what is to be.
    pub(super) steps: Vec<Entry>,
    /// The files that are already back under one of their names.
    pub(super) restored: HashMap<Inode, PathBuf>,
    /// The skipped trees that are to be moved back.
    pub(super) moved_trees: Vec<MovedTree>,
    pub(super) concealed: ConcealedNames,
    pub(super) notes: Vec<String>,
    _lock: File,
}

struct Planning<'a> {
    manifest: &'a Manifest,
    /// `kept` borrows these too, but as an option, since a diff can do without a workspace and an undo cannot.
    files: &'a Files,
    kept: KeptContent<'a>,
    concealed: ConcealedNames,
    shared: HashSet<PathBuf>,
    /// Where the trees that are to be moved back are now.
    leaving: HashSet<&'a Path>,
    steps: BTreeMap<PathBuf, Entry>,
    restored: HashMap<Inode, PathBuf>,
    obstacles: Obstacles,
}

impl<'a> Plan<'a> {
    pub(super) fn new(
        directory: &'a Path,
        manifest: &'a Manifest,
        options: &UndoOptions,
    ) -> Result<Self, ChangesError> {
        let (scope, store) = (&manifest.header.scope, directory.parent().unwrap_or(directory));
        let lock = File::open(store)
            .and_then(|it| it.lock().map(|()| it))
            .map_err(ChangesError::at(store))?;
        let files = Files::new(scope.workspace()).map_err(ChangesError::at(scope.workspace()))?;
        let is_whole = options.paths().next().is_none();
        if let (Some(why), true, false) = (&manifest.footer.gap, is_whole, options.force()) {
            return Err(ChangesError::Refused(format!(
                "nothing was undone, since some changes may be missing: {why}. Choose paths, or force the undo \
                 to restore what is known"
            )));
        }

        let (are_back, mut moved_trees): (Vec<&MovedTree>, Vec<&MovedTree>) =
            manifest.footer.moved_trees.iter().partition(|tree| is_back(tree, &files));
        moved_trees.retain(|tree| is_whole && can_go_back(tree, manifest, &files));
        let done: HashSet<&PathBuf> = are_back.iter().map(|tree| &tree.from).collect();
        let mut planning = Planning {
            manifest,
            files: &files,
            kept: KeptContent { directory, files: Some(&files) },
            shared: overlap::shared_paths(directory, manifest).map_err(ChangesError::at(store))?,
            concealed: ConcealedNames::of(manifest),
            leaving: moved_trees.iter().map(|tree| tree.to.as_path()).collect(),
            steps: BTreeMap::new(),
            restored: HashMap::new(),
            obstacles: Obstacles::default(),
        };
        for entry in select(manifest, options)?.into_iter().filter(|it| !done.contains(&it.path)) {
            if planning.consider(entry).is_err() {
                planning.obstacles.add(Obstacle::Unreachable, entry.name(scope));
            }
        }
        moved_trees.retain(|tree| planning.make_room_for(tree));
        planning.spare_only_copies();
        if !planning.obstacles.is_empty() && !options.force() {
            return Err(ChangesError::Refused(planning.obstacles.refusal()));
        }
        planning.spare_git_objects(is_whole);

        let Planning { steps, restored, obstacles, concealed, .. } = planning;
        let mut notes: Vec<String> = obstacles.notes().collect();
        if is_whole {
            notes.extend(notes_on_trees(manifest, &[&moved_trees[..], &are_back].concat()));
        }
        let (steps, moved_trees) =
            (steps.into_values().collect(), moved_trees.into_iter().cloned().collect());
        Ok(Self {
            directory,
            manifest,
            files,
            steps,
            restored,
            moved_trees,
            concealed,
            notes,
            _lock: lock,
        })
    }

    pub(super) fn scope(&self) -> &Scope {
        &self.manifest.header.scope
    }

    pub(super) fn kept(&self) -> KeptContent<'_> {
        KeptContent { directory: self.directory, files: Some(&self.files) }
    }

    /// For `map_err`. The error is shown and recorded, so it must not name a secret.
    pub(super) fn failed_at(&self, path: &Path) -> impl FnOnce(io::Error) -> ChangesError {
        move |error| ChangesError::at(self.concealed.get(path).as_deref().unwrap_or(path))(error)
    }

    pub(super) fn step(&self, path: &Path) -> Option<&Entry> {
        self.steps.get(self.steps.binary_search_by(|step| step.path.as_path().cmp(path)).ok()?)
    }
}

fn select<'a>(
    manifest: &'a Manifest,
    options: &UndoOptions,
) -> Result<Vec<&'a Entry>, ChangesError> {
    let workspace = manifest.header.scope.workspace();
    let mut is_chosen = vec![options.paths().next().is_none(); manifest.entries.len()];
    for given in options.paths() {
        let top = workspace.join(given);
        let first = manifest.entries.partition_point(|entry| entry.path < top);
        let count = manifest.entries[first..].partition_point(|entry| entry.path.starts_with(&top));
        if count == 0 {
            return Err(ChangesError::Refused(format!(
                "nothing was undone, since the run changed nothing at {given:?}; give a path from the top of \
                 the workspace, as its changes list it"
            )));
        }
        is_chosen[first..][..count].fill(true);
    }
    Ok(manifest
        .entries
        .iter()
        .zip(is_chosen)
        .filter_map(|(entry, it)| it.then_some(entry))
        .collect())
}

impl Planning<'_> {
    fn consider(&mut self, entry: &Entry) -> io::Result<()> {
        let name = entry.name(&self.manifest.header.scope);
        let found = self.files.find(&entry.path)?;
        let now = Node::of(found.as_ref())?;
        let is = |node: &Node| {
            node.equals(&now, |then, now| {
                found.as_ref().is_some_and(|it| self.kept.matches(then, now, it))
            })
        };
        let is_as_the_run_left_it = is(&entry.after);
        if !is_as_the_run_left_it && is(&entry.before) {
            if let Node::File(state) = &entry.before {
                self.restored.insert(state.inode, entry.path.clone());
            }
            return Ok(());
        }
        if let Node::File(state) = &entry.before
            && !self.kept.is_intact(state)
            && !found.as_ref().is_some_and(|it| differs_in_mode_alone(state, it, self.kept))
        {
            self.obstacles.add(Obstacle::NotKept, name);
            return Ok(());
        }
        if !entry.before.is_absent() {
            self.require_a_directory(entry.path.parent().unwrap_or(&entry.path))?;
        }
        let is_refreshed =
            || entry.staged.is_some() && found.as_ref().and_then(what_is_staged) == entry.staged;
        if !(is_as_the_run_left_it || is_half_undone(entry, &now) || is_refreshed())
            || self.holds_later_work(entry, found.as_ref())?
        {
            self.obstacles.add(Obstacle::ChangedSince, name);
        } else if self.shared.contains(&entry.path) && !now.is_directory() {
            self.obstacles.add(Obstacle::SharedWithAnotherRun, name);
        }
        let step = Entry { before: now, after: entry.before.clone(), ..entry.clone() };
        self.steps.insert(entry.path.clone(), step);
        Ok(())
    }

    /// Sees to it that a tree's old place will have its directory, and says whether it will.
    fn make_room_for(&mut self, tree: &MovedTree) -> bool {
        let has_room = self.require_a_directory(tree.from.parent().unwrap_or(&tree.from)).is_ok();
        if !has_room {
            let Manifest { header, footer, .. } = self.manifest;
            self.obstacles.add(Obstacle::Unreachable, footer.name_of(&tree.from, &header.scope));
        }
        has_room
    }

    /// Sees to it that there will be a directory at this path, though it was not chosen or has gone since.
    fn require_a_directory(&mut self, path: &Path) -> io::Result<()> {
        let (manifest, mut missing) = (self.manifest, Vec::new());
        let scope = &manifest.header.scope;
        for above in path.ancestors() {
            if self.steps.get(above).is_some_and(|step| step.after.is_directory()) {
                break;
            }
            match Node::of(self.files.find(above)?.as_ref())? {
                now if now.is_directory() => break,
                _ if !scope.contains(above) => return Err(io::ErrorKind::NotFound.into()),
                now => missing.push((above, now)),
            }
        }
        // From the top down, each finds its parent provided for. A tree can be too deep for recursion.
        for (path, now) in missing.into_iter().rev() {
            if let Some(entry) = manifest.entry(path).filter(|entry| entry.before.is_directory()) {
                self.consider(entry)?;
                continue;
            }
            let like_the_workspace = Access::of(&self.files.get(scope.workspace())?.metadata);
            let (path, after) = (path.to_owned(), Node::Directory(like_the_workspace));
            let concealed = self.concealed.get(&path).map(|it| it.to_string_lossy().into_owned());
            let step = Entry { path: path.clone(), before: now, after, staged: None, concealed };
            self.obstacles.add(Obstacle::ChangedSince, step.name(scope));
            self.steps.insert(path, step);
        }
        Ok(())
    }

    /// Whether a directory has to make way for a file, and has something in it that the run did not put there.
    fn holds_later_work(&self, entry: &Entry, found: Option<&Handle>) -> io::Result<bool> {
        let is_in_the_way = !entry.before.is_absent() && !entry.before.is_directory();
        let mut ahead =
            Vec::from_iter((is_in_the_way && found.is_some()).then(|| entry.path.clone()));
        while let Some(path) = ahead.pop() {
            match self.files.find(&path)? {
                _ if self.leaving.contains(path.as_path()) => {}
                Some(it)
                    if self.manifest.entry(&path).is_none()
                        && !Node::of(Some(&it))?.is_absent() =>
                {
                    return Ok(true);
                }
                Some(it) if it.metadata.is_dir() => {
                    ahead.extend(it.list()?.flatten().map(|inside| path.join(inside.file_name())));
                }
                _ => {}
            }
        }
        Ok(false)
    }

    /// A large file that the run has moved has no copy. Unless it gets its old name back, it keeps its new one.
    fn spare_only_copies(&mut self) {
        let mut unchecked: Vec<&Entry> = self.manifest.entries.iter().collect();
        while let Some(entry) = unchecked.pop() {
            let Node::File(FileState { kept: Some(Kept::Moved(place)), inode, .. }) = &entry.before
            else {
                continue;
            };
            if self.steps.contains_key(&entry.path)
                || self.restored.contains_key(inode)
                || !self.steps.get(place).is_some_and(|step| matches!(step.before, Node::File(_)))
            {
                continue;
            }
            for path in place.ancestors() {
                // A directory that is replaced takes the file with it. One that is only removed stays while it holds any.
                let destroys_it = |step: &Entry| {
                    path == place || !step.after.is_absent() && !step.after.is_directory()
                };
                if self.steps.get(path).is_some_and(destroys_it)
                    && let Some(step) = self.steps.remove(path)
                {
                    self.obstacles.add(Obstacle::OnlyCopy, step.name(&self.manifest.header.scope));
                    // What was at this path before the run now does not come back either.
                    unchecked.extend(self.manifest.entry(path));
                }
            }
        }
    }

    /// A later branch, commit or push may rest on the objects that the run has added, so removing those would
    /// corrupt the repository. Where that may be so they stay, which does no harm.
    fn spare_git_objects(&mut self, is_whole: bool) {
        let (manifest, files) = (self.manifest, self.files);
        let is_clean = is_whole && self.obstacles.is_empty();
        let mut verdicts: HashMap<PathBuf, bool> = HashMap::new();
        let mut may_be_needed = |repository: &Path| {
            let judge = || !is_clean || has_moved_on(repository, manifest, files).unwrap_or(true);
            *verdicts.entry(repository.to_owned()).or_insert_with(judge)
        };
        self.steps.retain(|path, step| {
            let objects = path.ancestors().find(|it| it.ends_with("objects"));
            let repository = objects
                .and_then(Path::parent)
                .filter(|it| is_in_a_git_directory(manifest.header.scope.shown(it)));
            !(step.after.is_absent() && repository.is_some_and(&mut may_be_needed))
        });
    }
}

/// Whether anyone but the run has written a file of this git directory, other than an object, since the run began.
fn has_moved_on(repository: &Path, manifest: &Manifest, files: &Files) -> io::Result<bool> {
    let mut ahead = vec![repository.to_owned()];
    while let Some(directory) = ahead.pop() {
        let handle = files.get(&directory)?;
        for entry in handle.list()? {
            let (entry, is_the_top) = (entry?, directory == repository);
            let (path, metadata) = (directory.join(entry.file_name()), entry.metadata()?);
            if !metadata.is_dir() {
                if modified(&metadata) > manifest.header.started && manifest.entry(&path).is_none()
                {
                    return Ok(true);
                }
            } else if !(is_the_top && path.ends_with("objects")) {
                ahead.push(path);
            }
        }
    }
    Ok(false)
}

/// Whether `found` is the very file that `state` describes, with the same content.
pub(super) fn differs_in_mode_alone(
    state: &FileState,
    found: &Handle,
    kept: KeptContent<'_>,
) -> bool {
    let now = FileState::of(found);
    found.metadata.is_file()
        && (now.inode, now.size) == (state.inode, state.size)
        && kept.matches(state, &now, found)
}

/// Whether an undo that was interrupted leaves a path so: emptied for another kind of file, or opened for writing.
fn is_half_undone(entry: &Entry, now: &Node) -> bool {
    match now {
        Node::Absent => entry.before.is_directory() != entry.after.is_directory(),
        Node::Directory(now) => [&entry.before, &entry.after].iter().any(|then| {
            matches!(then, Node::Directory(then) if [0o700, then.mode | 0o700].contains(&now.mode))
        }),
        _ => false,
    }
}
