//! The full tier's view of the file system.
//!
//! Every mount becomes read-only. What is to stay writable, or lies in a directory that is about to
//! be covered, is detached first and attached again afterwards.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::CStr;
use std::os::fd::RawFd;
use std::path::{Path, PathBuf};
use std::{fs, io};

use nix::libc::{MOUNT_ATTR_NODEV, MOUNT_ATTR_NOSUID, MOUNT_ATTR_RDONLY};
use rustix::process::{getegid, geteuid};
use tollrun_init::{Action, MAX_TREES, Zone};

use super::masks::{self, Inode, Masks};
use super::overlays::Overlays;
use super::paths::{c_path, path_of};
use super::zones::{ZoneMap, is_made_by_us};
use crate::builtin::{DEVICES, TERMINAL};

const WRITABLE: u64 = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV;
const READ_ONLY: u64 = WRITABLE | MOUNT_ATTR_RDONLY;

/// Unless the host serves [`Masks`], these two are mounted on what is hidden. Opening them takes the right to trace init, which not even
/// root has in the sandbox. A plain empty file of mode 0 would not do, because root could open it.
const FILE_MASK: &str = "/proc/1/auxv";
const DIRECTORY_MASK: &str = "/proc/1/fdinfo";

const DEVICE_LINKS: [(&str, &str); 5] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/ptmx", "pts/ptmx"),
];

struct View<'a> {
    zones: &'a ZoneMap,
    /// These come first, while the host's mounts are still writable and uncovered.
    detached: Vec<Action>,
    /// How many trees of mounts have been given a number.
    trees: usize,
    actions: Vec<Action>,
    /// The directories and mount points that the actions make.
    made: BTreeSet<PathBuf>,
    masks: Option<&'a mut Masks>,
}

/// The mounts that a run shares with others. Each is given as the mount namespace that has it.
#[derive(Clone, Copy)]
pub(super) struct SharedMounts {
    pub(super) tmp: Option<RawFd>,
    pub(super) proc: Option<RawFd>,
}

/// If there are `masks`, this adds to them what it mounts from there.
pub(super) fn actions(
    zones: &ZoneMap,
    overlays: &Overlays,
    copies: &BTreeMap<PathBuf, Vec<u8>>,
    shared: SharedMounts,
    terminal: Option<&Path>,
    masks: Option<&mut Masks>,
) -> io::Result<Vec<Action>> {
    let mut view = View {
        zones,
        detached: Vec::new(),
        trees: 0,
        actions: Vec::new(),
        made: BTreeSet::new(),
        masks,
    };
    // A name that is a mount point anywhere in the namespace cannot be renamed. These mounts end up
    // out of sight, so files still move in and out of `.git` without `EXDEV`.
    zones.pinned().for_each(|pin| view.cover(pin, pin));
    view.restrict(Path::new("/"), true);
    view.mount_system_directories(shared);
    let has_masks = view.masks.is_some();
    let (served, written): (Vec<_>, Vec<_>) = (copies.iter().enumerate())
        .partition(|(_, (path, _))| has_masks && zones.at(path) == Zone::Hidden);
    let trees_of_copies: Vec<(&PathBuf, usize)> =
        written.into_iter().map(|(nth, (path, _))| (path, view.write_copy(nth))).collect();
    if has_masks {
        view.mount_the_masks_file_system();
    }

    let stand_ins = overlays.sources.keys().map(PathBuf::as_path);
    let paths: BTreeSet<&Path> =
        zones.boundaries().map(|(path, _)| path).chain(stand_ins).collect();
    // These directories are hidden, but lead to something that is not.
    let mut passages = Vec::new();
    for path in paths {
        let source = overlays.sources.get(path).map_or(path, PathBuf::as_path);
        match (zones.of_parent(path), zones.at(path)) {
            (_, Zone::Private) => {}
            _ if copies.contains_key(path) => view.make_mount_point(path, false),
            (_, Zone::Hidden) if zones.is_wholly_hidden(path) => view.mask(path),
            (_, Zone::Hidden) => {
                view.mount_passage(path);
                passages.extend((!has_masks).then_some(path));
            }
            (_, Zone::Writable | Zone::Cache) => view.bind(source, path, WRITABLE),
            (Zone::Writable | Zone::Cache, Zone::ReadOnly(_)) => view.cover(path, path),
            (Zone::ReadOnly(_), Zone::ReadOnly(_)) if !overlays.sources.contains_key(path) => {}
            (_, Zone::ReadOnly(_)) => view.bind(source, path, READ_ONLY),
        }
    }
    for (path, tree) in trees_of_copies {
        view.actions.push(Action::Attach { tree, target: c_path(path) });
    }
    for (_, (path, content)) in served {
        if let Some(mask) = view.masks.as_mut().map(|masks| masks.copy(content)) {
            view.mount_mask(mask, path);
        }
    }
    for link in zones.links() {
        view.link(link, &fs::read_link(link)?);
    }
    for passage in passages {
        view.restrict(passage, false);
    }
    view.mount(c"devpts", Path::new("/dev/pts"), c"ptmxmode=0666,mode=0620");
    if let Some(terminal) = terminal {
        view.show_terminal(terminal);
    }
    if shared.proc.is_some() {
        // The reaper shares the host's memory. This comes last, because the masks are taken from here.
        view.mount(c"tmpfs", Path::new("/proc/1"), c"mode=0555");
    }

    if view.trees > MAX_TREES {
        let remedy = "name the directories that hold them";
        let complaint = format!("the policy opens more than {MAX_TREES} separate paths; {remedy}");
        return Err(io::Error::other(complaint));
    }
    Ok(view.detached.into_iter().chain(view.actions).collect())
}

