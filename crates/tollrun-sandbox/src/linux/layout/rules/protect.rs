//! The built-in write protections: files that make the user's own programs run code later.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use tollrun_init::{Rule, Zone};
use tollrun_policy::GrantSource;
use tollrun_spawn::Launch;

use super::builder::{Rules, about};
use super::git;
use super::search::Budget;
use crate::builtin::{CLAUDE, PROTECTED, PROTECTED_IN_GIT, protected_parts};
use crate::linux::layout::marks::Mark;
use crate::sensitive::{links_in, moved_agent_settings};

/// The search for nested projects passes over these. They are large, and tools remake them.
const NOT_SEARCHED: [&str; 2] = [".git", "node_modules"];

impl Rules {
    pub(super) fn protect(&mut self, launch: &Launch, budget: &mut Budget<'_>) -> io::Result<()> {
        let policy = launch.policy();
        if self.marks.zone(&self.workspace) == Zone::Writable {
            self.open_the_repository(launch.checkout())?;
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

        self.protect_configuration(policy.grant_source())?;
        let file = policy.source().filter(|path| path.is_absolute());
        file.map_or(Ok(()), |file| self.protect_one("/", file))
    }

    /// Makes the workspace's git directory writable where that lies outside it, so that git can commit. That
    /// is so in a linked worktree, in a submodule, and below the top of a repository.
    fn open_the_repository(&mut self, checkout: Option<&Path>) -> io::Result<()> {
        // A repository that has the home directory in it tracks files that run code, and is seldom meant.
        let home = self.home.as_ref().and_then(|home| home.canonicalize().ok());
        let is_a_project = |top: &&Path| {
            *top == self.workspace
                || top.parent().is_some()
                    && *top != Path::new("/tmp")
                    && home.as_ref().is_none_or(|home| !home.starts_with(top))
                    && checkout.is_none_or(|root| top.starts_with(root))
        };
        let mut tops = self.workspace.ancestors().take_while(is_a_project);
        let Some(top) = tops.find(|top| top.join(".git").exists()).map(Path::to_owned) else {
            return Ok(());
        };
        let Some(git::Linked { own, common }) = git::linked(&top).or_else(|| git::at_the_top(&top))
        else {
            return Ok(());
        };
        if self.marks.zone(&own) == Zone::Writable
            || self.workspace.starts_with(&common) && top != self.workspace
        {
            return Ok(());
        }
        self.reveal_entry(&common, false);
        self.marks.add(&common, Mark::AllowWrite);
        if own != top.join(".git") {
            self.protect_one(&own, "gitdir")?;
        }
        [own, common].iter().try_for_each(|directory| self.protect_repository(directory, &top))
    }

    /// The user's configuration directory can be writable although the home directory is not.
    fn protect_configuration(&mut self, grants: Option<&GrantSource>) -> io::Result<()> {
        let usual = self.home.as_ref().map(|home| home.join(".config"));
        let moved = env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|it| it.is_absolute());
        let bases: BTreeSet<PathBuf> = usual.into_iter().chain(moved).collect();
        // A policy or a grant that is planted where the command line looks would govern the next run.
        let own = bases
            .iter()
            .map(|base| base.join("tollrun"))
            .chain(grants.map(|it| it.directory.clone()));
        own.collect::<BTreeSet<PathBuf>>()
            .iter()
            .try_for_each(|directory| self.protect_grants(directory))?;
        for settings in moved_agent_settings() {
            // An agent that itself runs in the sandbox is given this very directory.
            let is_given = settings.canonicalize().is_ok_and(|real| {
                self.marks.with(Mark::AllowWrite).any(|it| it.starts_with(&real))
            });
            if !is_given {
                self.protect_one("/", settings)?;
            }
        }
        for directory in bases {
            if let Ok(real) = directory.canonicalize()
                && self.marks.zone(&real) == Zone::Writable
            {
                let mut names = PROTECTED.iter().filter_map(|name| name.strip_prefix(".config/"));
                names.try_for_each(|name| self.protect_name(&real, name))?;
            }
        }
        Ok(())
    }

