//! Lists a run's processes from the host.

use std::fs;

use tollrun_spawn::unix::{ProcessInfo, all_processes, descendants};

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

    /// The processes of the run, and those of its session that it can see.
    pub(super) fn processes_in_sight(self) -> Vec<ProcessInfo> {
        let mut processes = descendants(self.init);
        let namespace = |pid: i32| fs::read_link(format!("/proc/{pid}/ns/pid")).ok();
        if let Some(shared) = self.reaper.and_then(namespace) {
            processes
                .extend(all_processes().filter(|it| namespace(it.pid()).as_ref() == Some(&shared)));
        }
        processes
    }
}
