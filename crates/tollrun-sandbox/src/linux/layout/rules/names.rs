//! The files by which programs look names up. A command that has a proxy gets its own.

use std::net::Ipv4Addr;
use std::path::Path;

use tollrun_egress::NameServer;
use tollrun_init::Zone;

use super::builder::Rules;
use crate::linux::files;
use crate::linux::network::{HOSTS, RESOLV_CONF};

impl Rules {
    /// Sends every look-up to `names`, with no search domain added.
    pub(in crate::linux::layout) fn lead_lookups_to(
        &mut self,
        names: &NameServer,
        address: Ipv4Addr,
    ) {
        self.copy(RESOLV_CONF, |_| format!("nameserver {address}\n"));
        self.copy(HOSTS, |hosts| names.hosts_file(&String::from_utf8_lossy(hosts)));
    }

    /// Without either file, libc asks a name server on the loopback, and init hands that over too.
    fn copy(&mut self, path: &str, content_for: impl FnOnce(&[u8]) -> String) {
        if let Ok(real) = Path::new(path).canonicalize()
            && !matches!(self.marks.zone(&real), Zone::Hidden | Zone::Private)
            && let Ok(content) = files::read_plain(&real)
        {
            self.copies.insert(real, content_for(&content).into_bytes());
        }
    }
}
