//! Lists a run's processes from the host.

use std::fs;

use tollrun_spawn::unix::{ProcessInfo, descendants};

#[derive(Clone, Copy)]
pub(super) struct Census {
    pub(super) init: i32,
    /// The reaper of the PID namespace that the run shares, if it does.
    pub(super) reaper: Option<i32>,
}

impl Census {
    /// Init adopts the run's orphans, unless there is a reaper. That one adopts those of all runs in its
    /// session, which their mount namespaces tell apart.
    pub(super) fn processes(self) -> Vec<ProcessInfo> {
        let mounts = |pid: i32| fs::read_link(format!("/proc/{pid}/ns/mnt")).ok();
        let mut processes = descendants(self.init);
        if let Some((reaper, own)) = self.reaper.zip(mounts(self.init)) {
            let orphans = descendants(reaper).into_iter();
            processes.extend(orphans.filter(|it| mounts(it.pid()).as_ref() == Some(&own)));
        }
        processes
    }
}
