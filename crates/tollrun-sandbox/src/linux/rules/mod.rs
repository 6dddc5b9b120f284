//! Lays a policy and the built-in lists over the files that exist now.

mod git;
mod glob;
mod protect;
mod resolve;
mod search;

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::{env, fs, io, mem};

use tollrun_policy::{PathRule, Policy};
use tollrun_spawn::{Launch, SpawnError};

use super::Environment;
use super::zones::{Absent, Mark, Marks, Zones};
use crate::builtin;
use crate::spawner::refusal;
use glob::Glob;
use resolve::{End, Route};
use search::{Budget, Wanted};

/// Rules cannot reach into these: the full tier has its own, and the landlock tier fixed grants.
const SYSTEM: [&str; 2] = ["/dev", "/proc"];
/// Private, except for the entries that a run is known to need.
const SCRATCH: [&str; 2] = ["/tmp", "/dev/shm"];

/// Init looks at each of them many times a second.
const MAX_ABSENT: usize = 4096;

const GRANTS_TO_WRITE: [(PathRule, Mark); 2] =
    [(PathRule::AllowWrite, Mark::AllowWrite), (PathRule::Unprotect, Mark::Unprotect)];
const OTHER_LISTS: [(PathRule, Mark); 3] = [
    (PathRule::DenyWrite, Mark::DenyWrite),
    (PathRule::DenyRead, Mark::DenyRead),
    (PathRule::AllowRead, Mark::AllowRead),
];

pub(super) struct Rules {
    pub(super) marks: Marks,
    routes: Vec<(PathBuf, Vec<PathBuf>)>,
    /// Restricted paths that do not exist, and that the command may not create.
    absent: Vec<Absent>,
    /// Restricted paths that are named in the diagnostics if they appear or are replaced.
    pub(super) reported: BTreeSet<PathBuf>,
    /// Paths in `unprotect` that do not exist.
    unprotected: BTreeSet<PathBuf>,
    /// Paths in `allow_write` that do not exist.
    pub(super) absent_grants: Vec<PathBuf>,
    pub(super) workspace: PathBuf,
    /// The same, unless the workspace is a checkout.
    pub(super) origin: PathBuf,
    home: Option<PathBuf>,
}

/// One path or glob of a policy, with the key that lists it.
struct Entry {
    key: &'static str,
    written: PathBuf,
    mark: Mark,
}

impl Entry {
    fn restricts(&self) -> bool {
        matches!(self.mark, Mark::DenyWrite | Mark::DenyRead)
    }

    fn refusal(&self, why: &io::Error) -> SpawnError {
        refusal(format!("{} has {:?}, but {why}; change it", self.key, self.written))
    }
}

fn entries(policy: &Policy, lists: &[(PathRule, Mark)]) -> Vec<Entry> {
    let list = |&(rule, mark): &(PathRule, Mark)| {
        policy.paths(rule).map(move |path| Entry { key: rule.key(), written: path.into(), mark })
    };
    lists.iter().flat_map(list).collect()
}

impl Rules {
    /// `home` is the host's: a request cannot move `~`.
    pub(super) fn new(
        workspace: &Path,
        home: Option<&Path>,
        private_tmp: bool,
    ) -> io::Result<Self> {
        let real = workspace.canonicalize()?;
        let mut rules = Self {
            marks: Marks::default(),
            routes: Vec::new(),
            absent: Vec::new(),
            reported: BTreeSet::new(),
            unprotected: BTreeSet::new(),
            absent_grants: Vec::new(),
            origin: real.clone(),
            workspace: real,
            home: home.map(Path::to_owned),
        };
        for path in SYSTEM.into_iter().chain(private_tmp.then_some("/tmp")) {
            rules.marks.add(Path::new(path), Mark::Private);
        }
        rules.reveal(workspace);
        Ok(rules)
    }

    pub(super) fn zones(&self) -> Zones {
        Zones::new(&self.marks, &self.routes, &self.absent)
    }

