//! Waits for the next of init's events.
//!
//! `poll` takes time for each descriptor, and a command may make thousands of watched calls in a row. So for a busy
//! command, one epoll stands in for most of the descriptors. The calls' own descriptor is never in there: only
//! `poll` lets the kernel wake init on the caller's processor.

use core::time::Duration;

use libc::pollfd;

use crate::linux::kernel::sys::{self, Fd};

/// A short run is over before the epoll would have paid for itself.
const WAITS_BEFORE_AN_EPOLL: u32 = 64;

#[derive(Default)]
pub(super) struct Waiter {
    waits: u32,
    epoll: Option<Fd>,
}

impl Waiter {
    /// Does what `poll` does. All but the first two `sources` must be ones to read from.
    pub(super) fn wait<const COUNT: usize>(
        &mut self,
        sources: &mut [pollfd; COUNT],
    ) -> sys::Result<()> {
        if let [first, second, others @ ..] = sources.as_mut_slice() {
            self.waits = self.waits.saturating_add(1);
            if self.waits == WAITS_BEFORE_AN_EPOLL {
                self.epoll = epoll_of(others).ok();
            }
            if let Some(epoll) = &self.epoll {
                let mut few = [*first, *second, sys::readable(epoll.raw())];
                sys::poll(&mut few)?;
                let [one, two, epoll] = few;
                if epoll.revents == 0 {
                    for source in others {
                        source.revents = 0;
                    }
                } else {
                    // The first two are not asked again, since the second reports each event only once.
                    sys::poll_for(others, &mut sys::timespec(Duration::ZERO))?;
                }
                (*first, *second) = (one, two);
                if sources.iter().any(|source| source.revents != 0) {
                    return Ok(());
                }
            }
        }
        // This also comes when the epoll is ready for a source that is not wanted just now.
        sys::poll(sources).map(drop)
    }

    /// Puts another descriptor in the place of one of the sources.
    pub(super) fn replace(&mut self, source: &mut pollfd, fd: sys::RawFd) {
        if source.fd != fd {
            (source.fd, *self) = (fd, Self::default());
        }
    }
}

fn epoll_of(sources: &[pollfd]) -> sys::Result<Fd> {
    let epoll = Fd::from_result(sys::make_epoll()?);
    for source in sources.iter().filter(|source| source.fd >= 0) {
        sys::add_to_epoll(epoll.raw(), source.fd)?;
    }
    Ok(epoll)
}
