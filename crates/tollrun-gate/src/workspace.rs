//! Finds the directory that a request's `cwd` means, and refuses one outside the workspace.

use std::path::{Component, Path, PathBuf};
use std::{env, io};

/// The directory tree that commands start in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Workspace {
    root: PathBuf,
    /// Whether someone chose it, as opposed to its being the current directory by chance.
    named: bool,
}

/// A directory that existed inside its workspace when it was resolved.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Directory {
    workspace: PathBuf,
    path: PathBuf,
}

/// The name of a directory that need not exist. See [`Workspace::name_of`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DirectoryName {
    workspace: PathBuf,
    relative: PathBuf,
}

/// A working directory that is refused. The message says why, and what to write instead.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct DirectoryError(#[from] Refusal);

#[derive(Debug, thiserror::Error)]
enum Refusal {
    #[error("the workspace {0:?} cannot be used: {1}; name a directory that exists")]
    NoWorkspace(PathBuf, #[source] io::Error),
    #[error(
        "the current directory {0:?} is too broad to be a workspace by accident; change to a \
         project's directory, or name it (--workspace, or Workspace::at)"
    )]
    TooBroad(PathBuf),
    #[error("cwd {0:?} holds a NUL byte; remove it")]
    Nul(String),
    #[error("cwd {0:?} starts with ~, which is not expanded; write a path inside the workspace")]
    Tilde(String),
    #[error("cwd {0:?} names a drive; leave the drive out, and separate directories with /")]
    Drive(String),
    #[error("cwd {0:?} names a network share; write a path inside the workspace, such as src/app")]
    Unc(String),
    #[error("cwd {0:?} climbs above the workspace; drop the .., or choose a wider workspace")]
    AboveRoot(String),
    #[error(
        "cwd {0:?} follows a link out of the workspace, to {1:?}; choose a workspace that holds \
         the link's target"
    )]
    LinkOutside(String, PathBuf),
    #[error("cwd {0:?} does not exist at that revision; commit it, or check the spelling")]
    NotCommitted(String),
    #[error("cwd {0:?} does not exist in the workspace {1:?}; create it, or check the spelling")]
    Missing(String, PathBuf),
    #[error(
        "cwd {0:?} is outside the workspace {1:?}, where a command must start; `cd` there in the \
         command, or make that the workspace"
    )]
    Outside(String, PathBuf),
    #[error("cwd {0:?} is a file; name the directory that holds it")]
    NotDirectory(String),
    #[error("cwd {0:?} cannot be entered: {1}; mend that, or choose another directory")]
    Unusable(String, #[source] io::Error),
}

impl Workspace {
    /// The workspace at `root`, which may be any directory.
    pub fn at(root: impl AsRef<Path>) -> Self {
        let root = root.as_ref();
        // A root that cannot be made absolute is reported when a run resolves it.
        Self { root: std::path::absolute(root).unwrap_or_else(|_| root.to_owned()), named: true }
    }

    /// The current directory. If that is `/` or the home directory, every run is refused.
    pub fn current() -> Self {
        Self { named: false, ..Self::at(".") }
    }

    /// Finds the directory that a request's `cwd` means. It blocks while it asks the file system.
    ///
    /// `cwd` is relative to the workspace. One leading `/` means the workspace's root, unless the
    /// path as it stands already lies inside the workspace.
    ///
    /// # Errors
    /// The directory does not exist, lies outside the workspace, or is written in a form (`~`, a
    /// drive, a network share) that would not mean what its writer thinks.
    pub fn resolve(&self, cwd: &str) -> Result<Directory, DirectoryError> {
        let root = self.real_root()?;
        self.resolve_below(&root, &root, cwd)
    }

