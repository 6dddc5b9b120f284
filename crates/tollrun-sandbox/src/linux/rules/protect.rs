//! The built-in write protections: files that make the user's own programs run code later.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use tollrun_policy::{PathRule, Policy};

use super::search::Budget;
use super::{Rules, about, git, resolve};
use crate::builtin::{CLAUDE, PROTECTED, PROTECTED_IN_CLAUDE, PROTECTED_IN_GIT};
use crate::platform::zones::{Mark, Zone};

/// The search for nested projects passes over these. They are large, and tools remake them.
const NOT_SEARCHED: [&str; 2] = [".git", "node_modules"];

impl Rules {
    pub(super) fn protect(&mut self, policy: &Policy, budget: &mut Budget<'_>) -> io::Result<()> {
        if self.marks.zone(&self.workspace) == Zone::Writable
            && let Some(git::Linked { own, common }) = git::linked(&self.workspace)
            && self.marks.zone(&own) != Zone::Writable
        {
            self.reveal_entry(&common, false);
            self.marks.add(&common, Mark::AllowWrite);
            self.protect_one(&own, "gitdir")?;
            for git_directory in [own, common] {
                self.protect_repository(&git_directory, &self.workspace.clone())?;
            }
        }

        let mut roots: BTreeSet<PathBuf> =
            self.marks.with(Mark::AllowWrite).map(Into::into).collect();
        roots.extend(self.home.iter().filter_map(|home| home.canonicalize().ok()));
        roots.insert(self.workspace.clone());
        roots.retain(|root| self.marks.zone(root) == Zone::Writable && root.is_dir());
        for root in &roots {
            PROTECTED.iter().try_for_each(|name| self.protect_name(root, name))?;
            self.protect_git(root)?;
        }
        if roots.contains(&self.workspace) {
            // If its `.git` were spoilt, git would take a workspace that has a `HEAD` for a bare
            // repository, and obey the `config` beside that.
            let workspace = self.workspace.clone();
            if workspace.join(".git").exists() && !workspace.join("HEAD").exists() {
                self.protect_one(&workspace, "HEAD")?;
            }
            self.protect_nested(policy.protect_depth(), budget)?;
        }

        // A policy that is planted where the command line looks for one would govern the next run.
        let configuration = env::var_os("XDG_CONFIG_HOME").map(|it| Path::new(&it).join("tollrun"));
        let own = configuration.as_deref().into_iter().chain(policy.source());
        own.filter(|path| path.is_absolute()).try_for_each(|path| self.protect_one("/", path))
    }

    fn protect_name(&mut self, directory: &Path, name: &str) -> io::Result<()> {
        // Agents keep git worktrees in their own directories, so the workspace may lie in one.
        let path = directory.join(name);
        let holds_the_workspace = self.workspace.starts_with(&path);
        if name == CLAUDE && (holds_the_workspace || self.has_unprotected_part(&path)) {
            let mut parts = PROTECTED_IN_CLAUDE.iter().map(|part| Path::new(name).join(part));
            return parts.try_for_each(|part| self.protect_one(directory, part));
        }
        if holds_the_workspace { Ok(()) } else { self.protect_one(directory, name) }
    }

    fn protect_git(&mut self, work_tree: &Path) -> io::Result<()> {
        match work_tree.join(".git") {
            pointer if pointer.is_file() => self.protect_one(work_tree, ".git"),
            directory => self.protect_repository(&directory, work_tree),
        }
    }

    fn protect_repository(&mut self, git_directory: &Path, work_tree: &Path) -> io::Result<()> {
        let modules = git::modules(git_directory);
        for directory in modules.iter().map(PathBuf::as_path).chain([git_directory]) {
            match resolve::route(directory).map_err(|error| about(directory, &error))? {
                Some(_) => PROTECTED_IN_GIT
                    .iter()
                    .try_for_each(|name| self.protect_one("/", directory.join(name)))?,
                // `git init` and `git clone` have to make these, so they are only reported.
                None => self.reported.extend(PROTECTED_IN_GIT.iter().map(|it| directory.join(it))),
            }
        }
        let work_trees = modules.iter().filter_map(|module| git::work_tree_of(module));
        let pointers = work_trees.map(|tree| tree.join(".git")).filter(|it| it.is_file());
        for path in pointers.chain(git::moved_hooks(git_directory, work_tree)) {
            self.protect_one("/", path)?;
        }
        // These too are only reported, since `git worktree prune` has to remove them.
        self.reported.extend(git::worktree_pointers(git_directory));
        Ok(())
    }

    /// Protects the names that exist in directories up to `depth` levels below the workspace's top.
    fn protect_nested(&mut self, depth: u32, budget: &mut Budget<'_>) -> io::Result<()> {
        let mut pending = Vec::from_iter((depth > 0).then(|| (self.workspace.clone(), 0)));
        while let Some((directory, level)) = pending.pop() {
            for entry in fs::read_dir(&directory).into_iter().flatten().flatten() {
                budget.spend(1)?;
                let name = entry.file_name();
                if level > 0 && name == ".git" {
                    self.protect_git(&directory)?;
                }
                for protected in PROTECTED.iter().filter(|it| Path::new(it).starts_with(&name)) {
                    if level > 0 && directory.join(protected).symlink_metadata().is_ok() {
                        self.protect_name(&directory, protected)?;
                    }
                }
                if level < depth
                    && entry.file_type().is_ok_and(|kind| kind.is_dir())
                    && !NOT_SEARCHED.iter().any(|it| name == *it)
                {
                    pending.push((entry.path(), level + 1));
                }
            }
        }
        Ok(())
    }

    /// `base` must hold no links.
    fn protect_one(&mut self, base: impl AsRef<Path>, path: impl AsRef<Path>) -> io::Result<()> {
        let (base, path) = (base.as_ref(), path.as_ref());
        let written = base.join(path);
        let route = resolve::route_from(base, path).map_err(|error| about(&written, &error))?;
        self.reported.insert(written);
        if route.exists() {
            return self.mark(route, Mark::Protect);
        }
        if !self.is_unprotected(&route.real) && !self.has_unprotected_part(&route.real) {
            self.keep_absent(route, PathRule::Unprotect);
        }
        Ok(())
    }

    pub(crate) fn is_unprotected(&self, path: &Path) -> bool {
        self.marks.reaches(path, Mark::Unprotect)
            || path.ancestors().any(|above| self.unprotected.contains(above))
    }

    fn has_unprotected_part(&self, directory: &Path) -> bool {
        let marked = self.marks.with(Mark::Unprotect);
        let mut lifted = marked.chain(self.unprotected.iter().map(PathBuf::as_path));
        lifted.any(|path| path != directory && path.starts_with(directory))
    }
}
