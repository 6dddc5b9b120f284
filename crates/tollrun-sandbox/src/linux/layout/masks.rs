//! The masks over hidden paths, as a small tree of files that the host serves through FUSE.
//!
//! A mask could be any file that cannot be opened. One that the host serves also tells it who has tried, so no other
//! read needs to be watched.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// The tree is mounted here while the sandbox is built. A later mount covers it.
pub(super) const MOUNT_POINT: &str = "/dev/pts";

/// A file's number in the tree.
pub(crate) type Inode = u64;

/// FUSE gives the root this number. Each mask is an entry of it, and is named by its own number.
const ROOT: Inode = 1;
const CLOSED_FILE: Inode = tollrun_init::CLOSED_FILE as Inode;
const CLOSED_DIRECTORY: Inode = tollrun_init::CLOSED_DIRECTORY as Inode;

#[derive(Debug)]
pub(crate) enum Node {
    /// It cannot be opened.
    ClosedFile,
    /// It can be neither listed nor entered.
    ClosedDirectory,
    /// A directory that cannot be listed, but leads to what is not hidden.
    Passage(BTreeMap<OsString, Inode>),
    Link(PathBuf),
    /// A settings file without its secrets.
    Copy(Vec<u8>),
}

#[derive(Debug)]
pub(crate) struct Masks {
    /// They are in the order of their numbers, from the root on.
    nodes: Vec<Node>,
    /// The passages, by the paths at which the command finds them.
    passages: BTreeMap<PathBuf, Inode>,
    /// Every mask has this as its times.
    pub(crate) made: SystemTime,
}

impl Masks {
    pub(super) fn new() -> Self {
        let nodes = vec![Node::Passage(BTreeMap::new()), Node::ClosedFile, Node::ClosedDirectory];
        Self { nodes, passages: BTreeMap::new(), made: SystemTime::now() }
    }

    pub(crate) fn get(&self, inode: Inode) -> Option<&Node> {
        self.nodes.get(usize::try_from(inode.checked_sub(ROOT)?).ok()?)
    }

    pub(crate) fn look_up(&self, directory: Inode, name: &OsStr) -> Option<Inode> {
        match self.get(directory)? {
            _ if directory == ROOT => name.to_str()?.parse().ok(),
            Node::Passage(entries) => entries.get(name).copied(),
            _ => None,
        }
    }

    /// This and the next two give the mask to mount on the hidden path. All that is wholly hidden shares two masks,
    /// so the kernel asks for each only once.
    pub(super) fn closed(is_directory: bool) -> Inode {
        if is_directory { CLOSED_DIRECTORY } else { CLOSED_FILE }
    }

    pub(super) fn copy(&mut self, content: &[u8]) -> Inode {
        self.push(Node::Copy(content.to_vec()))
    }

    pub(super) fn passage(&mut self, path: &Path) -> Inode {
        let inode = self.push(Node::Passage(BTreeMap::new()));
        self.passages.insert(path.to_owned(), inode);
        inode
    }

    /// Its parent must be a passage already.
    pub(super) fn add_mount_point(&mut self, path: &Path, is_directory: bool) {
        let inode = if is_directory { self.passage(path) } else { CLOSED_FILE };
        self.add_entry(path, inode);
    }

    /// Its parent must be a passage already.
    pub(super) fn add_link(&mut self, path: &Path, content: &Path) {
        let inode = self.push(Node::Link(content.to_owned()));
        self.add_entry(path, inode);
    }

    fn add_entry(&mut self, path: &Path, inode: Inode) {
        let parent = path.parent().and_then(|parent| self.passages.get(parent));
        let parent = parent.and_then(|it| self.nodes.get_mut(usize::try_from(it - ROOT).ok()?));
        if let (Some(Node::Passage(entries)), Some(name)) = (parent, path.file_name()) {
            entries.entry(name.to_owned()).or_insert(inode);
        }
    }

    fn push(&mut self, node: Node) -> Inode {
        self.nodes.push(node);
        self.nodes.len() as Inode
    }
}
