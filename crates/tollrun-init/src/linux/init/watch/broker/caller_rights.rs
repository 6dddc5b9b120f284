//! Has init act with the caller's ids, capabilities and umask, and with no more.
//!
//! Only root's commands can change their ids. Doing the same clears the flag that lets the memory be dumped,
//! and that memory is the host's. So the flag is set again at once.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use syscalls::Errno;

use crate::linux::bytes::text::{self, parse_number};
use crate::linux::kernel::procfs::{each_line, words};
use crate::linux::kernel::sys::{self, ids};

/// `KILL` and `SYS_PTRACE`, by which init ends and examines processes of any user. No call that it makes
/// for a command depends on them.
const TO_SUPERVISE: u32 = 1 << 5 | 1 << 19;
const MAX_GROUPS: usize = 128;

/// All inits share this, since one may start while another has cleared the flag.
static WAS_DUMPABLE: AtomicBool = AtomicBool::new(false);

/// What `/proc/ID/status` says of a thread.
#[derive(Clone, Copy, PartialEq)]
struct Rights {
    user: u32,
    group: u32,
    /// Past [`MAX_GROUPS`], the rest are only counted.
    groups: [u32; MAX_GROUPS],
    group_count: usize,
    capabilities: u32,
}

pub(super) struct OwnRights {
    /// This is `None` if the command cannot have other rights than these.
    rights: Option<Rights>,
}

impl OwnRights {
    /// Stops using the capabilities that the command lacks.
    pub(super) fn lower_to(capabilities: u32) -> sys::Result<Self> {
        ids::use_capabilities(capabilities | TO_SUPERVISE)?;
        let own = (capabilities != 0).then(|| read(sys::to_int(sys::getpid()?).cast_unsigned()));
        let rights = own.transpose()?.map(|(own, _)| Rights { capabilities, ..own });
        WAS_DUMPABLE.fetch_or(ids::dumpable()? == 1, Relaxed);
        Ok(Self { rights })
    }

    pub(super) fn as_the_caller<T>(
        &self,
        thread: u32,
        needs_umask: bool,
        act: impl FnOnce() -> sys::Result<T>,
    ) -> sys::Result<T> {
        if self.rights.is_none() && !needs_umask {
            return act();
        }
        let (callers, umask) = read(thread)?;
        ids::set_umask(umask)?;
        let Some(own) = self.rights.as_ref().filter(|own| **own != callers) else { return act() };
        let result = assume(&callers, own).and_then(|_| act());
        ids::set_user(own.user)?;
        ids::use_capabilities(own.capabilities)?;
        assume(own, &callers)?;
        if WAS_DUMPABLE.load(Relaxed) {
            ids::set_dumpable(1)?;
        }
        result
    }
}

fn assume(new: &Rights, old: &Rights) -> sys::Result<usize> {
    if (new.groups, new.group_count) != (old.groups, old.group_count) {
        ids::set_groups(new.groups.get(..new.group_count).ok_or(Errno::EPERM)?)?;
    }
    ids::set_group(new.group)?;
    ids::set_user(new.user)?;
    ids::use_capabilities(new.capabilities | TO_SUPERVISE)
}

/// Also gives the umask.
fn read(thread: u32) -> sys::Result<(Rights, u32)> {
    let (mut umask, mut user, mut group, mut capabilities) = (None, None, None, None);
    let (mut groups, mut group_count) = ([0; MAX_GROUPS], 0_usize);
    each_line(text::proc_path(thread, b"status").ok_or(Errno::ESRCH)?.as_c_str(), |line| {
        let mut words = words(line);
        // The fourth id is the one that counts for files.
        match words.next().unwrap_or_default() {
            b"Umask:" => umask = words.next().and_then(|it| parse_number(it, 8)),
            b"Uid:" => user = words.nth(3).and_then(|it| parse_number(it, 10)),
            b"Gid:" => group = words.nth(3).and_then(|it| parse_number(it, 10)),
            b"Groups:" => words.filter_map(|it| parse_number(it, 10)).for_each(|id| {
                groups.get_mut(group_count).into_iter().for_each(|place| *place = id);
                group_count = group_count.saturating_add(1);
            }),
            b"CapEff:" => {
                capabilities = words.next().and_then(|it| parse_number(it.last_chunk::<8>()?, 16));
            }
            _ => {}
        }
        capabilities.is_none()
    })?;
    let whole = || {
        Some((
            Rights { user: user?, group: group?, groups, group_count, capabilities: capabilities? },
            umask?,
        ))
    };
    whole().ok_or(Errno::ESRCH)
}