    /// Finds the directory that `cwd` means in a copy of this workspace.
    ///
    /// # Errors
    /// As [`resolve`](Self::resolve).
    pub fn resolve_in_copy(&self, copy: &Path, cwd: &str) -> Result<Directory, DirectoryError> {
        self.resolve_below(&Self::at(copy).real_root()?, &self.real_root()?, cwd).map_err(|error| {
            match error.0 {
                Refusal::Missing(cwd, _) => Refusal::NotCommitted(cwd).into(),
                refusal => refusal.into(),
            }
        })
    }

    /// Finds the directory at an absolute `path`, such as one in which a shell has ended. It blocks.
    ///
    /// # Errors
    /// The directory does not exist, or lies outside the workspace.
    pub fn resolve_path(&self, path: &Path) -> Result<Directory, DirectoryError> {
        let root = self.real_root()?;
        directory_at(root, path, &path.to_string_lossy())
    }

    /// The root as it was given, made absolute. It may hold links.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Names the directory that `cwd` means, whether or not it exists or is allowed. So the name is
    /// the same before a run and after it, which makes it fit to tell one request from another. It
    /// blocks while it asks the file system.
    pub fn name_of(&self, cwd: &str) -> DirectoryName {
        let root = self.root.canonicalize().unwrap_or_else(|_| self.root.components().collect());
        let relative = self.relative_part(cwd, &root);
        let relative = relative.components().filter(|part| *part != Component::CurDir).collect();
        DirectoryName { workspace: root, relative }
    }

    /// Gives what [`name_of`](Self::name_of) and [`resolve`](Self::resolve) would, if the kernel can
    /// tell that from its cache. It never waits for a disk, so it may be called on an async executor.
    ///
    /// It gives `None` for all but a plain path to a directory that was used lately. Then call those two.
    #[doc(hidden)]
    pub fn resolve_if_cached(&self, cwd: &str) -> Option<(DirectoryName, Directory)> {
        let is_name = |part: Component<'_>| matches!(part, Component::Normal(_));
        let is_plain = self.named
            && self.root.has_root()
            && self.root.components().skip(1).all(is_name)
            && Path::new(cwd).components().all(is_name)
            && refuse_foreign_forms(cwd).is_ok();
        let workspace: PathBuf = self.root.components().collect();
        let relative: PathBuf = Path::new(cwd).components().collect();
        let path: PathBuf = workspace.iter().chain(&relative).collect();
        (is_plain && is_cached_directory_without_links(&path)).then(|| {
            (
                DirectoryName { workspace: workspace.clone(), relative },
                Directory { workspace, path },
            )
        })
    }

    /// The two parts of [`name_of`](Self::name_of).
    #[deprecated(note = "use `name_of`")]
    pub fn spell(&self, cwd: &str) -> (PathBuf, PathBuf) {
        let DirectoryName { workspace, relative } = self.name_of(cwd);
        (workspace, relative)
    }

    fn resolve_below(
        &self,
        workspace: &Path,
        root: &Path,
        cwd: &str,
    ) -> Result<Directory, DirectoryError> {
        refuse_foreign_forms(cwd)?;
        let relative = self.relative_part(cwd, root);
        if climbs_out(&relative) {
            return Err(Refusal::AboveRoot(cwd.to_owned()).into());
        }
        let found = directory_at(workspace.to_owned(), &workspace.join(relative), cwd);
        found.map_err(|error| match error.0 {
            // The writer meant the machine's own directory of that name.
            Refusal::Missing(cwd, _) if is_a_directory_outside(Path::new(&cwd), root) => {
                Refusal::Outside(cwd, root.to_owned()).into()
            }
            refusal => refusal.into(),
        })
    }

    fn real_root(&self) -> Result<PathBuf, Refusal> {
        let root = real_directory(&self.root)
            .map_err(|error| Refusal::NoWorkspace(self.root.clone(), error))?;
        let home = || env::home_dir()?.canonicalize().ok();
        if !self.named && (root.parent().is_none() || home().as_ref() == Some(&root)) {
            return Err(Refusal::TooBroad(root));
        }
        Ok(root)
    }

