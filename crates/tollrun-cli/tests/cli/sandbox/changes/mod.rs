//! What a run says that it has changed, and what an undo puts back.

mod crashes;
mod diffs;
mod generated;
mod hostile;
mod identity;
mod limits;
mod mistakes;
mod moved_trees;
mod others;
mod refusals;
mod secret_names;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};

use serde_json::Value;
use tollrun_tests::host_has;

use super::{Done, TIERS};
use crate::{Ran, User};

/// All that an undo promises to put back, by path.
type Snapshot = BTreeMap<PathBuf, Node>;

#[derive(Clone, Debug, PartialEq)]
enum Node {
    Directory { mode: u32 },
    Fifo { mode: u32 },
    File { mode: u32, size: usize, hash: u64 },
    Link(PathBuf),
}

fn tiers() -> impl Iterator<Item = &'static str> {
    TIERS.into_iter().filter(|tier| host_has(&[tier]))
}

fn add_to(snapshot: &mut Snapshot, root: &Path, directory: &Path) {
    use std::hash::{DefaultHasher, Hasher};
    for entry in fs::read_dir(directory).unwrap() {
        let (path, mut hasher) = (entry.unwrap().path(), DefaultHasher::new());
        let metadata = path.symlink_metadata().unwrap();
        let mode = metadata.permissions().mode() & 0o7777;
        let node = match metadata.file_type() {
            kind if kind.is_symlink() => Node::Link(path.read_link().unwrap()),
            kind if kind.is_fifo() => Node::Fifo { mode },
            kind if kind.is_dir() => {
                add_to(snapshot, root, &path);
                Node::Directory { mode }
            }
            _ => {
                let content = fs::read(&path).unwrap();
                hasher.write(&content);
                Node::File { mode, size: content.len(), hash: hasher.finish() }
            }
        };
        snapshot.insert(path.strip_prefix(root).unwrap().to_owned(), node);
    }
}

/// Each as "created path". Only files and links outside `.git` count.
fn difference(first: &Snapshot, second: &Snapshot) -> Vec<String> {
    let counted = |snapshot: &Snapshot, path: &PathBuf| {
        let node = snapshot.get(path).filter(|_| !path.starts_with(".git")).cloned();
        node.filter(|node| matches!(node, Node::File { .. } | Node::Link(_)))
    };
    let paths: std::collections::BTreeSet<&PathBuf> = first.keys().chain(second.keys()).collect();
    let line = |path: &PathBuf| {
        let change = match (counted(first, path), counted(second, path)) {
            (one, other) if one == other => return None,
            (None, _) => "created",
            (_, None) => "deleted",
            _ => "modified",
        };
        Some(format!("{change} {}", path.display()))
    };
    paths.into_iter().filter_map(line).collect()
}

impl User {
    fn snapshot(&self) -> Snapshot {
        let (root, mut snapshot) = (self.0.path("workspace"), Snapshot::new());
        add_to(&mut snapshot, &root, &root);
        snapshot
    }

    /// What `tollrun changes` lists, each as "created path".
    #[track_caller]
    fn changes(&self, id: &str) -> Vec<String> {
        let listed = self.verb(&["changes", id, "--json"]);
        assert_eq!(listed.status, 0, "{listed:?}");
        let line = |line: &str| {
            let change: Value = serde_json::from_str(line).unwrap();
            ["change", "path"].map(|key| change[key].as_str().unwrap()).join(" ")
        };
        listed.stdout.lines().map(line).collect()
    }

    #[track_caller]
    fn undo(&self, args: &[&str]) -> Done {
        let ran = self.verb(&[&["undo", "--json"], args].concat());
        assert_eq!(ran.status, 0, "{ran:?}");
        self.done(&ran)
    }

    #[track_caller]
    fn undo_is_refused(&self, args: &[&str], complaint: &str) {
        let before = self.snapshot();
        for more in [None, Some("--dry-run")] {
            let ran = Ran::of(self.command(&crate::TOLLRUN).arg("undo").args(args).args(more));
            assert!(ran.status == 126 && ran.stderr.contains(complaint), "{ran:?}");
        }
        assert_eq!(self.snapshot(), before);
    }

    /// Runs the text, and checks its list of changes, its undo and the undo of that against snapshots. It leaves
    /// the workspace as it was.
    #[track_caller]
    fn round_trip(&self, args: &[&str], text: &str) -> Done {
        let first = self.snapshot();
        let done = self.sandboxed_with(args, text);
        let (second, id) = (self.snapshot(), done.text("id"));
        let expected = difference(&first, &second);
        assert_eq!(self.changes(id), expected, "{}", done.0);
        for change in ["created", "modified", "deleted"] {
            let count = expected.iter().filter(|line| line.starts_with(change)).count();
            assert_eq!(done.0["changes"][change].as_u64().unwrap_or(0), count as u64, "{}", done.0);
        }
        assert_eq!(done.0.get("changes").is_none(), first == second, "{}", done.0);

        let mut id = id.to_owned();
        for (from, to) in [(&second, &first), (&first, &second), (&second, &first)] {
            id = self.undo(&[&id]).text("id").to_owned();
            assert_eq!(&self.snapshot(), to, "{}", done.0);
            assert_eq!(self.changes(&id), difference(from, to), "{}", done.0);
        }
        done
    }
}
