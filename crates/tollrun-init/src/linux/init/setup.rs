//! Builds the sandbox's view of the file system, by performing the plan's actions.

use alloc::ffi::CString;
use core::ffi::CStr;
use core::iter;

use syscalls::Errno;

use crate::linux::bytes::text::{self, Text};
use crate::linux::kernel::parent::locate_parent;
use crate::linux::kernel::sys::{self, Fd, RawFd};
use crate::linux::shared::Descriptors;
use crate::linux::shared::plan::{Action, Copies, FILE_RIGHTS, MAX_LOWER_LAYERS, MAX_TREES, Plan};
use crate::linux::shared::results::{FailedAt, Failure};

/// How often a mount is tried on a file that the host keeps replacing, as `git config` does.
const TRIES: usize = 4;

/// The descriptors that one action leaves for a later one.
struct Held {
    trees: [Option<Fd>; MAX_TREES],
    /// The root of the masks' file system.
    masks: Option<Fd>,
    kept_overlays: Option<Fd>,
}

/// Gives the root of the masks' file system, if that was mounted.
pub(super) fn perform_all(
    descriptors: &Descriptors,
    plan: &Plan,
    ruleset: Option<&Fd>,
) -> Result<Option<Fd>, Failure> {
    let kept_overlays = descriptors.kept_overlays.map(Fd::own);
    let mut held = Held { trees: [const { None }; MAX_TREES], masks: None, kept_overlays };
    for (index, action) in (0..plan.actions.len()).zip(&plan.actions) {
        let performed = perform(action, descriptors, &plan.copies, &mut held, ruleset);
        performed.map_err(|errno| Failure { at: FailedAt::Action(index), errno })?;
    }
    Ok(held.masks)
}

fn perform(
    action: &Action,
    descriptors: &Descriptors,
    copies: &Copies,
    Held { trees, masks, kept_overlays }: &mut Held,
    ruleset: Option<&Fd>,
) -> sys::Result<usize> {
    match action {
        Action::Mount { kind, options, .. } if *kind == c"proc" => sys::mount_proc(options),
        Action::Mount { kind, target, options } => {
            sys::mount(kind, target, libc::MS_NOSUID, options)
        }
        Action::Overlay { lowers, upper, work, target } => {
            // The kept ones may have the same upper layer, and go with their last descriptor.
            *kept_overlays = None;
            overlay(lowers, upper, work, target)
        }
        Action::CopyNamespace => sys::unshare(libc::CLONE_NEWNS),
        Action::ReuseOverlay { target } => {
            let namespace = kept_overlays.as_ref().ok_or(Errno::EBADF)?;
            // The refresh also fails if nothing is mounted there.
            let take = || refresh_overlay(target).and_then(|_| detach_shared(target));
            sys::attach_tree(within(namespace.raw(), take)?.raw(), sys::locate(target)?.raw())
        }
        Action::MountMasks { target, options } => {
            mount_masks(descriptors, target, options)?;
            *masks = Some(sys::locate(target)?);
            Ok(0)
        }
        Action::Mask { name, target } => mask(masks.as_ref().ok_or(Errno::EBADF)?, name, target),
        Action::Detach { tree, source, attributes } => {
            *trees.get_mut(*tree).ok_or(Errno::EMFILE)? =
                Some(detach(&sys::locate(source)?, *attributes)?);
            Ok(0)
        }
        Action::DetachFrom { tree, namespace, source } => {
            *trees.get_mut(*tree).ok_or(Errno::EMFILE)? =
                Some(within(*namespace, || detach_shared(source))?);
            Ok(0)
        }
        Action::Attach { tree, target } => {
            let tree = trees.get_mut(*tree).and_then(Option::take).ok_or(Errno::EBADF)?;
            sys::attach_tree(tree.raw(), sys::locate(target)?.raw())
        }
        Action::Cover { source, target } => cover(|| sys::locate(source), target),
        Action::Restrict { target, attributes, recursive } => {
            let flags = if *recursive { libc::AT_RECURSIVE } else { 0 };
            sys::restrict_mount(sys::locate(target)?.raw(), *attributes, flags)
        }
        Action::MakeDirectory { path, mode } => {
            make(path, |parent, name| sys::files::make_directory(parent, name, *mode))
        }
        Action::MakeFile(path) => {
            make(path, |parent, name| sys::files::make_node(parent, name, libc::S_IFREG))
        }
        Action::WriteCopy { path, nth } => {
            let flags = libc::O_WRONLY | libc::O_CREAT | libc::O_EXCL;
            let file = Fd::from_result(sys::open_in(libc::AT_FDCWD, path, flags, 0o644)?);
            sys::write_all(&file, &copies.0.get(*nth).ok_or(Errno::ENOENT)?.1)
        }
        Action::MakeLink { path, content } => {
            make(path, |parent, name| sys::files::make_link(parent, name, content))
        }
        Action::Grant { path, rights } => grant(ruleset.ok_or(Errno::EBADF)?, path, *rights),
    }
}