    fn relative_part(&self, cwd: &str, real_root: &Path) -> PathBuf {
        let Some(from_root) = cwd.strip_prefix('/') else {
            return cwd.into();
        };
        let below = |path: &Path, root: &Path| path.strip_prefix(root).ok().map(Path::to_owned);
        let written = Path::new(cwd);
        below(written, real_root)
            .or_else(|| below(written, &self.root))
            .or_else(|| below(&written.canonicalize().ok()?, real_root))
            .unwrap_or_else(|| from_root.into())
    }
}

impl Directory {
    /// The workspace's root: absolute, and without links.
    pub fn workspace(&self) -> &Path {
        &self.workspace
    }

    /// The directory itself: absolute, and without links.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The way from the workspace's root to the directory. Empty for the root.
    pub fn relative(&self) -> &Path {
        self.path.strip_prefix(&self.workspace).unwrap_or(&self.path)
    }
}

impl DirectoryName {
    /// The workspace's root. It holds no links, if it exists.
    pub fn workspace(&self) -> &Path {
        &self.workspace
    }

    /// The way from there, as the request wrote it but without any `.`.
    pub fn relative(&self) -> &Path {
        &self.relative
    }
}

/// `cwd` is the path as an error is to show it.
fn directory_at(workspace: PathBuf, path: &Path, cwd: &str) -> Result<Directory, DirectoryError> {
    let path = real_directory(path).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => Refusal::Missing(cwd.to_owned(), workspace.clone()),
        io::ErrorKind::NotADirectory => Refusal::NotDirectory(cwd.to_owned()),
        _ => Refusal::Unusable(cwd.to_owned(), error),
    })?;
    if !path.starts_with(&workspace) {
        return Err(Refusal::LinkOutside(cwd.to_owned(), path).into());
    }
    Ok(Directory { workspace, path })
}

fn is_a_directory_outside(path: &Path, root: &Path) -> bool {
    path.is_absolute() && real_directory(path).is_ok_and(|real| !real.starts_with(root))
}

fn refuse_foreign_forms(cwd: &str) -> Result<(), Refusal> {
    let refusal: fn(String) -> Refusal = match cwd.as_bytes() {
        bytes if bytes.contains(&0) => Refusal::Nul,
        [b'~', ..] => Refusal::Tilde,
        [letter, b':', ..] if letter.is_ascii_alphabetic() => Refusal::Drive,
        [b'/' | b'\\', b'/' | b'\\', ..] => Refusal::Unc,
        _ => return Ok(()),
    };
    Err(refusal(cwd.to_owned()))
}

fn climbs_out(relative: &Path) -> bool {
    let depth = relative.components().try_fold(0_usize, |depth, component| match component {
        Component::ParentDir => depth.checked_sub(1),
        Component::Normal(_) => Some(depth + 1),
        _ => Some(depth),
    });
    depth.is_none()
}

fn real_directory(path: &Path) -> io::Result<PathBuf> {
    let real = path.canonicalize()?;
    // Looking up `.` needs what entering needs: a directory, and the right to search it.
    real.join(".").metadata()?;
    Ok(real)
}

#[cfg(target_os = "linux")]
fn is_cached_directory_without_links(path: &Path) -> bool {
    use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};

    let resolve = ResolveFlags::CACHED | ResolveFlags::NO_SYMLINKS;
    openat2(CWD, path.join("."), OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), resolve).is_ok()
}

