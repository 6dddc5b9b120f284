//! Carries a plan out.
//!
//! It first removes what is not to be there, from the leaves up. It then creates the rest, from the top down.
//! Skipped trees move back after that, so that a move which fails leaves the files restored. Only a file whose
//! place holds such a tree has to wait for it.
//!
//! A file is written under a temporary name and renamed, so that it is never seen half-written. Directories get
//! their modes last, since those may forbid writing.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsString;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, ErrorKind};
use std::mem;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, fchown, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use super::plan::{Plan, differs_in_mode_alone};
use super::refusal::list;
use crate::content::{LARGEST_CHECKSUMMED, copy_exactly, create};
use crate::error::ChangesError;
use crate::files::{Handle, make_fifo};
use crate::manifest::{Entry, MovedTree};
use crate::node::{Access, FileState, Inode, Kept, Node};
use crate::recorder::Recorder;
use crate::recording::Operation;

/// The run's key follows this. So a second try clears up after an interrupted one, and no file of the user's has the name.
const TEMPORARY: &str = ".tollrun-undo-";

struct Undoing<'a> {
    plan: &'a Plan<'a>,
    recorder: &'a Recorder,
    /// A name that each file has got back. Its other names become hard links to that.
    restored: HashMap<Inode, PathBuf>,
    /// The paths whose files are moved back, and so need no copy.
    moving: HashSet<&'a Path>,
    /// The modes that directories are to get at the end.
    modes: BTreeMap<PathBuf, u32>,
    not_empty: Vec<PathBuf>,
}

pub(super) fn apply(plan: &Plan<'_>, recorder: &Recorder) -> Result<Vec<String>, ChangesError> {
    recorder.inherit(&plan.concealed);
    recorder.begin(plan.scope().clone()).map_err(|error| {
        ChangesError::Refused(format!(
            "nothing was undone, since the undo cannot be recorded: {error}"
        ))
    })?;
    let mut undoing = Undoing {
        plan,
        recorder,
        restored: plan.restored.clone(),
        moving: HashSet::new(),
        modes: BTreeMap::new(),
        not_empty: Vec::new(),
    };
    undoing.find_surviving_names();
    let applied = undoing.change_paths();
    applied.and(undoing.set_modes())?;
    for (_, state) in files_of(plan).filter(|(_, it)| matches!(it.kept, Some(Kept::Moved(_)))) {
        // Not every moved file was held, and one that stays is removed with the run.
        let _ = fs::remove_file(plan.kept().name_in_transit(state));
    }
    let steps = undoing.not_empty.iter().filter_map(|path| plan.step(path));
    let steps = steps.filter(|step| !step.is_in_a_git_directory(plan.scope()));
    let names: Vec<PathBuf> = steps.map(|step| step.name(plan.scope()).to_owned()).collect();
    let not_empty = (!names.is_empty()).then(|| {
        format!("[undo] these directories stay, since they hold other files: {}", list(&names))
    });
    Ok(plan.notes.iter().cloned().chain(not_empty).collect())
}

/// The regular files that are to be put back.
fn files_of<'a>(plan: &'a Plan<'_>) -> impl Iterator<Item = (&'a Entry, &'a FileState)> {
    plan.steps.iter().filter_map(|step| match &step.after {
        Node::File(state) => Some((step, state)),
        _ => None,
    })
}

impl<'a> Undoing<'a> {
    fn change_paths(&mut self) -> Result<(), ChangesError> {
        let plan = self.plan;
        for (step, state) in files_of(plan) {
            self.hold_if_moved(step, state).map_err(plan.failed_at(&step.path))?;
        }
        let around_trees: HashSet<&Path> =
            plan.moved_trees.iter().flat_map(|tree| tree.to.ancestors()).collect();
        let (waiting, others): (Vec<&Entry>, Vec<&Entry>) = plan.steps.iter().partition(|step| {
            let is_a_file = !step.after.is_absent() && !step.after.is_directory();
            is_a_file && around_trees.contains(step.path.as_path())
        });
        self.take_steps(&others)?;
        for tree in &plan.moved_trees {
            self.move_back(tree).map_err(plan.failed_at(&tree.to))?;
        }
        self.take_steps(&waiting)?;
        // Those trees may be all that was left in some directories.
        for path in mem::take(&mut self.not_empty) {
            self.remove(&path, false).map_err(plan.failed_at(&path))?;
        }
        Ok(())
    }

    fn take_steps(&mut self, steps: &[&Entry]) -> Result<(), ChangesError> {
        let plan = self.plan;
        for step in steps.iter().rev() {
            let makes_way =
                step.after.is_absent() || step.before.is_directory() != step.after.is_directory();
            if makes_way {
                self.remove(&step.path, !step.after.is_absent())
                    .map_err(plan.failed_at(&step.path))?;
            }
        }
        steps.iter().try_for_each(|step| self.put(step).map_err(plan.failed_at(&step.path)))
    }

