//! Notes what is at a path, and keeps what an operation is about to destroy.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::state::Recording;
use crate::content::{LARGEST_PACKED, NotKept, checksum};
use crate::files::Handle;
use crate::journal::{Content, Record};
use crate::manifest::MovedTree;
use crate::node::{Inode, Kept, Node};

/// What is about to be done to files. It may yet fail. Paths are absolute, and only their last part may be a link.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Operation<'a> {
    /// Something is created at this path, or the file there is opened for writing or truncated.
    Write(&'a Path),
    /// A file, a link or an empty directory is removed.
    Remove(&'a Path),
    /// Its mode may change.
    ChangeMode(&'a Path),
    /// The first path is renamed to the second, in place of anything there.
    Rename(&'a Path, &'a Path),
    /// The two trade places.
    Exchange(&'a Path, &'a Path),
    /// The file at the first path gets the second as a further name.
    Link(&'a Path, &'a Path),
}

/// What the caller of [`Recorder::before`](crate::Recorder::before) can leave out from now on.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Advice {
    /// Nothing.
    GoOn,
    /// Operations below this directory, until some directory is renamed.
    IgnoreBelow(PathBuf),
    /// Everything, since nothing more is recorded.
    Stop,
}

/// What an operation does to a file.
#[derive(Clone, Copy, PartialEq)]
enum Threat {
    None,
    /// It may change the file's mode.
    Mode,
    /// It takes one of the file's names away.
    Removal,
    /// It may change the content, or put the file where a change would not be seen.
    Writing,
}

impl Recording {
    pub(crate) fn before(&mut self, operation: Operation<'_>) -> Advice {
        self.catch_up();
        if self.is_full() {
            self.note_gap("the run touched too many paths; add its output to changes.skip".into());
            return Advice::Stop;
        }
        let (path, result) = match operation {
            Operation::Write(path) => (path, self.touch(path, Threat::Writing)),
            Operation::Remove(path) => (path, self.touch(path, Threat::Removal)),
            Operation::ChangeMode(path) => (path, self.touch(path, Threat::Mode)),
            Operation::Rename(from, to) => {
                let followed = self.follow_a_move(from, to);
                if self.began_as_a_skipped_tree(to) {
                    (to, followed)
                } else {
                    (to, followed.and(self.touch(to, Threat::Removal)))
                }
            }
            Operation::Exchange(one, other) => {
                (one, self.follow_a_move(one, other).and(self.follow_a_move(other, one)))
            }
            Operation::Link(from, to) => {
                let threat = if self.tracks(to) { Threat::None } else { Threat::Writing };
                (to, self.touch(from, threat).and(self.touch(to, Threat::None)))
            }
        };
        self.note_if_failed(path, result);
        let tree = self.start.scope.excluded_tree(path).map(Path::to_owned);
        let tree = tree.or_else(|| {
            self.start.scope.contains(path).then(|| self.skipped_tree(path))?.map(Path::to_owned)
        });
        tree.map_or(Advice::GoOn, Advice::IgnoreBelow)
    }

    fn tracks(&mut self, path: &Path) -> bool {
        self.start.scope.contains(path) && self.skipped_tree(path).is_none()
    }

    /// If the host may not look a path up, neither may the command, so its operation will fail.
    fn reachable(&self, path: &Path) -> io::Result<Reach> {
        match self.files.find(path) {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(Reach::Denied),
            found => {
                found.map(|it| it.map_or(Reach::Nothing, |handle| Reach::Found(handle.into())))
            }
        }
    }

    fn touch(&mut self, path: &Path, threat: Threat) -> io::Result<()> {
        if !self.tracks(path) {
            return Ok(());
        }
        match self.reachable(path)? {
            Reach::Denied => Ok(()),
            Reach::Nothing => self.note(path, None),
            Reach::Found(handle) if handle.metadata.is_dir() && self.skips(path) => Ok(()),
            Reach::Found(handle) => {
                self.note(path, Some(&handle)).map(|()| self.keep(&handle, threat))
            }
        }
    }

    /// Records what is at a path, unless the run has touched it before.
    pub(super) fn note(&mut self, path: &Path, found: Option<&Handle>) -> io::Result<()> {
        if !self.before.contains_key(path) {
            self.record(Record::Found(path.to_owned(), Node::of(found)?));
        }
        Ok(())
    }

    fn keep(&mut self, file: &Handle, threat: Threat) {
        let inode = Inode::of(file);
        // An unknown file is the run's own.
        let Some(&index) = self.by_inode.get(&inode) else { return };
        let (original, is_written) = (&mut self.originals[index], threat == Threat::Writing);
        let kept = match (original.state.kept.clone(), threat) {
            _ if original.is_written || !file.metadata.is_file() => return,
            (_, Threat::Mode) if original.state.links > 1 => {
                return self.record(Record::ModeChange(inode));
            }
            (_, Threat::None | Threat::Mode) | (Some(_), Threat::Removal) => return,
            // Its content could not be kept, and this file's must not be taken for that.
            (None, _) if original.may_be_gone => {
                let kept = Err(self.not_kept.clone().unwrap_or(NotKept::OverTheLimit));
                let checksum = original.state.checksum;
                return self.record(Record::Content(Content { inode, kept, checksum, is_written }));
            }
            (None, Threat::Removal) => self.keeper.link_or_copy(file),
            // If it is linked, its removal has failed, and the link would now be written too.
            (None | Some(Kept::Linked(_)), Threat::Writing) => {
                self.keeper.release(&mut original.state);
                self.keeper.copy(file)
            }
            (Some(kept), Threat::Writing) => Ok((kept, original.state.checksum)),
        };
        let (kept, checksum) = match kept {
            Ok((kept, checksum)) => (Ok(kept), checksum),
            // A checksum can still tell whether the file is written back as it was.
            Err(why) if original.state.size <= LARGEST_PACKED => {
                (Err(why), file.open().and_then(checksum).ok())
            }
            Err(why) => (Err(why), None),
        };
        self.record(Record::Content(Content { inode, kept, checksum, is_written }));
    }

    /// If so, the path has no record and must get none: what is there now is not what was there before the run.
    fn began_as_a_skipped_tree(&self, path: &Path) -> bool {
        self.skipped.contains(path) && !self.before.contains_key(path)
    }

    /// Call it while nothing is at the tree's new place.
    pub(crate) fn note_a_moved_tree(&mut self, tree: MovedTree) {
        if !self.began_as_a_skipped_tree(&tree.to) {
            self.record(Record::Found(tree.to.clone(), Node::Absent));
        }
        self.record(Record::MovedTree(tree));
    }

    /// Notes every path that a move empties or fills. It copies nothing, since the files live on.
    fn follow_a_move(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        let mut ahead = vec![(from.to_owned(), to.to_owned())];
        while let Some((from, to)) = ahead.pop().filter(|_| !self.is_full()) {
            let (tracks_from, mut tracks_to) = (self.tracks(&from), self.tracks(&to));
            let Reach::Found(handle) = self.reachable(&from)? else { continue };
            let is_directory = handle.metadata.is_dir();
            if is_directory && tracks_from && self.skips(&from) {
                if tracks_to && matches!(self.reachable(&to)?, Reach::Nothing) {
                    self.note_a_moved_tree(MovedTree { from, to, inode: Inode::of(&handle) });
                    continue;
                }
            } else if tracks_from {
                tracks_to &= !(is_directory && self.rules.names(&to) && self.skips(&to));
                self.note(&from, Some(&handle))?;
                self.keep(&handle, if tracks_to { Threat::None } else { Threat::Writing });
            }
            if tracks_to {
                self.touch(&to, Threat::None)?;
            }
            if is_directory && (tracks_from || tracks_to) {
                for entry in handle.list()? {
                    let name = entry?.file_name();
                    ahead.push((from.join(&name), to.join(&name)));
                }
            }
        }
        Ok(())
    }
}

enum Reach {
    Found(Box<Handle>),
    Nothing,
    Denied,
}
