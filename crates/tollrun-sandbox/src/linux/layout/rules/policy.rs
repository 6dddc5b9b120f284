//! Applies the lists of a policy to the files that exist now.

use std::path::{Path, PathBuf};
use std::{io, mem};

use tollrun_init::Rule;
use tollrun_policy::{Grant, PathRule, Policy};
use tollrun_spawn::{Launch, SpawnError};

use super::builder::{Rules, is_system};
use super::git;
use super::glob::{self, Glob};
use super::resolve::End;
use super::search::{self, Budget, Wanted};
use crate::builtin;
use crate::linux::layout::marks::Mark;
use crate::linux::sockets::is_socket;

/// How many protected paths may be absent. Init looks at each of them many times a second.
const MAX_ABSENT: usize = 4096;

const GRANTS_TO_WRITE: [(PathRule, Mark); 2] =
    [(PathRule::AllowWrite, Mark::AllowWrite), (PathRule::Unprotect, Mark::Unprotect)];
const OTHER_LISTS: [(PathRule, Mark); 3] = [
    (PathRule::DenyWrite, Mark::DenyWrite),
    (PathRule::DenyRead, Mark::DenyRead),
    (PathRule::AllowRead, Mark::AllowRead),
];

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
        SpawnError::refused(format!("{} has {:?}, but {why}; change it", self.key, self.written))
    }
}

fn entries(policy: &Policy, lists: &[(PathRule, Mark)]) -> Vec<Entry> {
    let list = |&(rule, mark): &(PathRule, Mark)| {
        let listed = policy.paths(rule).map(move |path| (rule.key(), path));
        let credentials = policy.credentials().filter(move |_| rule == PathRule::DenyRead);
        let files = credentials.filter_map(|credential| Some(("credentials", credential.file()?)));
        listed.chain(files).map(move |(key, path)| Entry { key, written: path.into(), mark })
    };
    lists.iter().flat_map(list).collect()
}

impl Rules {
    /// Applies the launch's policy, and the built-in write protections.
    pub(in crate::linux::layout) fn apply(&mut self, launch: &Launch) -> Result<(), SpawnError> {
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
        policy.path_grants().for_each(|grant| self.apply_grant(grant));
        // An ssh or gpg agent keeps its socket in the hidden directory of its keys, so an allowed
        // socket is also made visible.
        let sockets = self.marks.with(Mark::Socket).filter(|path| is_socket(path));
        for socket in sockets.map(Path::to_owned).collect::<Vec<PathBuf>>() {
            if !self.marks.reaches(&socket, Mark::DenyRead) {
                self.marks.add(&socket, Mark::AllowRead);
            }
        }
        self.protect(launch, budget)
            .map_err(|error| SpawnError::refused(format!("{error}; mend that path")))?;

        if let Some(root) = launch.checkout() {
            self.mark_existing(root, Mark::AllowRead)
                .map_err(|error| SpawnError::refused(error.to_string()))?;
            self.apply_to_origin(launch.origin(), policy, budget)?;
        }
        if self.absent.len() > MAX_ABSENT {
            return Err(SpawnError::refused(format!(
                "the policy protects more than {MAX_ABSENT} paths that do not exist; name the \
                 directories that would hold them"
            )));
        }
        Ok(())
    }

    /// A grant that cannot be applied is passed over, so that a directory which was removed long ago stops no run.
    fn apply_grant(&mut self, grant: &Grant) {
        let Some(path) = grant.path().filter(|path| path.is_absolute()) else { return };
        let Ok(Some(route)) = self.resolver.route(path) else { return };
        if route.end != End::File || is_system(&route.real) {
            return;
        }
        if !route.links.is_empty() {
            return self.notes.push(format!(
                "[sandbox] the grant for {path:?} has no effect, since that now goes through a link; remove it \
                 with `tollrun allow --remove`"
            ));
        }
        self.reveal_entry(path, true);
        let mark =
            if matches!(grant, Grant::Write(_)) { Mark::AllowWrite } else { Mark::AllowRead };
        // This fails only if `/` cannot be listed, and then less is granted.
        let _ = self.mark(route, mark);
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
        // A rule that gives the whole path of a file in the work tree also holds for its copy.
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
        let route = self.resolver.route_from(Path::new("/"), path)?;
        match mark {
            _ if route.exists() => {}
            Mark::AllowWrite => self.absent_grants.push(route.real),
            Mark::Unprotect => drop(self.unprotected.insert(route.real)),
            Mark::DenyWrite => self.keep_absent(route, Rule::DenyWrite),
            _ => {}
        }
        Ok(())
    }

    /// A glob's match that no rule may reach is passed over, where a plain path is an error.
    fn apply_to(&mut self, path: &Path, entry: &Entry, is_a_match: bool) -> io::Result<()> {
        let restricts = entry.restricts();
        let route = self.resolver.route(path)?.filter(|route| restricts || route.end == End::File);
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
