//! The calls that say whose rights init acts with.

use syscalls::Sysno;

use super::{Register, Result, capabilities, set_capabilities, syscall};

calls! {
    /// The real and saved ids stay, so that init can change back.
    fn set_user(user: u32) = setresuid(-1, user, -1);
    fn set_group(group: u32) = setresgid(-1, group, -1);
    fn set_groups(groups: &[u32]) = setgroups(groups.len(), groups);
    fn set_umask(mask: u32) = umask(mask);
    fn dumpable() = prctl(libc::PR_GET_DUMPABLE);
    fn set_dumpable(value: usize) = prctl(libc::PR_SET_DUMPABLE, value);
    /// The limits on descriptors: the soft one, and then the hard one.
    fn limits_on_descriptors(new: Option<&[u64; 2]>, old: &mut [u64; 2])
        = prlimit64(0, libc::RLIMIT_NOFILE, new, old);
}

/// Makes those of these capabilities effective that the process has, and no others.
pub(crate) fn use_capabilities(wanted: u32) -> Result<usize> {
    let mut sets = [0; 6];
    capabilities(&mut sets)?;
    let [_, permitted, inheritable, _, high_permitted, high_inheritable] = sets;
    set_capabilities(&[
        wanted & permitted,
        permitted,
        inheritable,
        0,
        high_permitted,
        high_inheritable,
    ])
}
