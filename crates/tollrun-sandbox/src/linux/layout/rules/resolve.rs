//! Follows a path to the file that it names now, or to where that file would be.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};

const MAX_LINKS: usize = 40;

/// Where a path leads, and through which links.
pub(crate) struct Route {
    /// It is absolute, and holds no links.
    pub(crate) real: PathBuf,
    pub(crate) links: Vec<PathBuf>,
    pub(crate) end: End,
}

/// What is at the end of a [`Route`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum End {
    File,
    /// The route stops at a directory that the user may not enter.
    Blocked,
    /// Nothing is there yet.
    Absent,
    /// The links go in a circle, or `..` follows a name that does not exist.
    Nowhere,
}

impl Route {
    pub(crate) fn exists(&self) -> bool {
        matches!(self.end, End::File | End::Blocked)
    }
}

/// Follows paths for one run. Most of them lie below the same few directories, so it looks at each
/// directory only once.
#[derive(Default)]
pub(crate) struct Resolver {
    /// Paths that were found to exist, and to be no links.
    plain: HashSet<OsString>,
}

impl Resolver {
    /// The route to an existing file. It gives `None` if there is no such file.
    pub(crate) fn route(&mut self, path: &Path) -> io::Result<Option<Route>> {
        // Most built-in paths do not exist, and one call tells.
        if path.metadata().is_err_and(|error| is_missing(&error)) {
            return Ok(None);
        }
        Ok(Some(self.route_from(Path::new("/"), path)?).filter(Route::exists))
    }

    /// The route to a file that need not exist. `base` must hold no links.
    pub(crate) fn route_from(&mut self, base: &Path, path: &Path) -> io::Result<Route> {
        let mut route = Route { real: base.to_owned(), links: Vec::new(), end: End::File };
        self.follow(&mut route, path).map(|()| route)
    }

    fn follow(&mut self, route: &mut Route, path: &Path) -> io::Result<()> {
        for component in path.components() {
            match (route.end, component) {
                (End::Blocked | End::Nowhere, _) => break,
                (_, Component::CurDir | Component::Prefix(_)) => {}
                (_, Component::RootDir) => route.real = PathBuf::from("/"),
                (End::Absent, Component::ParentDir) => route.end = End::Nowhere,
                (End::File, Component::ParentDir) => drop(route.real.pop()),
                (End::Absent, Component::Normal(name)) => route.real.push(name),
                (End::File, Component::Normal(name)) => self.enter(route, route.real.join(name))?,
            }
        }
        Ok(())
    }

    fn enter(&mut self, route: &mut Route, next: PathBuf) -> io::Result<()> {
        if self.plain.contains(next.as_os_str()) {
            route.real = next;
            return Ok(());
        }
        match next.symlink_metadata() {
            Ok(found) if !found.is_symlink() => {
                self.plain.insert(next.clone().into());
                route.real = next;
            }
            Ok(_) if route.links.len() >= MAX_LINKS => route.end = End::Nowhere,
            Ok(_) => {
                let content = fs::read_link(&next)?;
                route.links.push(next);
                self.follow(route, &content)?;
            }
            Err(error) if is_missing(&error) => (route.real, route.end) = (next, End::Absent),
            Err(error) if error.kind() == ErrorKind::PermissionDenied => route.end = End::Blocked,
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

pub(super) fn is_missing(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}