    fn move_back(&mut self, tree: &MovedTree) -> io::Result<()> {
        let ((_source, from), (_target, to)) = (self.reach(&tree.to)?, self.reach(&tree.from)?);
        self.recorder.before_moving(MovedTree {
            from: tree.to.clone(),
            to: tree.from.clone(),
            inode: tree.inode,
        });
        // A directory must itself be writable to get another parent.
        let top = self.plan.files.get(&tree.to)?;
        let mode = Access::of(&top.metadata).mode;
        let is_opened = mode & 0o200 == 0 && top.set_mode(mode | 0o200).is_ok();
        let moved = fs::rename(from, to);
        if is_opened {
            top.set_mode(mode)?;
        }
        moved
    }

    /// Finds the names that a file with hard links has never lost.
    fn find_surviving_names(&mut self) {
        let (plan, mut names) = (self.plan, HashMap::<Inode, (u64, &FileState)>::new());
        for (_, state) in files_of(plan).filter(|(_, state)| state.links > 1) {
            names.entry(state.inode).or_insert((0, state)).0 += 1;
        }
        names.retain(|_, (count, state)| *count < state.links);
        if names.is_empty() {
            return;
        }
        let (numbers, scope) = (names.keys().map(|inode| inode.number).collect(), plan.scope());
        // Without such a name, the file comes back as a copy.
        let found = plan.files.names_of(&numbers, scope.workspace(), |it| scope.contains(it));
        for path in
            found.into_iter().flatten().filter(|it| scope.contains(it) && plan.step(it).is_none())
        {
            if let Ok(handle) = plan.files.get(&path)
                && let Some((_, state)) = names.get(&Inode::of(&handle))
                && Access::of(&handle.metadata).mode == state.access.mode
                && differs_in_mode_alone(state, &handle, plan.kept())
            {
                self.restored.insert(state.inode, path);
            }
        }
    }

    /// The only copy of a moved file is at a path that this undo may empty, so it is first taken into the store.
    fn hold_if_moved(&mut self, step: &Entry, state: &'a FileState) -> io::Result<()> {
        let (plan, in_transit) = (self.plan, self.plan.kept().name_in_transit(state));
        let Some(Kept::Moved(source)) = &state.kept else { return Ok(()) };
        if *source == step.path || plan.step(source).is_none() || in_transit.exists() {
            return Ok(());
        }
        let file = plan.files.get(source)?;
        self.recorder.before(Operation::ChangeMode(source));
        if FileState::of(&file).links == state.links && file.link_as(&in_transit).is_ok() {
            self.recorder.note_in_transit(Inode::of(&file), in_transit.canonicalize()?);
            self.moving.insert(source);
            return Ok(());
        }
        let unfinished = in_transit.with_extension("part");
        self.write_content(state, &mut File::create(&unfinished)?)?;
        fs::rename(unfinished, in_transit)
    }

