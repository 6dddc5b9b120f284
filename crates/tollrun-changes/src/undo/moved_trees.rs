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

/// Names the skipped trees that the run has written in, except those that end up in their old places.
pub(super) fn note_on_the_others<'a>(
    manifest: &Manifest,
    moved_back: impl Iterator<Item = &'a MovedTree>,
) -> Option<String> {
    let Manifest { header, footer, .. } = manifest;
    let moved_back: HashSet<&PathBuf> = moved_back.flat_map(|it| [&it.from, &it.to]).collect();
    let others = footer.skipped.iter().filter(|tree| !moved_back.contains(&tree.0));
    let names: Vec<PathBuf> =
        others.map(|tree| footer.name_of(&tree.0, &header.scope).to_owned()).collect();
    (!names.is_empty())
        .then(|| format!("[undo] what changes.skip covers is not put back: {}", list(&names)))
}
