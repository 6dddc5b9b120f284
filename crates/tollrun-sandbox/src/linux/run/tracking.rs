//! Passes the changes that init sees on to the run's recorder.

use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use rustix::io::Errno;
use tollrun_changes::{Advice, Operation, Recorder, Scope};
use tollrun_init::{
    Isolation, KnownPaths, PendingChange, Plan, Question, Rule, Shared, Zone, Zones,
};
use tollrun_spawn::Launch;
use tollrun_spawn::unix::above_stdio;

use super::census::Census;
use crate::linux::layout::paths::path_of;

#[derive(Clone)]
pub(super) struct Tracking {
    recorder: Recorder,
    shared: Arc<Shared>,
}

/// Init's descriptor of the journal. It gives `None` if changes are not to be tracked, or cannot be. The recorder
/// then knows why.
pub(super) fn journal(launch: &Launch, isolation: Isolation) -> Option<OwnedFd> {
    let is_watched = isolation != Isolation::Unconfined && launch.policy().report_denials();
    let journal = launch.recorder().filter(|_| is_watched)?.journal().ok()?;
    above_stdio(journal.try_clone().ok()?.into()).ok()
}

impl Tracking {
    /// Call this before the command starts.
    pub(super) fn begin(launch: &Launch, shared: &Arc<Shared>, zones: &Zones) -> Option<Self> {
        let recorder = shared.descriptors.journal.and(launch.recorder())?.clone();
        recorder.begin(scope(launch, zones)).ok()?;
        Some(Self { recorder, shared: Arc::clone(shared) })
    }

    /// Call this once it has.
    pub(super) fn check_that_init_watches(&self) {
        if self.shared.results.listener.get().is_some_and(Result::is_err) {
            self.recorder.note_gap("this host does not let tollrun watch a command's calls");
        }
    }

    /// Records the change, if the message is about one, and says whether that is all that it asks for. It blocks.
    pub(super) fn take(&self, message: &[u8]) -> bool {
        if let Some((Question::GitConfiguration, path)) = Question::parse(message) {
            self.before_the_host_writes(path);
        }
        let Some((change, first, second)) = PendingChange::parse(message) else { return false };
        let (first, second) = (path_of(first), path_of(second));
        let advice = self.recorder.before(match change {
            PendingChange::Write => Operation::Write(first),
            PendingChange::Remove => Operation::Remove(first),
            PendingChange::ChangeMode => Operation::ChangeMode(first),
            PendingChange::Rename => Operation::Rename(first, second),
            PendingChange::Exchange => Operation::Exchange(first, second),
            PendingChange::Link => Operation::Link(first, second),
            PendingChange::Unknown => {
                self.recorder
                    .note_gap("the command used a path that is too long, or could not be read");
                return true;
            }
        });
        match (advice, self.known_paths()) {
            (Advice::IgnoreBelow(tree), Some(known)) => {
                known.ignore_below(tree.as_os_str().as_bytes());
            }
            (Advice::Stop, Some(known)) => known.ignore_all(),
            _ => {}
        }
        true
    }

    /// A protected file of git's is no writable place, but the host makes a harmless change to it for the command.
    fn before_the_host_writes(&self, path: &[u8]) {
        let is_guarded = |plan: &Plan| {
            plan.zones.at(path) == Zone::ReadOnly(Rule::Unprotect)
                && plan.zones.of_parent(path) == Zone::Writable
        };
        if self.shared.plan.get().is_some_and(is_guarded) {
            self.recorder.include(path_of(path));
        }
        self.recorder.before(Operation::Write(path_of(path)));
    }

    /// A job's recording starts from nothing, though its processes have files open that they can write without
    /// another watched call. It blocks.
    pub(super) fn hand_over(&self, census: Census) {
        self.known_paths().inspect(|known| known.clear());
        for process in census.processes() {
            if let Err(error) = self.record_the_open_files_in(&process.directory()) {
                self.recorder.note_gap(&format!(
                    "the files that a process has open cannot be seen: {error}"
                ));
            }
        }
    }