    /// Gives the directory that holds `path`, made writable, and the name of `path` through that.
    fn reach(&mut self, path: &Path) -> io::Result<(Handle, PathBuf)> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(ErrorKind::InvalidInput)?;
        let directory = self.plan.files.get(parent)?;
        if !directory.metadata.is_dir() {
            return Err(ErrorKind::NotADirectory.into());
        }
        let mode = Access::of(&directory.metadata).mode;
        if mode & 0o300 != 0o300 && self.plan.scope().contains(parent) {
            self.recorder.before(Operation::ChangeMode(parent));
            // Another user's directory may be writable all the same. If it is not, the next call says so.
            if directory.set_mode(mode | 0o700).is_ok() {
                self.modes.entry(parent.to_owned()).or_insert(mode);
            }
        }
        let name = directory.path().join(name);
        Ok((directory, name))
    }

    fn announce_removal(&self, path: &Path) {
        if !self.moving.contains(path) {
            self.recorder.before(Operation::Remove(path));
        }
    }

    /// A directory that holds others' files stays, unless `must_go`.
    fn remove(&mut self, path: &Path, must_go: bool) -> io::Result<()> {
        // A tree can be too deep for recursion. A directory comes up twice: to be listed, and then to be removed.
        let mut ahead = vec![(path.to_owned(), false)];
        while let Some((next, is_listed)) = ahead.pop() {
            let Some(found) = self.plan.files.find(&next)? else { continue };
            if !self.plan.scope().contains(&next) {
                return Err(ErrorKind::PermissionDenied.into());
            }
            if is_listed || !found.metadata.is_dir() {
                self.remove_name(&next, &found, must_go)?;
                continue;
            }
            ahead.push((next.clone(), true));
            for inside in found.list().into_iter().flatten() {
                let inside = next.join(inside?.file_name());
                let is_a_socket =
                    || Node::of(self.plan.files.find(&inside)?.as_ref()).map(|it| it.is_absent());
                if must_go || is_a_socket()? {
                    ahead.push((inside, false));
                }
            }
        }
        Ok(())
    }

    fn remove_name(&mut self, path: &Path, found: &Handle, must_go: bool) -> io::Result<()> {
        let (_directory, name) = self.reach(path)?;
        self.announce_removal(path);
        match if found.metadata.is_dir() { fs::remove_dir(name) } else { fs::remove_file(name) } {
            Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty && !must_go => {
                self.not_empty.push(path.to_owned());
                Ok(())
            }
            removed => {
                self.modes.remove(path);
                removed
            }
        }
    }

    fn put(&mut self, step: &Entry) -> io::Result<()> {
        let path = &step.path;
        match &step.after {
            Node::Absent => Ok(()),
            Node::Directory(access) => {
                if !step.before.is_directory() {
                    let (_directory, name) = self.reach(path)?;
                    self.recorder.before(Operation::Write(path));
                    DirBuilder::new().mode(0o700).create(name)?;
                    give_to_its_owner(&File::open(self.plan.files.get(path)?.path())?, *access);
                }
                self.modes.insert(path.clone(), access.mode);
                Ok(())
            }
            Node::Symlink(target) => self.replace(path, |_, name| symlink(target, name)),
            Node::Fifo(access) => {
                self.replace(path, |_, name| make_fifo(name))?;
                self.plan.files.get(path)?.set_mode(access.mode)
            }
            Node::File(state) => {
                self.put_a_file(path, state)?;
                self.restored.entry(state.inode).or_insert_with(|| path.clone());
                Ok(())
            }
        }
    }

    fn put_a_file(&mut self, path: &Path, state: &FileState) -> io::Result<()> {
        let (plan, found) = (self.plan, self.plan.files.find(path)?);
        if let Some(file) =
            found.as_ref().filter(|it| differs_in_mode_alone(state, it, plan.kept()))
        {
            self.recorder.before(Operation::ChangeMode(path));
            return file.set_mode(state.access.mode);
        }
        // The run could write this one file, but could make no other beside it.
        if path.parent().is_none_or(|parent| !plan.scope().contains(parent))
            && let Some(file) = found.filter(|it| it.metadata.is_file())
        {
            self.recorder.before(Operation::Write(path));
            self.write_content(state, &mut file.overwrite()?)?;
            return file.set_mode(state.access.mode);
        }
        self.replace(path, |undoing, name| {
            let other_name = undoing.restored.get(&state.inode).filter(|_| state.links > 1);
            if let Some(other) = other_name {
                undoing.recorder.before(Operation::Link(other, path));
                if plan.files.get(other).and_then(|it| it.link_as(name)).is_ok() {
                    return Ok(());
                }
            }
            if let Some(Kept::Moved(_)) = state.kept {
                let in_transit = plan.kept().name_in_transit(state);
                if in_transit.exists() {
                    fs::set_permissions(&in_transit, Permissions::from_mode(state.access.mode))?;
                    if fs::hard_link(in_transit, name).is_ok() {
                        return Ok(());
                    }
                }
            }
            let mut file = create(name)?;
            undoing.write_content(state, &mut file)?;
            give_to_its_owner(&file, state.access);
            file.set_permissions(Permissions::from_mode(state.access.mode))
        })
    }

    /// A restored file has the time of the undo, so that a build sees that it has changed. One that is too large
    /// for a checksum is known by its time, though, and gets that back.
    fn write_content(&self, state: &FileState, file: &mut File) -> io::Result<()> {
        copy_exactly(self.plan.kept().open(state)?, file)?;
        if state.size > LARGEST_CHECKSUMMED
            || state.checksum.is_none() && matches!(state.kept, Some(Kept::Moved(_)))
        {
            file.set_modified(UNIX_EPOCH + Duration::from_nanos(state.modified))?;
        }
        Ok(())
    }

    /// Has `make` create something under a temporary name, and renames that to `path`.
    fn replace(
        &mut self,
        path: &Path,
        make: impl FnOnce(&Self, &Path) -> io::Result<()>,
    ) -> io::Result<()> {
        let (directory, name) = self.reach(path)?;
        let mut own_name = OsString::from(TEMPORARY);
        own_name.extend(self.plan.kept().directory.file_name());
        let temporary = directory.path().join(&own_name);
        self.recorder.before(Operation::Remove(&path.with_file_name(own_name)));
        // It is hardly ever there. If it cannot be removed, making it fails too.
        let _ = fs::remove_file(&temporary);
        let replaced = make(self, &temporary).and_then(|()| {
            self.announce_removal(path);
            fs::rename(&temporary, name)
        });
        // A rename between two names of one file leaves both.
        let _ = fs::remove_file(&temporary);
        replaced
    }

    fn set_modes(&self) -> Result<(), ChangesError> {
        self.modes.iter().rev().try_for_each(|(path, &mode)| {
            self.recorder.before(Operation::ChangeMode(path));
            self.plan
                .files
                .get(path)
                .and_then(|it| it.set_mode(mode))
                .map_err(self.plan.failed_at(path))
        })
    }
}

/// Only root can give a file away. Anyone else keeps it.
fn give_to_its_owner(file: &File, access: Access) {
    let _ = fchown(file, Some(access.user), Some(access.group));
}
