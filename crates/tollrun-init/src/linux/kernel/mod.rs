//! The interface to the kernel. It goes around libc, whose `errno` belongs to a thread of the host.

pub(crate) mod clone;
pub(crate) mod inherited;
mod mapping;
pub(crate) mod parent;
pub(crate) mod procfs;
pub(crate) mod stack;
pub(crate) mod sys;
pub(crate) mod zeroed;
