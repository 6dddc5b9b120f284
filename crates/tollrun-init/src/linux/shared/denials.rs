//! The denials of one run, in lists of a fixed size.

use core::net::SocketAddr;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use super::rule::Rule;
use super::set_once::SetOnce;
use crate::linux::bytes::text::Text;

const DISTINCT_DENIALS: usize = 50;
/// A longer target is cut to this length, and ends in [`CUT`].
const TARGET_BYTES: usize = 512;
const CUT: &[u8] = "…".as_bytes();

/// What a command was kept from doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// Reading a file or directory.
    Read,
    /// Creating, changing or removing one.
    Write,
    /// Opening a connection.
    Connect,
}

/// What an operation was tried on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target<'a> {
    /// A path, or a few words for a person.
    Text(&'a [u8]),
    /// An IP address and port.
    Address(SocketAddr),
}

/// One entry of a [`DenialList`].
#[derive(Clone, Copy, Debug)]
pub struct LoggedDenial<'a> {
    /// What was tried.
    pub operation: Operation,
    /// What it was tried on.
    pub target: Target<'a>,
    /// What would have to change.
    pub rule: Rule,
    /// How often it was tried.
    pub count: u64,
}

/// The first 50 distinct denials, each with a count.
#[derive(Debug)]
pub struct DenialList {
    slots: [Slot; DISTINCT_DENIALS],
    overflow: AtomicU64,
}

#[derive(Debug, Default)]
struct Slot {
    entry: SetOnce<Entry>,
    count: AtomicU64,
}

#[derive(Debug)]
struct Entry {
    operation: Operation,
    rule: Rule,
    /// The target is this address if there is one, and else the text.
    address: Option<SocketAddr>,
    text: Text<{ TARGET_BYTES + CUT.len() + 1 }>,
}

impl Default for DenialList {
    fn default() -> Self {
        Self { slots: core::array::from_fn(|_| Slot::default()), overflow: AtomicU64::new(0) }
    }
}

impl DenialList {
    pub(crate) fn add(&self, operation: Operation, target: Target<'_>, rule: Rule) {
        let new = Entry::new(operation, target, rule);
        let is_same = |old: &Entry| old.operation == operation && old.target() == new.target();
        match self.slots.iter().find(|slot| slot.entry.get().is_none_or(is_same)) {
            Some(slot) => {
                slot.entry.set(new);
                slot.count.fetch_add(1, Relaxed)
            }
            None => self.overflow.fetch_add(1, Relaxed),
        };
    }

    /// The denials, in the order in which each first happened.
    pub fn entries(&self) -> impl Iterator<Item = LoggedDenial<'_>> {
        self.slots.iter().map_while(|slot| {
            let (entry, count) = (slot.entry.get()?, slot.count.load(Relaxed));
            let &Entry { operation, rule, .. } = entry;
            Some(LoggedDenial { operation, target: entry.target(), rule, count })
        })
    }

    /// How many attempts found no room in the list.
    pub fn overflow(&self) -> u64 {
        self.overflow.load(Relaxed)
    }
}

impl Entry {
    fn new(operation: Operation, target: Target<'_>, rule: Rule) -> Self {
        let (address, text) = match target {
            Target::Address(address) => (Some(address), None),
            Target::Text(text) => match text.split_at_checked(TARGET_BYTES) {
                Some((start, [_, ..])) => (None, Text::join(&[start, CUT])),
                _ => (None, Text::join(&[text])),
            },
        };
        Self { operation, rule, address, text: text.unwrap_or_else(Text::new) }
    }

    fn target(&self) -> Target<'_> {
        self.address.map_or(Target::Text(self.text.as_bytes()), Target::Address)
    }
}

/// A set of ports, with a bit for each.
#[derive(Debug)]
pub struct BoundPorts([AtomicU64; 1024]);

impl Default for BoundPorts {
    fn default() -> Self {
        Self([const { AtomicU64::new(0) }; 1024])
    }
}

impl BoundPorts {
    /// This stands for a server whose port is not known, such as one that let the kernel choose. If
    /// it is in the set, init looks a port up in the kernel's tables before it counts a denial.
    pub const UNKNOWN: u16 = 0;

    /// Adds a port.
    pub fn insert(&self, port: u16) {
        self.word(port).map(|word| word.fetch_or(1 << (port % 64), Relaxed));
    }

    /// Whether the port was added.
    pub fn contains(&self, port: u16) -> bool {
        self.word(port).is_some_and(|word| word.load(Relaxed) & 1 << (port % 64) != 0)
    }

    fn word(&self, port: u16) -> Option<&AtomicU64> {
        self.0.get(usize::from(port / 64))
    }
}
