//! Finds what globs match. All those with one root share one walk.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, DirEntry};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::glob::{Glob, Positions};
use super::resolve::is_missing;

const MAX_MATCHES: usize = 4096;
const MAX_FILES: usize = 2_000_000;
/// How often a name may be compared with a glob. So many comparisons take a second or two.
const MAX_COMPARISONS: usize = 100_000_000;
/// The kernel's own file systems, which a link must not lead a search into.
const KERNEL: [&str; 3] = ["/dev", "/proc", "/sys"];

/// A glob to search for.
pub(super) struct Wanted {
    pub(super) glob: Glob,
    /// Whether its rule takes rights away. Such a glob goes through links to directories, and
    /// matches any directory that might hold a match and cannot be listed.
    pub(super) restricts: bool,
}

/// How much searching one launch has done, and whether it is still wanted.
pub(super) struct Budget<'a> {
    files: usize,
    comparisons: usize,
    is_cancelled: &'a dyn Fn() -> bool,
}

/// The index of each glob that may match in a directory, with its positions there.
type Active = Vec<(usize, Positions)>;

struct Search<'a, 'b> {
    wanted: &'a [Wanted],
    budget: &'a mut Budget<'b>,
    matches: Vec<Vec<PathBuf>>,
    pending: Vec<(PathBuf, Active)>,
    /// Where links have led. Going there again would find nothing new, and might never end.
    followed: HashSet<(PathBuf, Active)>,
}

impl<'a> Budget<'a> {
    pub(super) fn new(is_cancelled: &'a dyn Fn() -> bool) -> Self {
        Self { files: 0, comparisons: 0, is_cancelled }
    }

    /// Counts one more file, whose name is compared so many times.
    pub(super) fn spend(&mut self, comparisons: usize) -> io::Result<()> {
        (self.files, self.comparisons) = (self.files + 1, self.comparisons + comparisons);
        let complaint = if (self.is_cancelled)() {
            "the run was cancelled during the search".to_owned()
        } else if self.files > MAX_FILES {
            format!("the policy has to search more than {MAX_FILES} files")
        } else if self.comparisons > MAX_COMPARISONS {
            format!("the policy's globs take more than {MAX_COMPARISONS} comparisons with names")
        } else {
            return Ok(());
        };
        Err(io::Error::other(complaint))
    }
}

/// The matches of each glob. A failure comes with the index of a glob that caused it.
pub(super) fn find(
    wanted: &[Wanted],
    budget: &mut Budget<'_>,
) -> Result<Vec<Vec<PathBuf>>, (usize, io::Error)> {
    let matches = vec![Vec::new(); wanted.len()];
    let mut search =
        Search { wanted, budget, matches, pending: Vec::new(), followed: HashSet::new() };
    let mut roots: BTreeMap<&Path, Active> = BTreeMap::new();
    for (index, Wanted { glob, .. }) in wanted.iter().enumerate() {
        if glob.is_match(glob.start()) {
            search.note(index, glob.root.clone())?;
        } else {
            roots.entry(&glob.root).or_default().push((index, glob.start()));
        }
    }
    for (root, active) in roots {
        let real_root = root.canonicalize().unwrap_or_else(|_| root.to_owned());
        search.pending.push((root.to_owned(), active));
        while let Some((directory, active)) = search.pending.pop() {
            search.list(&directory, &active, &real_root)?;
        }
    }
    Ok(search.matches)
}

impl Search<'_, '_> {
    fn list(
        &mut self,
        directory: &Path,
        active: &Active,
        root: &Path,
    ) -> Result<(), (usize, io::Error)> {
        let blame = |error: io::Error| (active.first().map_or(0, |(index, _)| *index), error);
        let entries = match fs::read_dir(directory) {
            Err(error) if is_missing(&error) => return Ok(()),
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                let restricting = active.iter().filter(|(index, _)| self.wanted[*index].restricts);
                return { restricting }
                    .try_for_each(|(index, _)| self.note(*index, directory.into()));
            }
            entries => entries.map_err(blame)?,
        };
        for entry in entries {
            self.budget.spend(active.len()).map_err(blame)?;
            self.visit(&entry.map_err(blame)?, active, root)?;
        }
        Ok(())
    }

    fn visit(
        &mut self,
        entry: &DirEntry,
        active: &Active,
        root: &Path,
    ) -> Result<(), (usize, io::Error)> {
        // It has just been removed if its type cannot be had.
        let Ok(kind) = entry.file_type() else { return Ok(()) };
        let (name, mut below) = (entry.file_name(), Active::new());
        let name = name.to_string_lossy();
        for &(index, positions) in active {
            let Wanted { glob, restricts } = &self.wanted[index];
            let positions = glob.step(positions, &name);
            if glob.is_match(positions) {
                self.note(index, entry.path())?;
            } else if positions != 0 && (kind.is_dir() || kind.is_symlink() && *restricts) {
                below.push((index, positions));
            }
        }
        if !below.is_empty() && (kind.is_dir() || self.may_follow(&entry.path(), &below, root)) {
            self.pending.push((entry.path(), below));
        }
        Ok(())
    }

    /// A link to a directory above the root would lead the search in a circle, and over all that
    /// lies beside the root.
    fn may_follow(&mut self, link: &Path, active: &Active, root: &Path) -> bool {
        link.canonicalize().is_ok_and(|target| {
            target.is_dir()
                && (target == root || !root.starts_with(&target))
                && !KERNEL.iter().any(|kernel| target.starts_with(kernel))
                && self.followed.insert((target, active.clone()))
        })
    }

    fn note(&mut self, index: usize, path: PathBuf) -> Result<(), (usize, io::Error)> {
        self.matches[index].push(path);
        if self.matches[index].len() > MAX_MATCHES {
            let complaint = format!("it matches more than {MAX_MATCHES} paths");
            return Err((index, io::Error::other(complaint)));
        }
        Ok(())
    }
}