    /// Applies the launch's policy, and the built-in write protections.
    pub(super) fn apply(&mut self, launch: &Launch) -> Result<(), SpawnError> {
        let (policy, is_cancelled) = (launch.policy(), || launch.is_cancelled());
        let budget = &mut Budget::new(&is_cancelled);
        let mut all = entries(policy, &GRANTS_TO_WRITE);
        all.extend(entries(policy, &OTHER_LISTS));
        all.extend(policy.network().unix_sockets.iter().map(|path| Entry {
            key: "network.unix_sockets",
            written: path.clone(),
            mark: Mark::Socket,
        }));
        self.apply_entries(&all, budget)?;
        // An agent's socket lies among its keys.
        let sockets = self.marks.with(Mark::Socket).filter(|path| super::sockets::is_socket(path));
        for socket in sockets.map(Path::to_owned).collect::<Vec<PathBuf>>() {
            if !self.marks.reaches(&socket, Mark::DenyRead) {
                self.marks.add(&socket, Mark::AllowRead);
            }
        }
        self.protect(policy, budget)
            .map_err(|error| refusal(format!("{error}; mend that path")))?;

        if let Some(root) = launch.checkout() {
            self.mark_existing(root, Mark::AllowRead)
                .map_err(|error| refusal(error.to_string()))?;
            self.apply_to_origin(launch.origin(), policy, budget)?;
        }
        if self.absent.len() > MAX_ABSENT {
            return Err(refusal(format!(
                "the policy protects more than {MAX_ABSENT} paths that do not exist; name the \
                 directories that would hold them"
            )));
        }
        Ok(())
    }

    /// The work tree behind a checkout stays as restricted as it would be, and its repository
    /// readable, since the checkout borrows its objects.
    fn apply_to_origin(
        &mut self,
        origin: &Path,
        policy: &Policy,
        budget: &mut Budget<'_>,
    ) -> Result<(), SpawnError> {
        self.reveal(origin);
        self.origin = origin.canonicalize().unwrap_or_else(|_| origin.to_owned());
        if let Some(linked) = self.origin.ancestors().find_map(git::linked) {
            self.reveal(&linked.common);
        }
        let entries = entries(policy, &OTHER_LISTS);
        let checkout = mem::replace(&mut self.workspace, self.origin.clone());
        let applied = self.apply_entries(&entries, budget);
        self.workspace = checkout;
        applied?;
        // A rule that spells out the way to a file of the work tree means its copy too.
        let in_the_copy = |entry: Entry| {
            let (base, rest) = self.base_of(&entry.written).ok()?;
            let place = self.place_of(&base.join(rest));
            let written = Path::new(".").join(place.strip_prefix(&self.origin).ok()?);
            Some(Entry { written, ..entry })
        };
        let copies: Vec<Entry> = entries.into_iter().filter_map(in_the_copy).collect();
        self.apply_entries(&copies, budget)
    }

    fn apply_entries(
        &mut self,
        entries: &[Entry],
        budget: &mut Budget<'_>,
    ) -> Result<(), SpawnError> {
        let (mut wanted, mut owners) = (Vec::new(), Vec::new());
        for entry in entries {
            let globs = budget.spend(1).and_then(|()| self.apply_or_parse(entry));
            for glob in globs.map_err(|why| entry.refusal(&why))? {
                wanted.push(Wanted { glob, restricts: entry.restricts() });
                owners.push(entry);
            }
        }
        let found = search::find(&wanted, budget);
        let found = found.map_err(|(index, why)| owners[index].refusal(&why))?;
        for (entry, paths) in owners.into_iter().zip(found) {
            let applied = paths.iter().try_for_each(|path| self.apply_to(path, entry, true));
            applied.map_err(|why| entry.refusal(&why))?;
        }
        Ok(())
    }