#[cfg(not(target_os = "linux"))]
fn is_cached_directory_without_links(_: &Path) -> bool {
    false
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    /// A workspace `ws`, reachable as `alias` too, beside a directory `ws-outside`.
    fn fixture() -> (tempfile::TempDir, PathBuf) {
        let scratch = tempfile::tempdir().unwrap();
        let top = scratch.path().canonicalize().unwrap();
        for directory in ["ws/src/app", "ws/~odd", "ws/etc", "ws-outside"] {
            fs::create_dir_all(top.join(directory)).unwrap();
        }
        fs::write(top.join("ws/file"), "").unwrap();
        for (link, target) in [
            ("alias", "ws"),
            ("ws/inward", "src/app"),
            ("ws/outward", "../ws-outside"),
            ("ws/here", "."),
            ("ws/loop", "loop"),
        ] {
            symlink(target, top.join(link)).unwrap();
        }
        (scratch, top)
    }

    #[test]
    fn paths_inside_the_workspace_resolve() {
        let (_scratch, top) = fixture();
        let (real, alias) = (top.join("ws"), top.join("alias"));
        for root in [&real, &alias] {
            for (cwd, expected) in [
                ("", ""),
                (".", ""),
                ("/", ""),
                ("src/app/", "src/app"),
                ("/src", "src"),
                ("/etc", "etc"),
                ("src/app/..", "src"),
                ("inward", "src/app"),
                ("./~odd", "~odd"),
                (real.to_str().unwrap(), ""),
                (real.join("src").to_str().unwrap(), "src"),
                (alias.join("src").to_str().unwrap(), "src"),
            ] {
                let directory = Workspace::at(root).resolve(cwd).unwrap();
                assert_eq!(directory.relative(), Path::new(expected), "{cwd}");
                assert_eq!(directory.path(), real.join(expected));
            }
        }
    }

    #[test]
    fn an_answer_from_the_cache_is_the_ordinary_one() {
        let (_scratch, top) = fixture();
        let written =
            ". src src/app/ src//app src/./app /src src/.. inward outward ~odd file nowhere";
        let mut answers = 0;
        for root in ["ws", "ws/", "alias", "ws/src/..", "nowhere"] {
            let workspace = Workspace::at(top.join(root));
            for cwd in written.split(' ').chain(["", "src\0"]) {
                let ordinary = workspace.resolve(cwd).ok().map(|it| (workspace.name_of(cwd), it));
                if let Some(cached) = workspace.resolve_if_cached(cwd) {
                    // Paths that differ in a last slash compare equal, and their text is what is stored.
                    assert_eq!(format!("{:?}", Some(cached)), format!("{ordinary:?}"));
                    answers += 1;
                }
            }
        }
        assert!(answers > 0 || cfg!(not(target_os = "linux")));
    }

    #[test]
    fn each_refusal_has_its_own_remedy() {
        let (_scratch, top) = fixture();
        for (cwd, remedy) in [
            ("..", "drop the .."),
            ("/../ws-outside", "drop the .."),
            ("src/../../ws/src", "drop the .."),
            (top.join("ws/../ws-outside").to_str().unwrap(), "drop the .."),
            ("outward", "the link's target"),
            ("here/..", "the link's target"),
            ("~", "not expanded"),
            ("~root/x", "not expanded"),
            ("src\0", "NUL"),
            (r"C:\src", "leave the drive out"),
            ("c:/src", "leave the drive out"),
            (r"\\server\share", "network share"),
            ("//server/share", "network share"),
            ("nowhere", "create it"),
            (top.join("ws-outside").to_str().unwrap(), "is outside the workspace"),
            ("/nowhere", "create it"),
            ("file", "is a file"),
            ("loop", "cannot be entered"),
            (&"x".repeat(100_000), "cannot be entered"),
        ] {
            let error = Workspace::at(top.join("ws")).resolve(cwd).unwrap_err().to_string();
            assert!(error.contains(remedy), "{cwd}: {error}");
        }
    }

    #[test]
    fn a_workspace_must_be_a_directory() {
        let (_scratch, top) = fixture();
        for root in [top.join("nowhere"), top.join("ws/file"), PathBuf::new()] {
            let error = Workspace::at(root).resolve("").unwrap_err().to_string();
            assert!(error.contains("name a directory that exists"), "{error}");
        }
    }

    #[test]
    fn the_file_system_root_must_be_named() {
        assert!(Workspace::at("/").resolve("").is_ok());
        let error = Workspace { root: "/".into(), named: false }.resolve("").unwrap_err();
        assert!(error.to_string().contains("--workspace"), "{error}");
    }
}