/// In a shared `/tmp`, an earlier run may have made the same file. It may also have put a link in the place of a
/// directory on the way, and through that init could reach the host's own mounts.
fn make(
    path: &CStr,
    make_in: impl FnOnce(RawFd, &CStr) -> sys::Result<usize>,
) -> sys::Result<usize> {
    let (directory, name) = locate_parent(path.to_bytes())?;
    match make_in(directory.raw(), name.as_c_str()) {
        Err(Errno::EEXIST) => Ok(0),
        made => made,
    }
}

/// Does `work` in another mount namespace.
fn within(namespace: RawFd, work: impl FnOnce() -> sys::Result<Fd>) -> sys::Result<Fd> {
    let own = sys::open(c"self/ns/mnt", libc::O_RDONLY)?;
    sys::setns(namespace, libc::CLONE_NEWNS)?;
    let result = work()?;
    sys::setns(own.raw(), libc::CLONE_NEWNS)?;
    // Entering a mount namespace has changed the working directory.
    sys::chdir(c"/proc").map(|_| result)
}

fn detach_shared(source: &CStr) -> sys::Result<Fd> {
    detach(&sys::locate(source)?, libc::MOUNT_ATTR_NOSUID)
}

fn detach(source: &Fd, attributes: u64) -> sys::Result<Fd> {
    let tree = Fd::from_result(sys::clone_tree(source.raw())?);
    sys::restrict_mount(tree.raw(), attributes, libc::AT_RECURSIVE).map(|_| tree)
}

pub(super) fn mask(masks: &Fd, name: &CStr, target: &CStr) -> sys::Result<usize> {
    cover(|| sys::open_in(masks.raw(), name, libc::O_PATH, 0).map(Fd::from_result), target)
}

fn cover(locate_the_source: impl Fn() -> sys::Result<Fd>, target: &CStr) -> sys::Result<usize> {
    for _ in 0..TRIES {
        let place = match sys::locate(target) {
            Err(Errno::ENOENT) => return Ok(0),
            place => place?,
        };
        let tree = locate_the_source().and_then(|source| detach(&source, libc::MOUNT_ATTR_RDONLY));
        match tree.and_then(|tree| sys::attach_tree(tree.raw(), place.raw())) {
            Err(Errno::ENOENT) => {}
            done => return done,
        }
    }
    Err(Errno::ENOENT)
}

/// The layers are named by descriptor, so that no character in a path can be taken for an option.
fn overlay(lowers: &[CString], upper: &CStr, work: &CStr, target: &CStr) -> sys::Result<usize> {
    // Without `volatile`, unmounting would sync the whole disk. With an index, no other overlay could use its layers.
    let mut options = Text::<512>::join(&[b"userxattr,volatile,index=off"]).ok_or(Errno::E2BIG)?;
    let lowers =
        iter::once(",lowerdir=").chain(iter::repeat(":")).zip(lowers.iter().map(CString::as_c_str));
    let layers = lowers.chain([(",upperdir=", upper), (",workdir=", work)]);
    let mut kept_open = [const { None }; MAX_LOWER_LAYERS + 2];
    let mut free = kept_open.iter_mut();
    for (option, path) in layers {
        let kept = free.next().ok_or(Errno::E2BIG)?;
        let layer = text::descriptor_path(kept.insert(sys::locate(path)?).raw());
        let pushed =
            layer.and_then(|it| options.push(option.as_bytes()).and(options.push(it.as_bytes())));
        pushed.ok_or(Errno::E2BIG)?;
    }
    sys::mount(c"overlay", target, libc::MS_NOSUID | libc::MS_NODEV, options.as_c_str())
}

/// An overlay remembers what each name led to, and does not notice changes in its layers. To reconfigure it makes it
/// forget all names that are not in use.
pub(super) fn refresh_overlay(path: &CStr) -> sys::Result<usize> {
    sys::reconfigure(Fd::from_result(sys::pick_file_system(path)?).raw())
}

/// The kernel takes the device only from a process in the user namespace that mounts, so the host cannot open it.
fn mount_masks(descriptors: &Descriptors, target: &CStr, options: &CStr) -> sys::Result<usize> {
    let device =
        sys::open_in(descriptors.host_root, c"dev/fuse", libc::O_RDWR | libc::O_NONBLOCK, 0);
    let device = Fd::from_result(device?);
    let number = text::decimal(device.raw().cast_unsigned());
    let options = Text::<128>::join(&[options.to_bytes(), b",fd=", number.as_bytes()]);
    let flags = libc::MS_RDONLY | libc::MS_NOSUID | libc::MS_NODEV;
    sys::mount(c"fuse", target, flags, options.ok_or(Errno::E2BIG)?.as_c_str())?;
    let (host, tmp) = (descriptors.masks.ok_or(Errno::EBADF)?, sys::locate(c"/tmp")?);
    sys::net::send_with_descriptors(host, &[0], [device.raw(), tmp.raw()], None)
}

pub(super) fn grant(ruleset: &Fd, path: &CStr, rights: u64) -> sys::Result<usize> {
    let path = match sys::locate(path) {
        Err(Errno::ENOENT | Errno::EACCES) => return Ok(0),
        path => path?,
    };
    match sys::landlock_grant(ruleset.raw(), path.raw(), rights) {
        // The path is no directory, so it takes only the rights that a file can have.
        Err(Errno::EINVAL) => sys::landlock_grant(ruleset.raw(), path.raw(), rights & FILE_RIGHTS),
        granted => granted,
    }
}