impl View<'_> {
    fn mount_system_directories(&mut self, shared: SharedMounts) {
        match shared.proc {
            // Init shares the host's memory, so the command must not see it in `/proc`.
            None => self.mount(c"proc", Path::new("/proc"), c"hidepid=ptraceable"),
            Some(namespace) => self.bind_from(namespace, c"/proc"),
        }
        if geteuid().is_root() {
            // Root owns `/proc/sys` and its like, and needs no capability to write there.
            self.restrict(Path::new("/proc"), false);
        }
        let tmp = Path::new("/tmp");
        match shared.tmp {
            _ if self.zones.at(tmp) != Zone::Private => {}
            None => self.mount(c"tmpfs", tmp, c"mode=1777"),
            Some(namespace) => self.bind_from(namespace, c"/tmp"),
        }
        self.mount(c"tmpfs", Path::new("/dev"), c"mode=0755");
        for device in DEVICES.map(Path::new).into_iter().filter(|device| device.exists()) {
            self.bind(device, device, MOUNT_ATTR_RDONLY);
        }
        for (path, content) in DEVICE_LINKS {
            self.link(Path::new(path), Path::new(content));
        }
        self.make_mount_point(Path::new("/dev/shm"), true);
        self.make_mount_point(Path::new("/dev/pts"), true);
    }

    fn new_tree(&mut self) -> usize {
        self.trees += 1;
        self.trees - 1
    }

    /// Gives the tree that shows the plan's nth copy. The file lies where a later mount covers it.
    fn write_copy(&mut self, nth: usize) -> usize {
        let (path, tree) = (c_path(format!("/dev/pts/{nth}")), self.new_tree());
        self.actions.push(Action::WriteCopy { path: path.clone(), nth });
        self.actions.push(Action::Detach { tree, source: path, attributes: READ_ONLY });
        tree
    }

    /// The run's terminal is one of the host's, so the sandbox's own `/dev/pts` has no name for it.
    fn show_terminal(&mut self, terminal: &Path) {
        let (tree, attributes) = (self.new_tree(), MOUNT_ATTR_RDONLY);
        self.detached.push(Action::Detach { tree, source: c_path(terminal), attributes });
        self.make_mount_point(Path::new(TERMINAL), false);
        self.actions.push(Action::Attach { tree, target: c_path(TERMINAL) });
    }

    fn mount(&mut self, kind: &'static CStr, target: &Path, options: &'static CStr) {
        self.actions.push(Action::Mount { kind, target: c_path(target), options });
        self.made.insert(target.to_owned());
    }

    /// Shows the host's `source` at `target`.
    fn bind(&mut self, source: &Path, target: &Path, attributes: u64) {
        let tree = self.new_tree();
        self.detached.push(Action::Detach { tree, source: c_path(source), attributes });
        self.make_mount_point(target, source != target || target.is_dir());
        self.actions.push(Action::Attach { tree, target: c_path(target) });
    }

    /// Shows what another mount namespace has at `path`.
    fn bind_from(&mut self, namespace: RawFd, path: &'static CStr) {
        let tree = self.new_tree();
        self.detached.push(Action::DetachFrom { tree, namespace, source: path });
        self.actions.push(Action::Attach { tree, target: path.to_owned() });
        self.made.insert(path_of(path.to_bytes()).to_owned());
    }

    fn mask(&mut self, path: &Path) {
        let is_directory = path.is_dir();
        self.make_mount_point(path, is_directory);
        match self.masks {
            Some(_) => self.mount_mask(Masks::closed(is_directory), path),
            None if is_directory => self.cover(Path::new(DIRECTORY_MASK), path),
            None => self.cover(Path::new(FILE_MASK), path),
        }
    }

    fn mount_mask(&mut self, mask: Inode, path: &Path) {
        self.actions.push(Action::Mask { name: c_path(mask.to_string()), target: c_path(path) });
    }

    fn mount_the_masks_file_system(&mut self) {
        let (user, group) = (geteuid().as_raw(), getegid().as_raw());
        // `allow_other` reaches no further than the user namespace, where a root command may change its user.
        let options = format!("rootmode=40000,user_id={user},group_id={group},allow_other");
        let (target, options) = (c_path(masks::MOUNT_POINT), c_path(options));
        self.actions.push(Action::MountMasks { target, options });
    }

    fn mount_passage(&mut self, path: &Path) {
        self.make_mount_point(path, true);
        match self.masks.as_mut().map(|masks| masks.passage(path)) {
            Some(mask) => {
                self.mount_mask(mask, path);
                self.made.insert(path.to_owned());
            }
            None => self.mount(c"tmpfs", path, c"mode=0111"),
        }
    }

    fn cover(&mut self, source: &Path, target: &Path) {
        self.actions.push(Action::Cover { source: c_path(source), target: c_path(target) });
    }

    fn restrict(&mut self, target: &Path, recursive: bool) {
        self.actions.push(Action::Restrict {
            target: c_path(target),
            attributes: READ_ONLY,
            recursive,
        });
    }

    fn link(&mut self, path: &Path, content: &Path) {
        path.parent().inspect(|parent| self.make_mount_point(parent, true));
        if let Some(masks) = self.masks_around(path) {
            return masks.add_link(path, content);
        }
        self.actions.push(Action::MakeLink { path: c_path(path), content: c_path(content) });
    }

    /// The masks, if the directory that holds `path` is one of them.
    fn masks_around(&mut self, path: &Path) -> Option<&mut Masks> {
        self.masks.as_deref_mut().filter(|_| self.zones.of_parent(path) == Zone::Hidden)
    }

    /// Makes a mount point, and the directories that lead to it. It never does so among the host's
    /// files.
    fn make_mount_point(&mut self, path: &Path, is_directory: bool) {
        let around = self.zones.of_parent(path);
        if !is_made_by_us(around) || !self.made.insert(path.to_owned()) {
            return;
        }
        path.parent().inspect(|parent| self.make_mount_point(parent, true));
        if let Some(masks) = self.masks_around(path) {
            return masks.add_mount_point(path, is_directory);
        }
        let (path, mode) = (c_path(path), if around == Zone::Hidden { 0o111 } else { 0o777 });
        self.actions.push(if is_directory {
            Action::MakeDirectory { path, mode }
        } else {
            Action::MakeFile(path)
        });
    }
}