    /// `directory` is that of a process in `/proc`.
    fn record_the_open_files_in(&self, directory: &Path) -> io::Result<()> {
        let has_ended = |error: &io::Error| {
            matches!(Errno::from_io_error(error), Some(Errno::NOENT | Errno::SRCH))
        };
        let maps = match fs::read(directory.join("maps")) {
            Err(error) if !has_ended(&error) => return Err(error),
            maps => maps.unwrap_or_default(),
        };
        for (range, path) in maps.split(|&byte| byte == b'\n').filter_map(mapped_for_writing) {
            match exact_path(directory, range, path) {
                Ok(path) => drop(self.recorder.before(Operation::Write(&path))),
                Err(error) => {
                    self.recorder.note_gap(&format!("a mapped file cannot be named: {error}"));
                }
            }
        }
        // An undumpable process refuses this. So does one that is ending, but that has no maps any more.
        let descriptors = match fs::read_dir(directory.join("fd")) {
            Err(error) if fs::read(directory.join("maps")).is_ok_and(|it| !it.is_empty()) => {
                return Err(error);
            }
            descriptors => descriptors.into_iter().flatten().flatten(),
        };
        for descriptor in descriptors {
            // The link's own mode says what the file was opened for.
            if descriptor.metadata().is_ok_and(|link| link.mode() & 0o200 != 0)
                && let Ok(path) = fs::read_link(descriptor.path())
                && path.is_absolute()
            {
                self.recorder.before(Operation::Write(&path));
            }
        }
        Ok(())
    }

    fn known_paths(&self) -> Option<&KnownPaths> {
        self.shared.plan.get()?.known_paths.as_ref()
    }
}

/// Gives the addresses and the path in a line of `/proc/PID/maps`. Its second field has the rights, and no field
/// before the path has a slash.
fn mapped_for_writing(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let mut fields = line.split(|&byte| byte == b' ');
    let (range, rights) = (fields.next()?, fields.next()?);
    let path = &line[line.iter().position(|&byte| byte == b'/')?..];
    matches!(rights, [_, b'w', _, b's']).then_some((range, path))
}

/// In `maps`, the kernel writes a line feed as `\012`, and leaves a backslash as it is. Only the link in
/// `map_files` tells which is meant. `directory` is that of a process or a thread.
fn exact_path(directory: &Path, range: &[u8], path: &[u8]) -> io::Result<PathBuf> {
    if memchr::memmem::find(path, br"\012").is_none() {
        return Ok(path_of(path).to_owned());
    }
    // A thread has these links only at the top of `/proc`, and their names have no leading zeros.
    let (id, range) = (directory.file_name().unwrap_or_default(), String::from_utf8_lossy(range));
    let addresses: Vec<&str> = range.split('-').map(|it| it.trim_start_matches('0')).collect();
    fs::read_link(Path::new("/proc").join(id).join("map_files").join(addresses.join("-")))
}

/// The writable places, less a checkout, which is thrown away.
fn scope(launch: &Launch, zones: &Zones) -> Scope {
    let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let checkout = launch.checkout().map(real);
    let mut scope = Scope::new(real(launch.origin()));
    for (path, zone) in zones.boundaries.entries() {
        let is_disposable = checkout.as_ref().is_some_and(|it| path_of(path).starts_with(it));
        if zone == Zone::Writable && !is_disposable {
            scope = scope.with(path_of(path));
        } else if zone == Zone::Writable || zones.of_parent(path) == Zone::Writable {
            scope = scope.without(path_of(path));
        }
    }
    scope
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};
    use std::process::{Command, Stdio};

    use tollrun_tests::{Scratch, host_has};

    use super::*;

    const MAP_THE_FILES: &str = "import mmap, os, sys
maps = [mmap.mmap(os.open(path, os.O_RDWR), 1) for path in sys.argv[1:]]
print(flush=True)
sys.stdin.read()";

    #[test]
    fn a_mapped_file_with_a_line_feed_in_its_name_is_told_from_one_with_that_escape() {
        if !host_has(&["python3"]) {
            return;
        }
        let scratch = Scratch::default();
        let files = ["workspace/a\nb", r"workspace/a\012b"].map(|name| {
            scratch.write(name, "x");
            scratch.path(name)
        });
        let mut python = Command::new("python3");
        python
            .args(["-c", MAP_THE_FILES])
            .args(&files)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut python = python.spawn().unwrap();
        BufReader::new(python.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();

        let directory = PathBuf::from(format!("/proc/{}", python.id()));
        let maps = fs::read(directory.join("maps")).unwrap();
        let mapped = maps.split(|&byte| byte == b'\n').filter_map(mapped_for_writing);
        let mut found: Vec<PathBuf> =
            mapped.map(|(range, path)| exact_path(&directory, range, path).unwrap()).collect();
        python.wait().unwrap();
        found.sort();
        assert_eq!(found, files);
    }
}
