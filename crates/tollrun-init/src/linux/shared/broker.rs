//! What init needs to act as the broker of the landlock tier.

use alloc::ffi::CString;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::net::SocketAddr;
use core::ops::Range;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicU64, AtomicUsize};
use core::{fmt, iter};

use super::denials::BoundPorts;
use crate::linux::kernel::sys::{RawFd, Ruleset};

/// A command's UDP sockets get these numbers. A filter can tell calls on them by that, so other writes
/// need no watching. They are the last that `select` can take.
pub const DATAGRAM_DESCRIPTORS: Range<RawFd> = 896..1024;

const REMEMBERED: usize = 16_384;

/// The terms on which init makes calls for a command that may not make them itself.
#[derive(Debug)]
pub struct BrokerPlan {
    /// Init confines itself by this, so that a mistake of its own cannot reach past the writable
    /// directories.
    pub ruleset: Ruleset,
    /// The paths that it grants, each with its rights.
    pub grants: Vec<(CString, u64)>,
    /// The host's servers that the command may reach over TCP.
    pub open_addresses: Vec<SocketAddr>,
    /// The servers that the command may reach since they are not the host's.
    pub own_sockets: Arc<OwnSockets>,
    /// Whether Unix sockets go through the broker, because this kernel's Landlock cannot refuse the host's.
    pub covers_unix_sockets: bool,
}

/// The latest 16,384 sockets that the commands of one environment have bound. Each is known by a number
/// that is not 0, such as its inode's.
pub struct OwnSockets {
    ring: Vec<AtomicU64>,
    count: AtomicUsize,
    /// Every port that one of their TCP sockets has ever been bound to.
    pub tcp_ports: BoundPorts,
}

impl Default for OwnSockets {
    fn default() -> Self {
        let ring = iter::repeat_with(AtomicU64::default).take(REMEMBERED).collect();
        Self { ring, count: AtomicUsize::new(0), tcp_ports: BoundPorts::default() }
    }
}

impl OwnSockets {
    pub(crate) fn insert(&self, socket: u64) {
        if !self.contains(socket) {
            let place = self.ring.get(self.count.fetch_add(1, SeqCst) % REMEMBERED);
            place.inspect(|place| place.store(socket, SeqCst));
        }
    }

    pub(crate) fn contains(&self, socket: u64) -> bool {
        let mut used = self.ring.iter().take(self.count.load(SeqCst));
        socket != 0 && used.any(|place| place.load(SeqCst) == socket)
    }
}

impl fmt::Debug for OwnSockets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OwnSockets").field("count", &self.count).finish_non_exhaustive()
    }
}
