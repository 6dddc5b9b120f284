//! A large table of which a run mostly touches little.
#![expect(unsafe_code, reason = "it maps and unmaps memory")]

use core::ptr;
use core::sync::atomic::AtomicU64;

use super::mapping::{map, unmap};
use super::sys;

/// Words that start as zeros, and cost nothing until they are touched.
///
/// An allocator would not do. Once it has had such a block back, it keeps that, and clears all of it for each use.
pub(crate) struct ZeroedWords<const COUNT: usize> {
    start: usize,
}

impl<const COUNT: usize> ZeroedWords<COUNT> {
    const BYTES: usize = size_of::<[AtomicU64; COUNT]>();

    pub(crate) fn new() -> sys::Result<Self> {
        map(Self::BYTES, 0).map(|start| Self { start })
    }

    pub(crate) fn words(&self) -> &[AtomicU64; COUNT] {
        // SAFETY: the mapping has this size, starts at a page, and lasts as long as `self`. All zeros are a value.
        unsafe { &*ptr::with_exposed_provenance(self.start) }
    }
}

impl<const COUNT: usize> Drop for ZeroedWords<COUNT> {
    fn drop(&mut self) {
        // SAFETY: the mapping is this value's own, and no reference to it outlives this value.
        unsafe { unmap(self.start, Self::BYTES) };
    }
}
