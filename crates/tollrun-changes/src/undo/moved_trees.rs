//! Decides which skipped trees can be moved back. They have no copy, so that is all that an undo can do for them.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::refusal::list;
use crate::files::{Files, Handle};
use crate::manifest::{Manifest, MovedTree};
use crate::node::Inode;

/// Whether an earlier undo has moved it back.
pub(super) fn is_back(tree: &MovedTree, files: &Files) -> bool {
    is_at(&tree.from, tree, files)
}

/// Whether the tree is where the run has put it, and its old place is free or has a file or link of the run's.
pub(super) fn can_go_back(tree: &MovedTree, manifest: &Manifest, files: &Files) -> bool {
    let was_created = manifest.entry(&tree.from).is_some_and(|it| it.before.is_absent());
    let will_go = |it: Handle| was_created && (it.metadata.is_file() || it.metadata.is_symlink());
    is_at(&tree.to, tree, files) && files.find(&tree.from).is_ok_and(|it| it.is_none_or(will_go))
}

fn is_at(place: &Path, tree: &MovedTree, files: &Files) -> bool {
    files.get(place).is_ok_and(|it| it.metadata.is_dir() && Inode::of(&it) == tree.inode)
}

/// Says what an undo does not do for the skipped trees. A recording does not tell whether one that was moved was
/// also written in, so those have a note too.
pub(super) fn notes_on_trees(manifest: &Manifest, moved_back: &[&MovedTree]) -> Vec<String> {
    let Manifest { header, footer, .. } = manifest;
    let old_places: HashSet<&Path> = moved_back.iter().map(|it| it.from.as_path()).collect();
    let new_places: HashSet<&Path> = moved_back.iter().map(|it| it.to.as_path()).collect();
    let trees = footer.skipped.iter().map(|tree| tree.0.as_path());
    let (moved, others): (Vec<&Path>, Vec<&Path>) =
        trees.filter(|it| !new_places.contains(it)).partition(|it| old_places.contains(it));
    let note = |what: &str, trees: Vec<&Path>| {
        let names: Vec<PathBuf> =
            trees.into_iter().map(|tree| footer.name_of(tree, &header.scope).to_owned()).collect();
        (!names.is_empty()).then(|| format!("[undo] {what}: {}", list(&names)))
    };
    let moved = note("a skipped tree that moves back keeps any change made inside it", moved);
    moved.into_iter().chain(note("what changes.skip covers is not put back", others)).collect()
}
