//! Finds a run's processes in a PID namespace that it shares with other runs.
//!
//! They are those in the run's mount namespace, which no command can leave. The run's last process is
//! a child of init or of the reaper, so one of the two always sees it end.

use syscalls::Errno;

use crate::linux::bytes::text::{self, Text};
use crate::linux::kernel::procfs::each_id;
use crate::linux::kernel::sys::{self, Fd};
use crate::linux::shared::pid_namespace::{PidNamespace, ReaperLog};

/// How many members are remembered. The oldest are, and so the parents among them.
const REMEMBERED: usize = 256;
const REAPER: i32 = 1;

/// All ids here are those of the shared namespace.
pub(super) struct Members<'a> {
    log: &'a ReaperLog,
    /// It is readable when the reaper has reported something, or has ended.
    pub(super) news: Fd,
    /// The name of the run's mount namespace.
    mounts: Text<32>,
    /// The members at the last look, and then zeros. A dead process no longer shows its namespace, so
    /// only these tell which of the reported deaths are this run's.
    known: [i32; REMEMBERED],
    deaths_seen: usize,
}

#[derive(PartialEq)]
enum Standing {
    Member,
    Stranger,
    /// It has ended, and may not have been reaped yet.
    Ended,
}

impl<'a> Members<'a> {
    pub(super) fn new(PidNamespace { reaper, log, .. }: &'a PidNamespace) -> sys::Result<Self> {
        let news = Fd::from_result(sys::make_epoll()?);
        sys::watch_changes(news.raw(), log.event)?;
        sys::watch_changes(news.raw(), *reaper)?;
        let mut mounts = Text::new();
        mounts.fill(|buffer| sys::readlink(c"self/ns/mnt", buffer))?;
        Ok(Self { log, news, mounts, known: [0; REMEMBERED], deaths_seen: log.count() })
    }

    /// Waits for news from the reaper. Call it before the look that is to take the news in.
    pub(super) fn take_news(&self) -> sys::Result<usize> {
        sys::take_change(self.news.raw())
    }

    /// Says whether any member is left. If some have been reaped, it sets `last_status`.
    pub(super) fn look(&mut self, last_status: &mut Option<i32>) -> bool {
        let mut found = self.list();
        // Where ids have wrapped around, a child can have a lower id than its parent. If that parent ended
        // during the first reading, the child is in the second.
        if found.first() == Some(&0) && self.known.first() != Some(&0) {
            found = self.list();
        }
        let was_a_member = |(pid, _): &(i32, i32)| self.known.contains(pid) || found.contains(pid);
        if let Some((_, status)) = self.log.since(&mut self.deaths_seen).filter(was_a_member).last()
        {
            *last_status = Some(status);
        }
        self.known = found;
        found.first() != Some(&0)
    }

    /// The oldest members, and then zeros.
    fn list(&self) -> [i32; REMEMBERED] {
        let mut found = [0; REMEMBERED];
        let (mut places, mut highest, mut is_done) = (found.iter_mut(), REAPER, false);
        // A member may start a child and end while the list is read. The child has a higher id, so the
        // list is read again until it has nothing higher.
        while !is_done {
            is_done = true;
            each_id(c"/proc", |pid| {
                if pid <= highest {
                    return;
                }
                (highest, is_done) = (pid, false);
                let counts = match self.examine(pid) {
                    Some((_, Standing::Ended)) => self.known.contains(&pid),
                    other => matches!(other, Some((_, Standing::Member))),
                };
                if counts && let Some(place) = places.next() {
                    *place = pid;
                }
            });
        }
        found
    }

    /// Signals those that exist now. What one of them starts in answer, to clean up, is spared.
    pub(super) fn signal(&self, signal: i32) {
        let mut newest = REAPER;
        each_id(c"/proc", |pid| newest = pid);
        each_id(c"/proc", |pid| {
            if pid > REAPER
                && pid <= newest
                && let Some((process, Standing::Member)) = self.examine(pid)
            {
                let _ = sys::send_signal(process.raw(), signal);
            }
        });
    }

    /// Gives the process's directory too, through which no later process with its id can be reached.
    fn examine(&self, pid: i32) -> Option<(Fd, Standing)> {
        let number = text::decimal(pid.cast_unsigned());
        let path = Text::<48>::join(&[b"/proc/", number.as_bytes()])?;
        let process = sys::open(path.as_c_str(), libc::O_RDONLY).ok()?;
        let mut standing = self.standing_of_thread(&process, pid);
        if standing == Standing::Ended {
            // The main thread may have ended before the others.
            let threads = Text::<48>::join(&[path.as_bytes(), b"/task"])?;
            each_id(threads.as_c_str(), |thread| {
                if standing == Standing::Ended {
                    standing = self.standing_of_thread(&process, thread);
                }
            });
        }
        Some((process, standing))
    }

    fn standing_of_thread(&self, process: &Fd, thread: i32) -> Standing {
        let number = text::decimal(thread.cast_unsigned());
        let link = Text::<48>::join(&[b"task/", number.as_bytes(), b"/ns/mnt"]);
        let (link, mut name) = (link.unwrap_or_else(Text::new), Text::<32>::new());
        match name.fill(|buffer| sys::readlink_in(process.raw(), link.as_c_str(), buffer)) {
            Ok(()) if name.as_bytes() == self.mounts.as_bytes() => Standing::Member,
            Err(Errno::ENOENT | Errno::ESRCH) => Standing::Ended,
            _ => Standing::Stranger,
        }
    }
}