    /// A path that does not exist is protected only by watching, which a hostile command can get past for a moment.
    /// That would be long enough for another run to read a planted grant. So where a command could make this
    /// directory, it is made first.
    fn protect_grants(&mut self, directory: &Path) -> io::Result<()> {
        let route = self.resolver.route_from(Path::new("/"), directory);
        let route = route.map_err(|error| about(directory, &error))?;
        if route.exists() {
            self.protect_link_targets(directory)?;
        } else if self.marks.zone(&route.real) == Zone::Writable {
            // What the host cannot make, the command cannot either.
            let _ = fs::create_dir_all(&route.real);
        }
        self.sensitive.push(route.real);
        self.protect_one("/", directory)
    }

    fn protect_name(&mut self, directory: &Path, name: &str) -> io::Result<()> {
        let (path, parts) = (directory.join(name), protected_parts(name));
        let exists = !parts.is_empty() && path.exists();
        // Agents keep git worktrees in their own directories, so the workspace may lie in one.
        let only_parts = self.workspace.starts_with(&path)
            || (name == CLAUDE || !parts.is_empty() && !exists) && self.has_unprotected_part(&path);
        if !only_parts {
            self.protect_one(directory, name)?;
        }
        if only_parts || exists {
            for part in parts {
                self.protect_one(directory, Path::new(name).join(part))?;
                self.protect_link_targets(&path.join(part))?;
            }
        }
        Ok(())
    }

    /// Protects what the links in a directory lead to, such as a git hook that is kept in the tree.
    fn protect_link_targets(&mut self, directory: &Path) -> io::Result<()> {
        for link in links_in(directory) {
            if !link.canonicalize().is_ok_and(|target| self.workspace.starts_with(target)) {
                self.protect_one("/", link)?;
            }
        }
        Ok(())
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
            let is_empty = fs::read_dir(directory).is_ok_and(|mut it| it.next().is_none());
            let route = self.resolver.route(directory).map_err(|error| about(directory, &error))?;
            if route.is_none() || is_empty {
                // `git init` and `git clone` have to make these, so they are only reported.
                self.reported.extend(PROTECTED_IN_GIT.iter().map(|name| directory.join(name)));
                continue;
            }
            self.git_directories.extend(route.map(|route| route.real));
            for name in PROTECTED_IN_GIT {
                self.protect_one("/", directory.join(name))?;
            }
            self.protect_link_targets(&directory.join("hooks"))?;
        }
        let work_trees = modules.iter().filter_map(|module| git::work_tree_of(module));
        let pointers = work_trees.map(|tree| tree.join(".git")).filter(|it| it.is_file());
        for path in pointers.chain(git::moved_hooks(git_directory, work_tree)) {
            self.protect_one("/", path)?;
        }
        // These too are only reported, since `git worktree prune` has to remove them.
        for path in git::worktree_pointers(git_directory) {
            // A command can switch such a file on, so it must not be able to plant one.
            if path.ends_with("config.worktree") && !path.exists() {
                self.protect_one("/", &path)?;
            }
            self.reported.insert(path);
        }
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
        let route =
            self.resolver.route_from(base, path).map_err(|error| about(&written, &error))?;
        self.reported.insert(written);
        if route.exists() {
            return self.mark(route, Mark::Protect);
        }
        if !self.is_unprotected(&route.real) {
            self.keep_absent(route, Rule::Unprotect);
        }
        Ok(())
    }

    pub(in crate::linux::layout) fn is_unprotected(&self, path: &Path) -> bool {
        self.marks.reaches(path, Mark::Unprotect)
            || !self.unprotected.is_empty()
                && path.ancestors().any(|above| self.unprotected.contains(above))
    }

    fn has_unprotected_part(&self, directory: &Path) -> bool {
        let marked = self.marks.with(Mark::Unprotect);
        let mut lifted = marked.chain(self.unprotected.iter().map(PathBuf::as_path));
        lifted.any(|path| path != directory && path.starts_with(directory))
    }
}