    /// Applies a plain path at once. For a glob, it gives what is to be searched for.
    fn apply_or_parse(&mut self, entry: &Entry) -> io::Result<Vec<Glob>> {
        let (base, relative) = self.base_of(&entry.written)?;
        let literal = base.join(relative);
        if is_system(&literal) {
            let is_granted = !entry.restricts() && is_always_granted(&literal);
            return if is_granted { Ok(Vec::new()) } else { Err(out_of_reach()) };
        }
        let exists = literal.exists();
        if relative.to_string_lossy().contains('{') && !exists {
            return Err(io::Error::other(
                "braces are not expanded, so each path needs its own entry",
            ));
        }
        if glob::is_glob(relative) && !exists {
            let globs = Glob::parse(&base, relative)?;
            for path in globs.iter().filter_map(Glob::shallowest_match) {
                self.provide_for_absence(&path, entry.mark)?;
            }
            return Ok(globs);
        }
        if entry.restricts() {
            self.reported.insert(self.place_of(&literal));
        }
        if !exists {
            self.provide_for_absence(&literal, entry.mark)?;
        }
        self.apply_to(&literal, entry, false).map(|()| Vec::new())
    }

    /// Notes what a rule means for a path that may come to exist during the run.
    fn provide_for_absence(&mut self, path: &Path, mark: Mark) -> io::Result<()> {
        let route = resolve::route_from(Path::new("/"), path)?;
        match mark {
            _ if route.exists() => {}
            Mark::AllowWrite => self.absent_grants.push(route.real),
            Mark::Unprotect => drop(self.unprotected.insert(route.real)),
            Mark::DenyWrite => self.keep_absent(route, PathRule::DenyWrite),
            _ => {}
        }
        Ok(())
    }

    fn keep_absent(&mut self, Route { real, links, end }: Route, rule: PathRule) {
        self.absent.push(Absent { path: (end == End::Absent).then_some(real), links, rule });
    }

    /// A glob's match that no rule may reach is passed over, where a plain path is an error.
    fn apply_to(&mut self, path: &Path, entry: &Entry, is_a_match: bool) -> io::Result<()> {
        let restricts = entry.restricts();
        let route = resolve::route(path)?.filter(|route| restricts || route.end == End::File);
        let Some(route) = route else { return Ok(()) };
        // A cloned repository, or an earlier command, must not widen the sandbox with a link.
        let escapes = !route.real.starts_with(&self.workspace)
            && route.links.iter().any(|link| link.starts_with(&self.workspace));
        if is_system(&route.real) || escapes && !restricts {
            if is_a_match {
                return Ok(());
            }
            return Err(if escapes { leads_out(&route.real) } else { out_of_reach() });
        }
        self.reveal_entry(&route.real, true);
        self.mark(route, entry.mark)
    }

