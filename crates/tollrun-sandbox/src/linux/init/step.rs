//! The steps that build a sandbox's view of the file system.

use std::ffi::{CStr, CString};
use std::fmt::Write;
use std::os::fd::RawFd;

use nix::errno::Errno;
use nix::libc;

use super::sys::{self, Fd};
use super::text::Text;
use super::{Failure, Stage};
use crate::linux::landlock::FILE_RIGHTS;

/// Each detached tree takes a descriptor, of which a process usually has 1024.
pub(crate) const MAX_TREES: usize = 256;

/// A path that the host replaces at this very moment, as `git config` does, is tried again.
const TRIES: usize = 4;

/// Paths are absolute and hold no links. `attributes` are `MOUNT_ATTR_*` flags to add.
#[derive(Debug)]
pub(crate) enum Step {
    /// Mounts a new file system.
    Mount {
        kind: &'static CStr,
        target: CString,
        options: &'static CStr,
    },
    Overlay {
        lowers: Vec<CString>,
        upper: CString,
        work: CString,
        target: CString,
    },
    /// Copies a tree of mounts while it can still be reached and written.
    Detach {
        tree: usize,
        source: CString,
        attributes: u64,
    },
    /// Copies the `/tmp` of another mount namespace.
    FetchTmp {
        tree: usize,
        namespace: RawFd,
    },
    Attach {
        tree: usize,
        target: CString,
    },
    /// Mounts `source` read-only on `target`, unless that is gone.
    Cover {
        source: CString,
        target: CString,
    },
    Restrict {
        target: CString,
        attributes: u64,
        recursive: bool,
    },
    MakeDirectory {
        path: CString,
        mode: u32,
    },
    MakeFile(CString),
    MakeLink {
        path: CString,
        content: CString,
    },
    /// Adds a Landlock rule, unless the path is gone or out of the user's reach.
    Grant {
        path: CString,
        rights: u64,
    },
}

pub(super) fn take_all(steps: &[Step], ruleset: Option<&Fd>) -> Result<(), Failure> {
    let mut trees = [const { None }; MAX_TREES];
    for (index, step) in steps.iter().enumerate() {
        take(step, &mut trees, ruleset).map_err(|errno| Failure(Stage::Step(index), errno))?;
    }
    Ok(())
}

fn take(step: &Step, trees: &mut [Option<Fd>], ruleset: Option<&Fd>) -> sys::Result<usize> {
    match step {
        Step::Mount { kind, target, options } => sys::mount(kind, target, libc::MS_NOSUID, options),
        Step::Overlay { lowers, upper, work, target } => overlay(lowers, upper, work, target),
        Step::Detach { tree, source, attributes } => {
            *trees.get_mut(*tree).ok_or(Errno::EMFILE)? = Some(detach(source, *attributes)?);
            Ok(0)
        }
        Step::FetchTmp { tree, namespace } => {
            let own = sys::open(c"/proc/self/ns/mnt", libc::O_RDONLY)?;
            sys::setns(*namespace, libc::CLONE_NEWNS)?;
            let tmp = detach(c"/tmp", libc::MOUNT_ATTR_NOSUID)?;
            *trees.get_mut(*tree).ok_or(Errno::EMFILE)? = Some(tmp);
            sys::setns(own.0, libc::CLONE_NEWNS)
        }
        Step::Attach { tree, target } => {
            let tree = trees.get_mut(*tree).and_then(Option::take).ok_or(Errno::EBADF)?;
            sys::attach_tree(tree.0, sys::locate(target)?.0)
        }
        Step::Cover { source, target } => cover(source, target),
        Step::Restrict { target, attributes, recursive } => {
            let flags = if *recursive { libc::AT_RECURSIVE } else { 0 };
            sys::restrict_mount(sys::locate(target)?.0, *attributes, flags)
        }
        Step::MakeDirectory { path, mode } => unless_there(sys::mkdir(path, *mode)),
        Step::MakeFile(path) => unless_there(sys::make_file(path)),
        Step::MakeLink { path, content } => unless_there(sys::symlink(content, path)),
        Step::Grant { path, rights } => grant(ruleset.ok_or(Errno::EBADF)?, path, *rights),
    }
}

/// In a shared `/tmp`, an earlier run has made it.
fn unless_there(made: sys::Result<usize>) -> sys::Result<usize> {
    if made == Err(Errno::EEXIST) { Ok(0) } else { made }
}

fn detach(source: &CStr, attributes: u64) -> sys::Result<Fd> {
    let tree = Fd::from_result(sys::clone_tree(sys::locate(source)?.0)?);
    sys::restrict_mount(tree.0, attributes, libc::AT_RECURSIVE).map(|_| tree)
}

fn cover(source: &CStr, target: &CStr) -> sys::Result<usize> {
    for _ in 0..TRIES {
        let place = match sys::locate(target) {
            Err(Errno::ENOENT) => return Ok(0),
            place => place?,
        };
        let tree = detach(source, libc::MOUNT_ATTR_RDONLY);
        match tree.and_then(|tree| sys::attach_tree(tree.0, place.0)) {
            Err(Errno::ENOENT) => {}
            done => return done,
        }
    }
    Err(Errno::ENOENT)
}

/// The layers are named by descriptor, so that no character in a path can be taken for an option.
fn overlay(lowers: &[CString], upper: &CStr, work: &CStr, target: &CStr) -> sys::Result<usize> {
    // Without `volatile`, unmounting would sync the whole disk.
    let mut options =
        Text::<256>::format(format_args!("userxattr,volatile")).ok_or(Errno::E2BIG)?;
    let lowers = [",lowerdir=", ":"].into_iter().zip(lowers.iter().map(CString::as_c_str));
    let layers = lowers.chain([(",upperdir=", upper), (",workdir=", work)]);
    let mut open = [const { None }; 4];
    for ((option, path), kept) in layers.zip(&mut open) {
        let Fd(fd) = kept.insert(sys::locate(path)?);
        write!(options, "{option}/proc/self/fd/{fd}").map_err(|_| Errno::E2BIG)?;
    }
    sys::mount(c"overlay", target, libc::MS_NOSUID | libc::MS_NODEV, options.as_c_str())
}

fn grant(ruleset: &Fd, path: &CStr, rights: u64) -> sys::Result<usize> {
    let path = match sys::locate(path) {
        Err(Errno::ENOENT | Errno::EACCES) => return Ok(0),
        path => path?,
    };
    match sys::landlock_grant(ruleset.0, path.0, rights) {
        // It is no directory.
        Err(Errno::EINVAL) => sys::landlock_grant(ruleset.0, path.0, rights & FILE_RIGHTS),
        granted => granted,
    }
}