    fn base_of<'a>(&self, written: &'a Path) -> io::Result<(PathBuf, &'a Path)> {
        match (written.strip_prefix("~"), written.as_os_str().as_encoded_bytes().first()) {
            (Ok(relative), _) => (self.home.clone().map(|home| (home, relative)))
                .ok_or_else(|| io::Error::other("there is no home directory")),
            (_, None) => Err(io::Error::other("it is empty, and the workspace is \".\"")),
            (_, Some(b'~' | b'$')) => Err(io::Error::other("only a leading ~/ is expanded")),
            _ => Ok((self.workspace.clone(), written)),
        }
    }

    /// Where a file is, or would be.
    fn place_of(&self, path: &Path) -> PathBuf {
        let place = path.ancestors().skip(1).find_map(|above| {
            Some(above.canonicalize().ok()?.join(path.strip_prefix(above).ok()?))
        });
        place.unwrap_or_else(|| self.workspace.join(path)).components().collect()
    }

    /// Hides a file or directory of the host's own, but not a workspace that lies in it.
    pub(super) fn hide_own(&mut self, path: &Path) -> io::Result<()> {
        let route = resolve::route_from(Path::new("/"), path).map_err(|it| about(path, &it))?;
        if route.end == End::Nowhere || route.real.parent().is_none() {
            return Ok(());
        }
        if self.workspace != route.real && self.workspace.starts_with(&route.real) {
            self.marks.add(&self.workspace.clone(), Mark::AllowRead);
        }
        self.mark(route, Mark::State)
    }

    /// Hides what is under the command's home as well as the host's.
    pub(super) fn hide_credentials(&mut self, environment: &Environment) -> io::Result<()> {
        let directories = |variable: &str, on_host: Option<PathBuf>| -> BTreeSet<PathBuf> {
            let commands = environment.get(OsStr::new(variable)).map(PathBuf::from);
            on_host.into_iter().chain(commands).filter(|path| path.is_absolute()).collect()
        };
        let moved = builtin::MOVED_CREDENTIALS.iter().map(|&(variable, names)| {
            (directories(variable, env::var_os(variable).map(Into::into)), names)
        });
        let homes = directories("HOME", self.home.clone());
        for (directories, names) in moved.chain([(homes, builtin::CREDENTIALS)]) {
            for directory in directories {
                self.reveal(&directory);
                for name in names {
                    self.mark_existing(&directory.join(name), Mark::Credential)?;
                }
            }
        }
        Ok(())
    }

    pub(super) fn mark_existing(&mut self, path: &Path, mark: Mark) -> io::Result<()> {
        match resolve::route(path).map_err(|error| about(path, &error))? {
            Some(route) => self.mark(route, mark),
            None => Ok(()),
        }
    }

    /// A mount on `/` would have no effect, so there the mark goes on each entry.
    fn mark(&mut self, Route { real, links, .. }: Route, mark: Mark) -> io::Result<()> {
        if is_system(&real) {
            return Ok(());
        }
        if real.parent().is_some() {
            self.marks.add(&real, mark);
            self.routes.push((real, links));
            return Ok(());
        }
        // As with a built-in rule, `allow_read` on the entry itself then reopens it.
        let mark = if mark == Mark::DenyRead { Mark::Credential } else { mark };
        for entry in fs::read_dir("/")? {
            let path = entry?.path();
            if !path.is_symlink() {
                self.marks.add(&path, mark);
            }
        }
        Ok(())
    }

    /// Keeps a path usable that lies in the host's `/tmp`.
    pub(super) fn reveal(&mut self, path: &Path) {
        if let Ok(Some(Route { real, links, .. })) = resolve::route(path) {
            self.reveal_entry(&real, false);
            self.routes.push((real, links));
        }
    }

    /// Reveals the whole entry of `/tmp`. A write beside the workspace then fails, where it would
    /// otherwise succeed and vanish.
    fn reveal_entry(&mut self, real: &Path, or_all_of_it: bool) {
        for scratch in SCRATCH.map(Path::new) {
            let entry = real.ancestors().find(|path| path.parent() == Some(scratch));
            if let Some(entry) = entry.or((or_all_of_it && real == scratch).then_some(real)) {
                self.marks.add(entry, Mark::Reveal);
            }
        }
    }
}

fn is_system(path: &Path) -> bool {
    SYSTEM.iter().any(|system| path.starts_with(system)) && !path.starts_with("/dev/shm")
}

fn is_always_granted(path: &Path) -> bool {
    let streams = ["/dev/stdin", "/dev/stdout", "/dev/stderr"];
    builtin::DEVICES.iter().chain(&streams).any(|device| path == Path::new(device))
}

fn out_of_reach() -> io::Error {
    io::Error::other("no rule can reach into /dev or /proc")
}

fn leads_out(real: &Path) -> io::Error {
    io::Error::other(format!("a link in the workspace leads it out, to {real:?}"))
}

fn about(path: &Path, error: &impl Display) -> io::Error {
    io::Error::other(format!("{path:?} cannot be examined: {error}"))
}
